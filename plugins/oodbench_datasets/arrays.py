"""A user's own arrays: samples, or the features and logits that their model made of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import oodbench as ob
from oodbench.toolkit.arrays import joined, spans
from oodbench.toolkit.csv_dialect import plain
from oodbench_datasets.own import Horizon, Indices, OwnData, own_division, parts_of
from oodbench_datasets.subject_folders import NONE

Array = NDArray[Any]


class OwnArrays(OwnData):
    subject: str | None = None  # an array, by default any named `subject`, or "none"


class Arrays(OwnArrays):
    """Arrays `x` and `y` in a .npz file. Classes that `known` leaves out are the unknowns."""

    name = "arrays"
    window: int | None = Field(default=None, ge=1)  # if x is runs of (steps, channels)
    horizon: Horizon = None

    def load(self) -> ob.Units:
        with _opened(self.path) as stored:
            if "x" not in stored.names and {"features", "logits"} & stored.names.keys():
                raise ob.InputError(f"{self.path}: holds outputs, so its dataset is `precomputed`")
            rows = stored.numbers("x")
            units = stored.units(rows[:, None] if rows.ndim == 1 else rows, self.subject)
        if self.window is None:
            return units
        if rows.ndim != 3:
            problem = f"with a `window`, x should be (runs, steps, channels), not {rows.shape}"
            raise ob.InputError(f"{self.path}: {problem}")
        lengths, rows = [rows.shape[1]] * len(rows), rows.reshape(-1, rows.shape[2])
        return replace(units, rows=rows, lengths=lengths)


class Precomputed(OwnArrays):
    """Arrays `features`, `logits` or both, with `y`. It needs no encoder."""

    name = "precomputed"
    head: Path | None = None  # a file with the last layer's `weight` and `bias`

    def default_encoder(self) -> Mapping[str, Any]:
        with _opened(self.sources()[0]) as stored:
            if "logits" in stored.names:
                return {"name": "precomputed", "head": self.head}
        if self.head:
            raise ob.InputError(f"{self.path}: has no `logits` to go with the `head`")
        return {"name": "linear-probe"}

    def load(self) -> ob.Units:
        with _opened(self.path) as stored:
            present = [name for name in ("features", "logits") if name in stored.names]
            outputs = {name: stored.numbers(name) for name in present or ["features"]}
            if len({len(a) for a in outputs.values()}) > 1 or {
                a.ndim for a in outputs.values()
            } != {2}:
                shapes = " and ".join(f"{name} is {a.shape}" for name, a in outputs.items())
                raise ob.InputError(f"{self.path}: {shapes}; each should be (samples, columns)")
            sides = list(outputs.values())
            rows = joined(np.hstack([side[span] for side in sides]) for span in spans(sides[0]))
            units = stored.units(rows, self.subject)
        channels = [f"{name} {n}" for name, array in outputs.items() for n in range(array.shape[1])]
        return replace(units, channels=channels)

    def split(self, units: ob.Units, seed: int) -> ob.Split:
        logits = sum(name.startswith("logits") for name in units.channels)
        if logits not in (0, len(self.known)):
            raise ob.InputError(
                f"{self.path} has {logits} logits, so `known` should list that many classes, in "
                f"their order, and not {len(self.known)}"
            )
        # With features alone, the encoder is a probe, so the harness cannot know of the model.
        if own_division(units) is None and not self.unseen:
            raise ob.InputError(
                f"{self.path}: has no array `split`, so the model that made these outputs may be "
                "tested on its own training data. Add a `split` of train and test; or if the "
                "model saw none of these units, write `unseen: true` under `dataset`"
            )
        return super().split(units, seed)

    def scaling(self, units: ob.Units, train: Indices) -> tuple[float, float]:
        return 0.0, 1.0


class _Stored:
    """A file's arrays, by name in any letter case."""

    def __init__(self, file: Path, arrays: Mapping[str, Array]) -> None:
        self.file, self.arrays = file, arrays
        self.names = {plain(name): name for name in arrays}
        if len(self.names) < len(arrays):
            raise ob.InputError(f"{file}: two arrays have one name: {', '.join(arrays)}")

    def get(self, *names: str) -> Array:
        for name in names:
            if name in self.names:
                try:
                    return self.arrays[self.names[name]]
                except ValueError as error:
                    raise ob.InputError(
                        f"{self.file}: `{name}` cannot be read ({error}); save it as numbers, "
                        "or as text with .astype(str)"
                    ) from None
        raise ob.InputError(
            f"{self.file}: has no array `{names[0]}`, only {', '.join(self.arrays)}"
        )

    def numbers(self, name: str) -> Array:
        array = self.get(name)
        if array.dtype.kind not in "biuf" or not (array.ndim and array.size):
            problem = f"should hold numbers, but is {array.dtype} of shape {array.shape}"
            raise ob.InputError(f"{self.file}: `{name}` {problem}")
        for span in spans(array):
            if not (finite := np.isfinite(array[span])).all():
                row, *rest = map(int, np.unravel_index(finite.argmin(), finite.shape))
                raise ob.InputError(
                    f"{self.file}: {name}{[span.start + row, *rest]} is missing or infinite"
                )
        return array.astype(np.uint8) if array.dtype == bool else array

    def texts(self, count: int, *names: str) -> NDArray[np.str_]:
        array = self.get(*names)
        if array.shape not in ((count,), (count, 1)):
            problem = f"should have one entry for each of {count} samples, not shape {array.shape}"
            raise ob.InputError(f"{self.file}: `{names[0]}` {problem}")
        if array.dtype.kind == "f":
            if (odd := np.flatnonzero(~np.isfinite(array) | (array != array.round()))).size:
                problem = f"is {array.flat[odd[0]]}, but a label is a whole number or text"
                raise ob.InputError(f"{self.file}: {names[0]}[{odd[0]}] {problem}")
            array = array.astype(np.int64)
        return np.char.strip(array.ravel().astype(str))

    def units(self, rows: Array, subject: str | None) -> ob.Units:
        """One for each of these rows."""
        count, subjects = len(rows), None
        names = [plain(subject)] if subject else sorted({"subject", "subjects"} & {*self.names})
        if names and subject != NONE:
            subjects = np.char.lower(self.texts(count, *names)).tolist()
        groups = self.texts(count, "y", "labels").tolist()
        return ob.Units(rows=rows, ids=self._ids(count), groups=groups, subjects=subjects)

    def _ids(self, count: int) -> list[str]:
        ids = [str(n) for n in range(count)]
        if "split" not in self.names:
            return ids
        parts = parts_of(words := self.texts(count, "split"))
        if (odd := np.flatnonzero(parts == "")).size:
            problem = f"is {words[odd[0]]!s:.40}, but should be train, validation or test"
            raise ob.InputError(f"{self.file}: split[{odd[0]}] {problem}")
        return [f"{part}/{name}" for part, name in zip(parts, ids, strict=True)]


@contextmanager
def _opened(file: Path) -> Iterator[_Stored]:
    from numpy.lib.npyio import NpzFile

    try:
        if file.is_dir():
            files = sorted(file.glob("[!.]*.npy"))
            yield _Stored(file, {each.stem: np.load(each, mmap_mode="r") for each in files})
        else:
            with file.open("rb") as stream, NpzFile(stream, allow_pickle=False) as arrays:
                yield _Stored(file, arrays)
    except (BadZipFile, ValueError, EOFError) as error:
        raise ob.InputError(f"{file}: not a .npz file or a folder of .npy files: {error}") from None
