"""The deployed rule: a verdict on a run after each of its rows, from a bundle.

A threshold holds for runs as long as the calibration runs. A longer stream is cut into stretches of
that length, and each is judged as a run of its own.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from oodbench import plugin_files
from oodbench.batch import Batch, Outputs
from oodbench.bundle import Bundle
from oodbench.encoding import from_features, outputs_of
from oodbench.errors import PLUGIN_FAULTS, InputError, describe
from oodbench.model import Model
from oodbench.refitting import refit
from oodbench.suite_file import Source
from oodbench.toolkit.csv_dialect import plain
from oodbench.toolkit.scores import as_numbers
from oodbench.units import Indices

FARTHEST = 1e15  # in standard deviations; beyond it, squares overflow 32 bits


@dataclass(frozen=True)
class Verdict:
    """What is known of a run after one more row. The rest is None until a window is full."""

    row: int  # from 1
    verdict: Literal["waiting", "known", "unknown"]
    score: float | None = None  # of the window that ends here
    p_value: float | None = None  # of the highest score so far in this stretch
    label: str | None = None  # the class that most windows so far in this stretch were given
    stretch: int = 1  # from 1. Each has its own chance of a false alarm, of about alpha


class Monitor:
    """Judges one run at a time. Once it has said "unknown", it says so to the stretch's end.

    `first_stretch` and `later_stretches` are the lengths of a stream's stretches, in rows.
    """

    def __init__(
        self,
        file: str | Path,
        plugins: str | Path | Iterable[str | Path] = (),
        columns: Iterable[str] | None = None,
    ) -> None:
        """Open a bundle. `plugins` are the Python files that it needs and that are not installed.

        `columns` names the values of rows that come without names, such as an array's.
        """
        plugins = [plugins] if isinstance(plugins, str | Path) else plugins
        try:
            self._open(Bundle.read(Path(file)), plugins, Source(str(file), Path(file).parent))
        finally:
            plugin_files.release()
        self.expect(columns)

    def expect(self, columns: Iterable[str] | None) -> None:
        """Say what the values of a row without names are. Any others than channels are ignored."""
        self._columns = None if columns is None else [plain(name) for name in columns]

    @classmethod
    def of(
        cls, bundle: Bundle, plugins: Iterable[str | Path], folder: Path, name: str
    ) -> "Monitor":
        monitor = cls.__new__(cls)
        monitor._open(bundle, plugins, Source(name, folder))
        return monitor

    def _open(self, bundle: Bundle, plugins: Iterable[str | Path], source: Source) -> None:
        self.description = bundle.description
        self._names = [plain(name) for name in self.description.channels]
        try:
            first, self.later_stretches = bundle.stretches()
            self.first_stretch = first + self.description.window - 1
            self._rule = refit(bundle, plugins, source)
            self._stream = self._rule.model.stream()
            self._centre, self._scale, self._calibration, rows, expected = (
                bundle.tensors[name].numpy()
                for name in (
                    "scaling/centre",
                    "scaling/scale",
                    "calibration/scores",
                    "probe/rows",
                    "probe/scores",
                )
            )
            self.expect(self._names)
            self.reset()
            self._stretch.last_row = len(rows)  # the probe is one run, whatever its length
            found = [self.step(row).score for row in rows][self.description.window - 1 :]
        except InputError:
            raise
        except PLUGIN_FAULTS as error:
            raise InputError(f"{source.label}: cannot be restored: {describe(error)}") from error
        spread = np.median(np.abs(self._calibration - np.median(self._calibration)))
        # Most, since rounding can tip a score that has steps in it.
        if np.isclose(np.array(found, float), expected, 1e-3, 1e-3 * spread).mean() < 0.75:
            raise InputError(
                f"{source.label}: its scorer does not give the scores that set its threshold. Its "
                "code has changed since the export, or it fails `oodbench check`"
            )
        self.reset()

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return int(self._centre.size)

    def reset(self) -> None:
        """Start on a new run."""
        self._window = np.zeros((self.description.window, *self._centre.shape), np.float32)
        self._rows = 0
        self._memory: object = None
        self._stretch = self._new_stretch(1, self.first_stretch, self._window[0])

    def _new_stretch(self, number: int, last_row: int, origin: NDArray[np.float32]) -> "_Stretch":
        return _Stretch(number, last_row, origin, np.zeros(len(self.description.classes), np.int64))

    def step(self, row: Mapping[str, float] | ArrayLike) -> Verdict:
        """Take the next row: a mapping by channel name, or values in the order of `columns`.

        A bad row raises InputError, and leaves the monitor as it was.
        """
        window = np.concatenate([self._window[1:], self._scaled(row)[None]])
        stretch = self._stretch
        if self._rows + 1 == len(window):
            stretch = self._new_stretch(1, stretch.last_row, window[0])
        elif self._rows == stretch.last_row:
            # To a scorer that reads history, a new run starts with this window's first row.
            last_row = self._rows + self.later_stretches
            stretch = self._new_stretch(stretch.number + 1, last_row, window[0])
        memory, features = self._stream(self._memory, window[-1]) if self._stream else (None, None)
        full = self._rows + 1 >= len(window)
        elapsed = int(stretch.votes.sum())
        judged = self._judge(_Window(window, stretch.origin, elapsed), features) if full else None
        self._window, self._stretch, self._memory = window, stretch, memory
        self._rows += 1
        if judged is None:
            return Verdict(self._rows, "waiting")
        score, prediction = judged
        stretch.votes[prediction] += 1
        if score > stretch.highest:
            p_values = self._rule.calibrator.p_values(self._calibration.copy(), np.array([score]))
            stretch.highest = score
            stretch.p_value = None if p_values is None else float(p_values[0])
        rejected = stretch.highest > self.description.threshold
        verdict: Literal["known", "unknown"] = "unknown" if rejected else "known"
        label = self.description.classes[stretch.votes.argmax()]
        return Verdict(self._rows, verdict, score, stretch.p_value, label, stretch.number)

    def _scaled(self, row: Any) -> NDArray[np.float32]:
        row = row._asdict() if hasattr(row, "_asdict") else row
        row = row.tolist() if isinstance(row, Tensor) else row
        if self._names and hasattr(row, "keys"):  # a mapping, or a row of a data frame
            row = self._channels({plain(name): value for name, value in row.items()})
        elif self._names and self._columns is None:
            raise self._bad("its values have no names; give a mapping, or the monitor `columns`")
        elif self._columns and self._names and self._columns != self._names:
            if len(row) != len(self._columns):
                raise self._bad(f"it has {len(row)} values, for {len(self._columns)} columns")
            row = self._channels(dict(zip(self._columns, row, strict=True)))
        try:
            values = np.asarray(row, np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise self._bad(f"it should hold numbers: {error}") from None
        if values.shape != self._centre.shape:
            raise self._bad(f"it should have shape {self._centre.shape}, not {values.shape}")
        scaled = (values - self._centre) / self._scale
        if not (finite := np.abs(scaled) < FARTHEST).all():
            names: Sequence[object] = self._names or range(values.size)
            position = int(finite.argmin())
            raise self._bad(
                f"channel {names[position]!r} is {values.flat[position]}, which cannot be scored"
            )
        return np.asarray(scaled, np.float32)

    def _channels(self, named: Mapping[str, object]) -> list[object]:
        if absent := [name for name in self._names if name not in named]:
            raise self._bad(f"channel {absent[0]!r} is absent")
        return [named[name] for name in self._names]

    def _judge(self, window: "_Window", features: NDArray[Any] | None) -> tuple[float, int]:
        rule = self._rule
        try:
            if features is None:
                made = outputs_of(rule.model, window.inputs(), rule.needs)
            else:
                made = from_features(rule.model, torch.from_numpy(features[None]), rule.needs)
            arrays = {name: tensor.numpy() for name, tensor in made.items()}
            batch = Batch(Outputs(arrays, window, lambda: rule.scorers_model, rule.needs, "cpu"))
            with nullcontext() if torch.is_grad_enabled() else torch.inference_mode(False):
                score = as_numbers(rule.scorer.score(batch), (1,)).item()
        except PLUGIN_FAULTS as error:
            raise self._bad(f"it could not be scored: {describe(error)}") from error
        if not (math.isfinite(score) and math.isfinite(arrays["features"].sum())):
            raise self._bad("it could not be scored, since its values overflow the model")
        return score, int(arrays["predictions"][0])

    def _bad(self, problem: str) -> InputError:
        return InputError(f"row {self._rows + 1}: {problem}")


@dataclass
class _Stretch:
    """What is known of the part of a stream that is being judged."""

    number: int
    last_row: int
    origin: NDArray[np.float32]  # the first row of its first window
    votes: NDArray[np.int64]  # for each class, one from each window so far
    highest: float = -math.inf
    p_value: float | None = None


@dataclass(frozen=True)
class _Window:
    """The one sample behind a monitor's batch."""

    rows: NDArray[np.float32]
    origin: NDArray[np.float32]
    before: int

    def at_once(self, wanted: int) -> int:
        return 1

    def inputs(self, index: Indices | None = None) -> Tensor:
        return torch.from_numpy(self.rows[None].copy())

    def elapsed(self, index: Indices) -> Tensor:
        return torch.tensor([self.before])

    def origins(self, index: Indices) -> Tensor:
        return torch.from_numpy(self.origin[None].copy())

    def encode(self, model: Model, index: Indices) -> Tensor:
        return model.features(self.inputs())
