"""A user's own arrays: samples, or the features and logits that their model made of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

import oodbench as ob
from oodbench.toolkit.arrays import joined, pieces, spans
from oodbench.toolkit.csv_dialect import plain
from oodbench_datasets.own import Horizon, Indices, OwnData, own_division, parts_of
from oodbench_datasets.subject_folders import NONE, subject_names

Array = NDArray[Any]
FEWEST_STEPS = 16  # a shorter axis is not taken for time, however smooth it is


class OwnArrays(OwnData):
    subject: str | None = None  # an array, by default any named `subject`, or "none"


class Arrays(OwnArrays):
    """Arrays `x` and `y` in a .npz file. Classes that `known` leaves out are the unknowns."""

    name = "arrays"
    window: int | None = Field(default=None, ge=1)  # if each x[i] is a run
    horizon: Horizon = None
    # Whether series are stored as (cases, steps, channels) or as (cases, channels, steps).
    layout: Literal["channels-last", "channels-first"] | None = None
    padding: float | Literal["none"] | None = None  # the value that fills up the shorter runs
    ignore: list[NonNegativeInt] = []  # the positions of channels to leave out

    def read(self) -> ob.Units:
        with _opened(self.path) as stored:
            if "x" not in stored.names and {"features", "logits"} & stored.names.keys():
                raise ob.InputError(f"{self.path}: holds outputs, so its dataset is `precomputed`")
            x = self._with_channels_last(stored.numbers("x"))
            units = stored.units(self._without_ignored(x), self.subject)
        if self.window is None:
            return units
        _, steps, channels = units.rows.shape
        rows, lengths = units.rows.reshape(-1, channels), self._lengths(units.rows)
        if lengths.min() < steps:
            real = np.flatnonzero(np.arange(steps) < lengths[:, None])
            rows = joined(pieces(rows, real))
        return replace(units, rows=rows, lengths=lengths.tolist())

    def _lengths(self, x: Array) -> Indices:
        """Padding would otherwise hide that the runs differ in length."""
        if self.padding == "none":
            return np.full(len(x), x.shape[1])
        blank = np.concatenate([(x[span] == (self.padding or 0)).all(axis=2) for span in spans(x)])
        padded = np.logical_and.accumulate(blank[:, ::-1], axis=1).sum(axis=1)
        if self.padding is not None:
            return np.asarray(x.shape[1] - padded)
        # In sparse data, rows of zeros are common at the end only because they are so everywhere.
        if padded.max() > 2 and padded.sum() > 0.9 * blank.sum():
            raise ob.InputError(
                f"{self.path}: {np.count_nonzero(padded):,} runs end in rows of zeros. If those "
                "fill up shorter runs, write `padding: 0`; if they were measured, `padding: none`"
            )
        return np.full(len(x), x.shape[1])

    def channel_names(self, units: ob.Units) -> list[str]:
        """Their positions in the file."""
        positions = range(units.rows[:1].size + len({*self.ignore}))
        return [str(position) for position in positions if position not in self.ignore]

    def how_to_leave_out(self, units: ob.Units, channels: Sequence[str | int]) -> str:
        if units.rows.ndim > 2:
            return super().how_to_leave_out(units, channels)
        return f"write `ignore: {[*self.ignore, *channels]}`"

    def _with_channels_last(self, x: Array) -> Array:
        if x.ndim != 3:
            if self.window or self.layout:
                problem = f"x should be (cases, steps, channels), not {x.shape}"
                option = "window" if self.window else "layout"
                raise ob.InputError(f"{self.path}: with a `{option}`, {problem}")
            return x[:, None] if x.ndim == 1 else x
        if self.layout == "channels-first":
            return joined(x[span].transpose(0, 2, 1).copy() for span in spans(x))
        _, first, second = x.shape
        # Without a window, a square is taken for a grey image.
        may_be_series = self.window or first != second
        if self.layout is None and may_be_series and (first <= second or _flows_along_last_axis(x)):
            raise ob.InputError(
                f"{self.path}: x has shape {x.shape}, which could be {first} channels of {second} "
                f"steps. If so, write `layout: channels-first`; if it is {first} steps of {second} "
                "channels, or no series at all, `layout: channels-last` takes it as it is"
            )
        return x

    def _without_ignored(self, x: Array) -> Array:
        if not self.ignore:
            return x
        if x.ndim > 2 and self.window is None:
            raise ob.InputError(f"ignore: is for rows or runs, but x has shape {x.shape}")
        if not {*self.ignore} < {*range(x.shape[-1])}:
            raise ob.InputError(f"ignore: should list some of the channels 0 to {x.shape[-1] - 1}")
        return joined(np.delete(x[span], self.ignore, axis=-1) for span in spans(x))


def _flows_along_last_axis(x: Array) -> bool:
    """In a series, one step is like the next, far more than one channel is like the next."""
    cases = x[:: len(x) // 32 + 1, :256, :256].astype(np.float64)
    if cases.shape[2] < FEWEST_STEPS:
        return False
    cases -= cases.mean(axis=0)
    cases /= cases.std(axis=0) + np.finfo(float).tiny
    along_first = (cases[:, 1:] * cases[:, :-1]).mean()
    along_last = (cases[:, :, 1:] * cases[:, :, :-1]).mean()
    return bool(along_last > max(along_first, 0) + 0.4)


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

    def read(self) -> ob.Units:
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
            # A missing label becomes the text "nan", which `relabel` can then settle.
            missing = np.isnan(array) & (names[0] == "y")
            whole = np.isfinite(array) & (array == array.round())
            if (odd := np.flatnonzero(~whole & ~missing)).size:
                problem = f"is {array.flat[odd[0]]}, but a label is a whole number or text"
                raise ob.InputError(f"{self.file}: {names[0]}[{odd[0]}] {problem}")
            array = np.where(missing, "nan", np.nan_to_num(array).astype(np.int64).astype(str))
        return np.char.strip(array.ravel().astype(str))

    def units(self, rows: Array, subject: str | None) -> ob.Units:
        """One for each of these rows."""
        count, subjects = len(rows), None
        names = [plain(subject)] if subject else sorted({"subject", "subjects"} & {*self.names})
        if names and subject != NONE:
            subjects = subject_names(self.texts(count, *names).tolist())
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
