"""Intervals for a metric's mean, over both seeds and units.

Seeds and units cross as readers and cases do in Obuchowski and Rockette's model. The spread over
seeds already holds the part of the units' noise that differs from seed to seed, so only the part
that the seeds share is added to it. Each part gets Student's t for its own degrees of freedom.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from oodbench.board.resampling import Array, Jackknife

LEVEL = 0.05


@dataclass(frozen=True)
class Estimate:
    """One metric of one row."""

    seeds: tuple[int, ...]
    values: Array  # (3, seeds): as tested, without any dominant cluster, and with it twice
    influence: Array  # (seeds, bundles)
    clusters: float  # how many of equal size would tell as much, on the side that has fewest
    freedom: float  # of the variance over units; 0 if a side is a single cluster
    sides: int = 1  # the sets of units that it depends on, such as the tested and the calibrating

    @classmethod
    def of(cls, by_seed: Mapping[int, Jackknife], clusters: float) -> "Estimate":
        """`clusters` is the count on one seed."""
        seeds = tuple(sorted(by_seed))
        shares = np.array([by_seed[seed].shares for seed in seeds])
        # Seeds that test other clusters add degrees of freedom, and those that repeat them do not.
        apart = (effective_count(shares) - 1).sum(axis=0)
        freedom = float(np.minimum(apart, effective_count(shares.mean(axis=0)) - 1).min())
        return cls(
            seeds,
            np.array([by_seed[seed].values for seed in seeds]).T,
            np.array([by_seed[seed].influence for seed in seeds]),
            max(clusters, freedom + 1),
            freedom and max(freedom, 1),
            shares.shape[1],
        )

    @property
    def mean(self) -> float:
        return float(self.values[0].mean())

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Paired. Both must have the same seeds."""
        return Estimate(
            self.seeds,
            self.values - other.values,
            self.influence - other.influence,
            min(self.clusters, other.clusters),
            min(self.freedom, other.freedom),
        )

    def seed_errors(self) -> Array:
        """The standard error over seeds of each row of `values`. One seed gives 0."""
        return np.asarray(np.sqrt(np.square(self.scaled_deviations(self.values.T)).sum(axis=0)))

    def scaled_deviations(self, by_seed: Array) -> Array:
        """From the mean over seeds, scaled so that their squares add up to that mean's variance."""
        seeds = len(self.seeds)
        return np.asarray((by_seed - by_seed.mean(axis=0)) / max(seeds * (seeds - 1), 1) ** 0.5)

    def margins(self, level: float) -> Array:
        """Half the width of an interval around the mean of each row of `values`."""
        return combined(
            self.seed_errors() * student(max(len(self.seeds) - 1, 1), level),
            student(self.freedom, level),
            np.square(self.influence.mean(axis=0)).sum(),
            np.square(self.scaled_deviations(self.influence)).sum(),
        )

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        """For a difference between two rows."""
        means, margins = self.values.mean(axis=1), self.margins(level)
        return float((means - margins).min()), float((means + margins).max())

    def rate_interval(self) -> tuple[float, float]:
        """For a figure from 0 to 1, whose errors are skewed near either end."""
        ends = [
            end
            for mean, margin in zip(self.values.mean(axis=1), self.margins(LEVEL), strict=True)
            for end in _binomial_interval(mean, margin)
        ]
        # Up to 3 / n of all units may be of a kind that n clusters lack (the rule of three).
        # A figure of 0 or 1 shows no side's variance, so then that goes for each side.
        unseen = min(3 / self.clusters * (self.sides if self.mean in (0, 1) else 1), 1)
        ends += [self.mean * (1 - unseen), self.mean + unseen * (1 - self.mean)]
        return max(float(min(ends)), 0.0), min(float(max(ends)), 1.0)


def effective_count(shares: Array) -> Any:
    """How many equal clusters give a mean as steady as clusters with these shares do."""
    return 1 / np.square(shares).sum(axis=-1)


def student(freedom: Any, level: float) -> Array:
    """The two-sided critical value. With no degree of freedom, nothing can be concluded."""
    return np.where(freedom, -stdtrit(np.maximum(freedom, 1), level / 2), np.inf)


def combined(by_seed: Array, critical: Array, by_unit: Any, unshared: Any) -> Array:
    """One margin, from the margin over seeds and the variance over units with its critical value.

    `unshared` is the part of that variance which the seeds' spread holds too, and counts once.
    """
    beyond = np.maximum(np.square(by_seed / critical) - unshared, 0)
    error = np.sqrt(by_unit + beyond)
    return np.asarray(critical * np.where(np.isinf(critical), 1, error))  # since 0 * inf is NaN


def _binomial_interval(rate: float, margin: float) -> tuple[float, float]:
    """Clopper and Pearson's, for the number of independent trials that would give this margin."""
    if margin < 1e-6 or not 0 < rate < 1:
        return rate - margin, rate + margin
    if math.isinf(margin):
        return 0.0, 1.0
    trials = rate * (1 - rate) * (ndtri(LEVEL / 2) / margin) ** 2
    hits, misses = rate * trials, (1 - rate) * trials
    return betaincinv(hits, misses + 1, LEVEL / 2), betaincinv(hits + 1, misses, 1 - LEVEL / 2)
