"""Reads and writes arrays a piece at a time, so that memory does not grow with them."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from oodbench.folders import cache_folder

Array = NDArray[Any]
PIECE_BYTES = 2**23
PIECE_ROWS = 2**14
KEPT_BYTES = 2**28  # an array of up to this size may stay in memory


def spans(array: Array) -> Iterator[slice]:
    """Slices that cover the first axis in order. A mapped array is let go after each."""
    rows = rows_per_piece(array)
    for start in range(0, len(array), rows):
        yield slice(start, start + rows)
        let_go(array)


def pieces(array: Array, rows: Array | None = None) -> Iterator[Array]:
    """The array, or these rows of it, in contiguous pieces."""
    if rows is None:
        yield from (np.ascontiguousarray(array[span]) for span in spans(array))
        return
    size = rows_per_piece(array)
    for start in range(0, len(rows), size):
        yield np.asarray(array)[rows[start : start + size]]
        let_go(array)


def gather(array: Array, rows: Array) -> Array:
    """A copy of these rows. A mapped array is not held in memory beside it."""
    own, size = np.empty((len(rows), *array.shape[1:]), array.dtype), rows_per_piece(array)
    for start in range(0, len(rows), size):
        # The default mode would copy twice, to be able to raise.
        array.take(rows[start : start + size], 0, own[start : start + size], "clip")
        let_go(array)
    return own


def rows_per_piece(array: Array) -> int:
    return min(max(PIECE_BYTES // max(array[:1].nbytes, 1), 1), PIECE_ROWS)


def let_go(array: Array) -> None:
    """Pages of a mapped file count as the process's own once read, until it hands them back."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    large = isinstance(owner, mmap.mmap) and len(owner) > KEPT_BYTES
    if large and hasattr(mmap, "MADV_DONTNEED") and memoryview(owner).readonly:
        owner.madvise(mmap.MADV_DONTNEED)


class Appender:
    """Fills a `.npy` file. Unlike np.save, it fails with the system's reason on a full disk."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.rows = file, 0
        self.empty: Array | None = None  # with the type and the shape of a piece

    def append(self, piece: Array) -> None:
        if self.empty is None:
            self.empty = np.empty((0, *piece.shape[1:]), piece.dtype)
            self._write_header()
        if (piece.dtype, piece.shape[1:]) != (self.empty.dtype, self.empty.shape[1:]):
            shown = (f"{each.dtype} of shape {each.shape[1:]}" for each in (self.empty, piece))
            raise ValueError("the first samples gave {}, and later ones {}".format(*shown))
        self.file.write(np.ascontiguousarray(piece).data)
        self.rows += len(piece)

    def finish(self) -> None:
        """NumPy pads a header so that its count of rows can grow in place."""
        self.file.seek(0)
        self._write_header()
        self.file.flush()

    def _write_header(self) -> None:
        assert self.empty is not None
        header = npy.header_data_from_array_1_0(self.empty)
        npy.write_array_header_1_0(self.file, header | {"shape": (self.rows, *header["shape"][1:])})


def save(path: Path, array: Array) -> None:
    with path.open("wb") as file:
        _fill(file, [array[:0]], pieces(array))


def joined(parts: Iterable[Array]) -> Array:
    """The parts end to end. If that is large, it is read-only, and lies in a nameless file."""
    parts, first, size = iter(parts), [], 0
    for part in parts:
        first.append(part)
        if (size := size + part.nbytes) > KEPT_BYTES:
            break
    else:
        return np.concatenate(first)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:  # the system's own may be in memory
        filled = _fill(file, first, parts)
        assert filled.empty is not None
        shape = (filled.rows, *filled.empty.shape[1:])
        return np.memmap(file, filled.empty.dtype, "r", file.tell(), shape)


def _fill(file: BinaryIO, *sources: Iterable[Array]) -> Appender:
    appender = Appender(file)
    for source in sources:
        for piece in source:
            appender.append(piece)
    appender.finish()
    return appender
