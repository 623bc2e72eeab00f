"""Finds units that are copies of one another. A run also copies any longer run that it starts."""

import hashlib
from functools import cmp_to_key
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodbench.toolkit.arrays import let_go, pieces
from oodbench.units import Indices, Units


def originals(units: Units, window: int | None = None) -> Indices:
    """For each unit, the one that stands for all its copies: the longest, and then the first.

    A run shorter than a window has no sample, so it counts as a copy of its equals alone.
    """
    if units.lengths is None:
        first: dict[bytes, int] = {}
        # Adding turns -0.0 into 0.0.
        rows = (row for piece in pieces(units.rows) for row in (piece + 0).reshape(len(piece), -1))
        digests = (hashlib.sha256(row).digest() for row in rows)
        return np.array([first.setdefault(d, unit) for unit, d in enumerate(digests)], np.int64)
    runs = np.split(np.asarray(units.rows), units.bounds[1:-1])

    def compare(one: int, other: int) -> int:
        return _first_difference(runs[one], runs[other]) or len(runs[one]) - len(runs[other])

    # In dictionary order, the runs that start with a run come straight after it.
    families: list[list[int]] = []
    for unit in sorted(range(len(runs)), key=cmp_to_key(compare)):
        stem = runs[families[-1][0]] if families else None
        if (
            stem is not None
            and (len(stem) >= (window or 1) or len(stem) == len(runs[unit]))
            and not _first_difference(stem, runs[unit])
        ):
            families[-1].append(unit)
        else:
            families.append([unit])
    found = np.empty(len(runs), np.int64)
    for family in families:
        found[family] = min(family, key=lambda unit: (-len(runs[unit]), unit))
    return found


def _first_difference(one: NDArray[Any], other: NDArray[Any]) -> int:
    """The sign of the first difference, as far as the shorter run goes."""
    let_go(one)
    rows = min(len(one), len(other))
    for stop in (min(rows, 4), rows):  # most runs part at once
        left, right = one[:stop].ravel(), other[:stop].ravel()
        if (differs := left != right).any():
            return 1 if left[differs.argmax()] > right[differs.argmax()] else -1
    return 0
