"""The standard split: 50% train, 10% validation, 20% calibration and 20% test, by unit."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oodbench.errors import InputError, ParameterError
from oodbench.toolkit.arrays import pieces
from oodbench.toolkit.subjects import deal_subjects
from oodbench.units import ROLES, Indices, Split, Units


def standard_split(
    units: Units,
    known: Sequence[str],
    seed: int,
    window: int | None = None,
    scale: float | None = None,
) -> Split:
    """Split the units of the known groups, and test on all others as unknowns.

    Train and validation take their share of each class. The rest is dealt to calibration and
    test regardless of class, which makes those two exchangeable, as conformal prediction needs.
    Channels are standardised by the training units alone, unless a fixed `scale` is given.
    If the units have subjects, those are dealt instead, and only test subjects give unknowns.
    """
    groups = np.array(units.groups)
    if absent := [name for name in known if name not in groups]:
        raise ParameterError("known", InputError.unknown("class", absent[0], set(units.groups)))
    if len(set(known)) < len(known):
        raise ParameterError("known", "should not repeat a class")
    is_known = np.isin(groups, list(known))
    if units.subjects is None:
        roles = deal(units, known, seed, np.flatnonzero(is_known))
        roles["test"] = np.union1d(roles["test"], np.flatnonzero(~is_known))
    else:
        long_enough = np.flatnonzero(np.diff(units.bounds) >= (window or 1))
        roles = deal_subjects(units, known, seed, long_enough)
    centre, spread = (0.0, scale) if scale else channel_moments(units, roles["train"])
    return Split(
        classes=list(known),
        train=roles["train"],
        validation=roles["validation"],
        calibration=roles["calibration"],
        test=roles["test"],
        window=window,
        centre=centre,
        scale=spread,
    )


def deal(units: Units, known: Sequence[str], seed: int, members: Indices) -> dict[str, Indices]:
    """The standard split's four roles, for these units of the known groups."""
    if units.subjects is not None:
        dealt = deal_subjects(units, known, seed, members)
        return {role: dealt[role] for role in ROLES}
    shuffled = shuffle(units, members, seed)
    groups = np.array(units.groups)[shuffled]
    train: list[int] = []
    validation: list[int] = []
    held_out: list[int] = []
    for name in known:
        own = shuffled[groups == name].tolist()
        train_end = max(len(own) // 2, 1)
        validation_end = train_end + max(len(own) // 10, 1)
        train += own[:train_end]
        validation += own[train_end:validation_end]
        held_out += own[validation_end:]
    # A second draw, because the first one decided who is held out, and so is not neutral here.
    held_out.sort(key=lambda unit: hashlib.sha256(_draw(units.ids[unit], seed)).digest())
    half = len(held_out) // 2
    roles = (train, validation, held_out[:half], held_out[half:])
    return dict(zip(ROLES, map(_ordered, roles), strict=True))


def shuffle(units: Units, members: Indices, seed: int | str) -> Indices:
    """These positions, in a random order that depends only on the seed and the units' ids."""
    order = sorted(members.tolist(), key=lambda unit: _draw(units.ids[unit], seed))
    return np.array(order, dtype=np.int64)


def _draw(unit: str, seed: int | str) -> bytes:
    # Hashing gives the same draw on every platform and NumPy version, whatever the units' order.
    return hashlib.sha256(f"{seed}/{unit}".encode()).digest()


def _ordered(members: list[int]) -> Indices:
    return np.array(sorted(members), dtype=np.int64)


def channel_moments(
    units: Units, members: Indices
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each channel's mean and standard deviation over the rows of these units.

    A channel that never changes in them gets a scale of 1: it is kept, in its own physical unit.
    """
    rows = units.row_numbers(np.unique(members))
    # Measured from one real row, a constant channel's spread is exactly zero, not rounding noise.
    origin = units.rows[rows[0]].astype(np.float64)
    mean = sum((piece - origin).sum(axis=0) for piece in pieces(units.rows, rows)) / len(rows)
    squares = sum(((p - origin - mean) ** 2).sum(axis=0) for p in pieces(units.rows, rows))
    spread = np.sqrt(squares / len(rows))
    return np.asarray(origin + mean), np.where(spread > 0, spread, 1.0)
