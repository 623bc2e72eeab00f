"""Intervals over both seeds and test units, and tiers of methods that cannot be told apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import chdtr, chdtri, ndtr, stdtrit

from oodbench.board.resampling import DRAWS, Array

LEVEL = 0.05


@dataclass(frozen=True)
class Estimate:
    """One metric of one method: on each seed, its value and its change in each draw of units."""

    values: Mapping[int, float]
    changes: Mapping[int, Array]
    clusters: int  # the number of independent units behind it

    @property
    def mean(self) -> float:
        return sum(self.values.values()) / len(self.values)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Paired, on the seeds that both have."""
        seeds = sorted(self.values.keys() & other.values.keys())
        return Estimate(
            {seed: self.values[seed] - other.values[seed] for seed in seeds},
            {seed: self.changes[seed] - other.changes[seed] for seed in seeds},
            min(self.clusters, other.clusters),
        )

    def unit_changes(self) -> Array:
        return np.asarray(sum(self.changes.values()) / len(self.changes))

    def seed_variance(self) -> float:
        """Of one seed's value."""
        squares = sum((value - self.mean) ** 2 for value in self.values.values())
        return squares / max(len(self.values) - 1, 1)

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        """The draws of units, each with a draw of the seeds' mean from Student's t added."""
        changes, seeds = self.unit_changes(), len(self.values)
        if seeds > 1:
            changes = changes + math.sqrt(self.seed_variance() / seeds) * _student(seeds - 1)
        low, high = self.mean + np.quantile(changes, [level / 2, 1 - level / 2])
        return min(float(low), self.mean), max(float(high), self.mean)

    def rate_interval(self) -> tuple[float, float]:
        """For a figure from 0 to 1. No draw shows a kind of unit that the test set lacks, and up to
        3 / n of all units may be of such a kind (the rule of three).
        """
        low, high = self.interval()
        unseen = min(3 / self.clusters, 1)
        return max(min(low, self.mean * (1 - unseen)), 0), min(
            max(high, self.mean + unseen * (1 - self.mean)), 1
        )


@cache
def _student(freedom: int) -> Array:
    return np.asarray(stdtrit(freedom, (np.arange(DRAWS) + 0.5) / DRAWS))


def tiers(estimates: Sequence[Estimate]) -> list[int | None]:
    """The best method left leads a tier, with all that it does not beat.

    The test is a paired Games-Howell one: Welch's t against the range of all the methods. A method
    with no seed to pair on has no tier.
    """
    typical = _typical_seed_variance(estimates)
    found: list[int | None] = [None] * len(estimates)
    # A partial run cannot lead, lest one lucky seed set the standard.
    order = sorted(
        range(len(estimates)), key=lambda n: (-len(estimates[n].values), -estimates[n].mean)
    )
    left = [n for n in order if estimates[n].values.keys() & estimates[order[0]].values.keys()]
    tier = 0
    while left:
        tier, leader = tier + 1, estimates[left[0]]
        leads = {n: leader - estimates[n] for n in left}
        level = [
            n
            for n, lead in leads.items()
            if lead.values and (lead.mean <= 0 or _p_value(lead, len(estimates), *typical) >= LEVEL)
        ]
        # The tier reaches down to its last full row, so that no method is below a worse one's tier.
        last = max(left.index(n) for n in level if len(leads[n].values) == len(leader.values))
        for n in {*left[: last + 1], *level}:
            found[n] = tier
        left = [n for n in left if found[n] is None]
    return found


def _typical_seed_variance(estimates: Sequence[Estimate]) -> tuple[float, float]:
    """That of the median pair of methods, and its degrees of freedom."""
    seeds = max((each.values.keys() for each in estimates), key=len)
    full = np.array([[e.values[s] for s in seeds] for e in estimates if e.values.keys() >= seeds])
    freedom = max(len(seeds) - 1, 1)
    if min(full.shape) < 2:
        return max(e.seed_variance() for e in estimates), freedom
    if len(estimates) == 2:
        return 0.0, freedom  # there is no other pair
    one, other = np.triu_indices(len(full), 1)
    median = np.median((full[one] - full[other]).var(axis=1, ddof=1))
    # A sample variance's median is below the true one, and a median wastes much of the data.
    return float(median * freedom / chdtri(freedom, 0.5)), freedom * max((len(full) - 1) / 3, 1)


def _p_value(lead: Estimate, methods: int, typical: float, typical_freedom: float) -> float:
    """Among many pairs, some vary little over a few seeds by luck. So a lead must stand both
    against its own pair's variance and against the typical pair's.
    """
    seeds = len(lead.values)
    by_unit = max(float(lead.unit_changes().var()), (lead.mean / lead.clusters) ** 2)  # never 0

    def against(variance: float, freedom: float) -> float:
        parts = ((variance / seeds, freedom), (by_unit, max(lead.clusters - 1, 1)))
        total = variance / seeds + by_unit
        welch = total**2 / sum(part**2 / count for part, count in parts)
        return range_tail(lead.mean * math.sqrt(2 / total), methods, welch)

    # With both tests in force, simulation shows that the first can be given a degree of freedom.
    own_freedom = max(seeds - 1 + (methods > 2), 1)
    return max(against(lead.seed_variance(), own_freedom), against(typical, typical_freedom))


def range_tail(q: float, methods: int, freedom: float) -> float:
    """P(the studentised range > q). SciPy's is too slow to call for every pair."""
    ranges, chances = _ranges(methods)
    return float(chances @ chdtr(freedom, freedom * (ranges / q) ** 2))


@cache
def _ranges(methods: int) -> tuple[Array, Array]:
    """The distribution of the range of this many standard normal values."""
    lowest, edges = np.linspace(-8, 8, 321), np.linspace(0, 12, 601)
    within = (ndtr(lowest + edges[:, None]) - ndtr(lowest)) ** (methods - 1)
    density = np.exp(-(lowest**2) / 2) / math.sqrt(2 * math.pi) * (lowest[1] - lowest[0])
    return (edges[1:] + edges[:-1]) / 2, np.diff(methods * within @ density)
