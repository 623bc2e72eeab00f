"""Whether a new result says the same as a stored one, whatever code made either."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oodbench.results import Result, file_digest

if TYPE_CHECKING:
    from oodbench.unit_tables import Columns

ROUNDING = 1e-4  # relative. Another processor's sums differ by less
SHORTENING = 1e-3  # relative. A long table's scores are stored with fewer digits
FIGURES = 5e-4  # a metric that moves by less does not show at three decimals
DRAWN_ONLY = {"map_x", "map_y"}


@dataclass(frozen=True)
class Held:
    """A result with the files of its units, which are in the cache or in an output folder."""

    result: Result
    files: list[Path]

    @classmethod
    def in_cache(cls, result: Result, folder: Path) -> "Held":
        return cls(result, [folder / result.unit_list, folder / result.unit_scores])

    @cached_property
    def digests(self) -> list[str]:
        return [file_digest(file.read_bytes()) for file in self.files]

    def columns(self) -> "Columns":
        from oodbench import unit_tables

        return unit_tables.read_files(self.files)

    def agrees_with(self, other: "Held") -> bool:
        """The same units, predictions, scores and figures, apart from rounding."""
        if not _same_figures(self.result, other.result):
            return False
        if self.digests == other.digests:
            return True
        from oodbench.unit_tables import EXACT_UP_TO

        ours, theirs = self.columns(), other.columns()
        tolerance = SHORTENING if len(ours["id"]) > EXACT_UP_TO else ROUNDING
        shared = (ours.keys() & theirs.keys()) - DRAWN_ONLY
        return all(_same_column(ours[name], theirs[name], tolerance) for name in shared)

    def has_positives_of(self, other: "Held") -> bool:
        if self.digests[0] == other.digests[0]:
            return True
        ours, theirs = self.columns(), other.columns()
        return all(np.array_equal(ours[name], theirs[name]) for name in ("id", "kind"))


def _same_figures(one: Result, other: Result) -> bool:
    """A later release may have more metrics, so only those that both have are compared."""
    names = sorted(one.metrics.keys() & other.metrics.keys())
    ours, theirs = (np.array([r.metrics[n] for n in names], float) for r in (one, other))
    levels = [
        np.array([level for _, t in sorted(r.thresholds.items()) for level in t.levels])
        for r in (one, other)
    ]
    return np.allclose(ours, theirs, 0, FIGURES, equal_nan=True) and _same_column(
        levels[0], levels[1], ROUNDING
    )


def _same_column(one: NDArray[Any], other: NDArray[Any], tolerance: float) -> bool:
    if one.shape != other.shape or {one.dtype.kind, other.dtype.kind} != {"f"}:
        return np.array_equal(one, other)
    # A score near zero is often the difference of larger numbers, and has their rounding.
    typical = np.median(np.abs(one[np.isfinite(one)])) if np.isfinite(one).any() else 0
    return np.allclose(one, other, tolerance, ROUNDING * typical / 10, equal_nan=True)
