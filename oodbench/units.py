"""Units are what gets a verdict: a run, an image, a table row. A split gives each its role."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Final, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodbench.errors import InputError
from oodbench.toolkit import arrays

Indices = NDArray[np.int64]
ROLES = ("train", "validation", "calibration", "test")
POOL = "pool"  # an optional fifth role
UNKNOWN = -1
WHOLE: Final = "whole"  # as a horizon, it says that the length of a run is meant to count


@dataclass(frozen=True, kw_only=True)
class Units:
    """All of a data set's units, end to end along the first axis of `rows`.

    A run owns `lengths[i]` consecutive rows, one a time step. Without `lengths`, each unit is
    one row of any shape, such as an image.
    """

    rows: NDArray[Any]
    ids: Sequence[str]
    groups: Sequence[str]  # the class or family of each unit
    lengths: Sequence[int] | None = None
    # The person, machine or site behind each unit. A subject's units always share a role.
    subjects: Sequence[str] | None = None
    channels: Sequence[str] = ()
    step_seconds: float | None = None
    notes: Sequence[str] = ()  # shown with every result on this data

    def __post_init__(self) -> None:
        # A data frame or a tensor will do for the rows, and any sequence for the rest.
        vars(self).update(
            rows=np.asanyarray(self.rows), ids=list(self.ids), groups=list(self.groups)
        )
        if self.subjects is not None:
            vars(self).update(subjects=list(self.subjects))

    @cached_property
    def bounds(self) -> Indices:
        """Unit i owns rows bounds[i] to bounds[i + 1]."""
        lengths = [1] * len(self.ids) if self.lengths is None else self.lengths
        return np.cumsum([0, *lengths], dtype=np.int64)

    def rows_of(self, unit: int) -> NDArray[Any]:
        return self.rows[self.bounds[unit] : self.bounds[unit + 1]]

    def row_numbers(self, members: Indices) -> Indices:
        """The rows that these units own, in their order."""
        lengths = np.diff(self.bounds)[members]
        offsets = self.bounds[members] - (np.cumsum(lengths) - lengths)
        return np.asarray(np.repeat(offsets, lengths) + np.arange(lengths.sum()))

    @cached_property
    def digest(self) -> str:
        """Names the content, wherever and in whatever format it was read."""
        layout = [self.rows.dtype.name, self.rows.shape, self.bounds.tolist(), self.step_seconds]
        texts = [self.ids, self.groups, *([self.subjects] if self.subjects else [])]
        content = hashlib.sha256(json.dumps([layout, *texts]).encode())
        for piece in arrays.pieces(self.rows):
            content.update(piece.data)
        return content.hexdigest()

    def check(self) -> None:
        if not len(self.ids) == len(self.groups) == len(self.bounds) - 1:
            raise InputError("ids, groups and lengths must each have one entry a unit")
        if not all(isinstance(text, str) for text in (*self.ids, *self.groups)):
            raise InputError("ids and groups must be text")
        if "" in self.groups:
            raise InputError("each unit's group needs a name")
        if self.subjects is not None and (
            len(self.subjects) != len(self.ids)
            or not all(isinstance(name, str) and name for name in self.subjects)
        ):
            raise InputError("subjects must have one name a unit, as text")
        if self.bounds[-1] != len(self.rows):
            raise InputError(f"the units own {self.bounds[-1]} rows, but {len(self.rows)} came")
        if repeated := [name for name, count in Counter(self.ids).items() if count > 1]:
            raise InputError(f"two units have the id {repeated[0]!r}")
        if self.rows.dtype.kind not in "biuf":
            raise InputError(f"the rows must be numbers, and not {self.rows.dtype}")
        for span in arrays.spans(self.rows) if self.rows.dtype.kind == "f" else []:
            if not (finite := np.isfinite(self.rows[span])).all():
                row = span.start + np.unravel_index(finite.argmin(), finite.shape)[0]
                unit = np.searchsorted(self.bounds, row, side="right") - 1
                raise InputError(f"unit {self.ids[unit]!r} holds a missing or infinite value")

    def save(self, folder: Path) -> None:
        arrays.save(folder / "rows.npy", self.rows)
        described = {
            "ids": list(self.ids),
            "groups": list(self.groups),
            "lengths": None if self.lengths is None else np.diff(self.bounds).tolist(),
            "subjects": self.subjects,
            "channels": list(self.channels),
            "step_seconds": self.step_seconds,
            "notes": list(self.notes),
        }
        (folder / "units.json").write_text(json.dumps(described))

    @classmethod
    def open(cls, folder: Path) -> Self:
        described = json.loads((folder / "units.json").read_bytes())
        return cls(rows=np.load(folder / "rows.npy", mmap_mode="r"), **described)


@dataclass(frozen=True, kw_only=True)
class Split:
    """The positions of the units in each role, and how their rows become samples.

    With a `window`, a run's samples are its sliding windows; without, a unit is its one sample.
    A model sees `(rows - centre) / scale`.
    """

    classes: Sequence[str]  # the known groups, in the order of the logits
    train: Indices
    validation: Indices
    calibration: Indices
    test: Indices
    # Unknown units for the scorers that train on outliers. They are never tested.
    pool: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    families: Mapping[str, str] = field(default_factory=dict)  # unknown group: "near", say
    window: int | None = None
    # Calibration, test and pool runs are scored on this many of their first rows, or on all if it
    # is "whole". By default, the harness sets one if length alone would separate the classes.
    horizon: int | Literal["whole"] | None = None
    centre: ArrayLike = 0.0
    scale: ArrayLike = 1.0
    notes: Sequence[str] = ()  # shown with every result on this split

    def role(self, name: str) -> Indices:
        return np.asarray(getattr(self, name), dtype=np.int64)

    def labels(self, units: Units) -> Indices:
        """Each unit's class number, or UNKNOWN."""
        number = {name: index for index, name in enumerate(self.classes)}
        return np.array([number.get(group, UNKNOWN) for group in units.groups], dtype=np.int64)

    @property
    def most_windows(self) -> int | None:
        """The number of windows that fit in the horizon, if there is one."""
        if self.horizon is None or self.horizon == WHOLE:
            return None
        return int(self.horizon) - (self.window or 1) + 1

    def sample_counts(self, units: Units) -> Indices:
        counts: Indices = np.maximum(np.diff(units.bounds) - (self.window or 1) + 1, 0)
        if self.most_windows and self.most_windows > 0:  # `check` refuses a shorter horizon
            cut = np.concatenate([self.role(name) for name in ("calibration", "test", POOL)])
            counts[cut] = np.minimum(counts[cut], self.most_windows)
        return counts

    def without_short_units(self, units: Units) -> Self:
        """A unit shorter than a window has no sample, and so can get no verdict."""
        scorable = self.sample_counts(units) > 0
        kept: dict[str, Any] = {n: self.role(n)[scorable[self.role(n)]] for n in (*ROLES, POOL)}
        return replace(self, **kept)

    def check(self, units: Units) -> None:
        if units.lengths is not None and self.window is None:
            raise InputError("a data set of runs needs a window")
        if self.most_windows is not None and self.window is None:
            raise InputError("a `horizon` is for runs, and this data set has no `window`")
        if self.most_windows is not None and self.most_windows < 1:
            raise InputError(f"the `horizon` should be at least the window, {self.window} rows")
        used = np.concatenate([self.role(name) for name in (*ROLES, POOL)])
        if (used < 0).any() or len(np.unique(used)) < len(used):
            raise InputError("the split must list each unit at most once, by its position")
        labels = self.labels(units)
        long_enough = f" of at least {self.window} rows" if self.window else ""
        for name in ROLES:
            known = labels[self.role(name)] != UNKNOWN
            if not known.any():
                raise InputError(f"no known unit{long_enough} is left for {name}")
            if name != "test" and not known.all():
                raise InputError(f"the split puts a unit of an unknown class in {name}")
        if (labels[self.role(POOL)] != UNKNOWN).any():
            raise InputError("the split puts a unit of a known class in the pool of outliers")
        if absent := set(range(len(self.classes))) - set(labels[self.train].tolist()):
            name = self.classes[min(absent)]
            raise InputError(f"no unit{long_enough} of class {name!r} is left for train")
        if units.subjects is not None:
            self._check_subjects(units.subjects)

    def _check_subjects(self, subjects: Sequence[str]) -> None:
        """Scorers compare the pool with the validation units, so those two may share subjects."""
        role_of: dict[str, str] = {}
        for name in (*ROLES, POOL):
            for subject in (subjects[unit] for unit in self.role(name)):
                first = role_of.setdefault(subject, name)
                if first != name and (first, name) != ("validation", POOL):
                    raise InputError(
                        f"the split puts subject {subject!r} in both {first} and {name}; keep a "
                        "subject's units in one role, as toolkit.splits.standard_split does"
                    )

    def training_digest(self, units: Units) -> str:
        """Names all that an encoder's `fit` can see, so suites that agree on it share a model."""
        scaling = [np.asarray(value).tolist() for value in (self.centre, self.scale)]
        layout = [units.rows.dtype.name, units.rows.shape[1:], len(self.classes), self.window]
        content = hashlib.sha256(json.dumps([layout, scaling]).encode())
        labels = self.labels(units)
        for members in (self.role("train"), self.role("validation")):
            starts, stops = units.bounds[members], units.bounds[members + 1]
            content.update(
                json.dumps([labels[members].tolist(), (stops - starts).tolist()]).encode()
            )
            for piece in arrays.pieces(units.rows, units.row_numbers(members)):
                content.update(np.ascontiguousarray(piece).data)
        return content.hexdigest()

    def save(self, folder: Path) -> None:
        described = {name: np.asarray(value).tolist() for name, value in vars(self).items()}
        described["families"] = dict(self.families)
        (folder / "split.json").write_text(json.dumps(described))

    @classmethod
    def open(cls, folder: Path) -> Self:
        described = json.loads((folder / "split.json").read_bytes())
        return cls(**described | {n: np.array(described[n], np.int64) for n in (*ROLES, POOL)})
