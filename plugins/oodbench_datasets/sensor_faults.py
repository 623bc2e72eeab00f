"""Makes a set of simulated runs more like a real one: each trajectory once, with noise and drift.

A channel's spread is its standard deviation over all runs, as a sensor's error follows its range
and not which classes happen to be known. Each run's draws depend on its id alone.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

import oodbench as ob
from oodbench.toolkit.duplicates import originals
from oodbench.toolkit.splits import channel_moments

DRIFTED = " drifted"  # ends the id of a run's drifting twin


def without(units: ob.Units, ids: Sequence[str]) -> ob.Units:
    for name in set(ids) - set(units.ids):
        raise ob.InputError(f"drop: {ob.InputError.unknown('run', name, units.ids)!s:.200}")
    return _only(units, [unit for unit, name in enumerate(units.ids) if name not in ids])


def distinct(units: ob.Units) -> ob.Units:
    """Of runs that are one trajectory, the longest of the class that most of them have."""
    alike: dict[int, list[int]] = {}
    for unit, original in enumerate(originals(units).tolist()):
        alike.setdefault(original, []).append(unit)
    lengths, kept = np.diff(units.bounds), []
    for members in (each for runs in alike.values() for each in _trajectories(units, runs)):
        votes = Counter(units.groups[unit] for unit in members)
        kept.append(max(members, key=lambda unit: (votes[units.groups[unit]], lengths[unit])))
    return _only(units, sorted(kept))


def _trajectories(units: ob.Units, runs: list[int]) -> list[list[int]]:
    """Runs that start alike may part later. One that ends before they do belongs to none."""
    found: list[list[int]] = []
    for unit in sorted(runs, key=lambda unit: -len(units.rows_of(unit))):
        rows = units.rows_of(unit)
        started = [own for own in found if np.array_equal(rows, units.rows_of(own[0])[: len(rows)])]
        if not started:
            found.append([unit])
        elif len(started) == 1:
            started[0].append(unit)
    return found


def with_noise(units: ob.Units, share: float) -> ob.Units:
    """Independent Gaussian noise on every value, of this share of its channel's spread."""
    size, rows = share * _spread(units), np.array(units.rows)
    for name, run in zip(units.ids, np.split(rows, units.bounds[1:-1]), strict=True):
        run += size * _generator("noise", name).standard_normal(run.shape)
    return replace(units, rows=rows)


def with_drifting_twins(units: ob.Units, share: float) -> ob.Units:
    """The runs, and then each again with a ramp on each channel, of a Gaussian slope a row."""
    size, rows = share * _spread(units), np.array(units.rows)
    for name, run in zip(units.ids, np.split(rows, units.bounds[1:-1]), strict=True):
        slopes = size * _generator("drift", name).standard_normal(run.shape[1])
        run += np.arange(len(run))[:, None] * slopes
    return replace(
        units,
        rows=np.concatenate([units.rows, rows]),
        ids=[*units.ids, *(name + DRIFTED for name in units.ids)],
        groups=2 * list(units.groups),
        lengths=2 * np.diff(units.bounds).tolist(),
    )


def without_twins(units: ob.Units) -> ob.Units:
    count = len(units.ids) // 2
    lengths = np.diff(units.bounds)[:count].tolist()
    ids, groups, rows = units.ids[:count], units.groups[:count], units.rows[: units.bounds[count]]
    return replace(units, rows=rows, ids=ids, groups=groups, lengths=lengths)


def _only(units: ob.Units, kept: list[int]) -> ob.Units:
    return replace(
        units,
        rows=np.concatenate([units.rows_of(unit) for unit in kept]),
        ids=[units.ids[unit] for unit in kept],
        groups=[units.groups[unit] for unit in kept],
        lengths=np.diff(units.bounds)[kept].tolist(),
    )


def _spread(units: ob.Units) -> NDArray[np.float64]:
    """Zero for a channel that never changes."""
    _, scale = channel_moments(units, np.arange(len(units.ids)))
    return np.where(np.ptp(units.rows, axis=0) > 0, scale, 0.0)


def _generator(purpose: str, run: str) -> np.random.Generator:
    return np.random.default_rng(list(hashlib.sha256(f"{purpose}/{run}".encode()).digest()))
