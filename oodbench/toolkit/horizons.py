"""Finds the number of rows over which runs can be compared fairly.

A run's score is the largest of its windows', so a longer run tends to score higher. Given random
numbers, a run of n windows beats one of m with probability n / (n + m). The mean of that over all
pairs of an unknown and a known run is the AUROC that length alone earns. No score is read here.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from oodbench.units import POOL, UNKNOWN, WHOLE, Indices, Split, Units

TOLERANCE = 0.01  # an AUROC this close to 0.5 is fair
STANDARD_ERRORS = 2.5  # a smaller departure from 0.5 may be chance in the lengths


@dataclass(frozen=True)
class Confound:
    """Length alone tells some unknown runs from the known ones."""

    runs: str  # those runs, in words
    auroc: float  # what random numbers would get on them
    fair_horizon: int  # in rows


@dataclass(frozen=True)
class _Comparison:
    runs: str
    known: Indices  # the number of windows in each run
    unknown: Indices

    def by_length(self, most_windows: int) -> tuple[float, float]:
        """The AUROC of random numbers, and its standard error if lengths did not follow class."""
        windows = np.minimum(np.concatenate([self.known, self.unknown]), most_windows)
        # Rounding leaves few distinct lengths, so the table of pairs is small for any data.
        logs, place = np.unique(np.log(windows).round(2), return_inverse=True)
        shares = np.bincount(place[: len(self.known)], minlength=len(logs)) / len(self.known)
        wins = (shares / (1 + np.exp(logs - logs[:, None]))).sum(axis=1)[place]
        error = wins.std() * np.sqrt(1 / len(self.known) + 1 / len(self.unknown))
        return float(wins[len(self.known) :].mean()), float(error)

    def is_unfair(self, most_windows: int, allow_for_chance: bool = True) -> bool:
        auroc, error = self.by_length(most_windows)
        return abs(auroc - 0.5) > max(TOLERANCE, STANDARD_ERRORS * error * allow_for_chance)


def length_confound(units: Units, split: Split) -> Confound | None:
    """What is left of it under the split's own horizon, if anything."""
    if split.window is None or split.horizon == WHOLE:
        return None
    longest = split.most_windows or int(np.diff(units.bounds).max())
    comparisons = _comparisons(units, split, split.window)
    unfair = [each.is_unfair(longest) for each in comparisons]
    if not any(unfair):
        return None

    def too_long(windows: int) -> bool:
        # Where length is known to follow class, even a doubtful remainder of it is removed.
        pairs = zip(comparisons, unfair, strict=True)
        return any(each.is_unfair(windows, allow_for_chance=not was) for each, was in pairs)

    windows = bisect_left(range(1, longest), True, key=too_long)  # one window is always fair
    aurocs = [(c.by_length(longest)[0], c.runs) for c in comparisons if c.is_unfair(longest)]
    auroc, runs = max(aurocs, key=lambda pair: abs(pair[0] - 0.5))
    return Confound(runs, auroc, windows + split.window - 1)


def _comparisons(units: Units, split: Split, window: int) -> list[_Comparison]:
    """Each unknown group, and all of them, against each set of known runs that they may meet."""
    windows, groups = np.diff(units.bounds) - window + 1, np.array(units.groups)
    is_known = split.labels(units) != UNKNOWN
    validation = split.role("validation")
    held_out = np.concatenate([split.role("calibration"), split.role("test")])
    everyone = np.concatenate([split.role("train"), validation, held_out])
    # All known runs show a difference best, but in a user's own division the parts may differ.
    sides = [(everyone, "test"), (held_out, "test"), (everyone, POOL), (validation, POOL)]
    comparisons = []
    for members, role in sides:
        known = windows[members[is_known[members]]]
        unknown = split.role(role)[~is_known[split.role(role)]]
        if len(known) and len(unknown):
            comparisons.append(_Comparison("the unknown runs", known, windows[unknown]))
            comparisons += [
                _Comparison(f"the runs of {name}", known, windows[unknown[groups[unknown] == name]])
                for name in np.unique(groups[unknown])
            ]
    return comparisons
