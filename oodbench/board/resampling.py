"""How a metric would vary over other units: a jackknife that leaves out one cluster at a time.

Each measure returns the metric and every bundle's influence on it. The squares of the influences
add up to the metric's variance. All rows and seeds share the bundles, so influences can be
subtracted to pair two rows, and averaged so that a unit which two seeds test counts once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Array = NDArray[Any]
Measured = tuple[float, Array]
BUNDLES = 256  # clusters are dealt into this many, so that a comparison costs the same for any data


@dataclass(frozen=True)
class Side:
    """The negatives, the positives or the calibration units of one result."""

    scores: Array
    bundles: Array
    dominant: Array  # whether each is in a cluster that dwarfs the others

    def __getitem__(self, chosen: Array) -> "Side":
        return Side(self.scores[chosen], self.bundles[chosen], self.dominant[chosen])

    def holding(self, values: Array) -> Self:
        return replace(self, scores=values)

    def with_dominant(self, times: int) -> "Side":
        return self[np.repeat(np.arange(len(self.scores)), np.where(self.dominant, times, 1))]

    def shares(self) -> Array:
        """The share of the units that each bundle holds."""
        return np.bincount(self.bundles, minlength=BUNDLES) / len(self.bundles)


@dataclass(frozen=True)
class Jackknife:
    """One metric on one seed.

    A single cluster says nothing of how such clusters vary. So a dominant one is kept out of the
    variance, and the metric is also measured as if it were absent, and as if it had come twice.
    """

    values: Array  # as tested, without any dominant cluster, and with it twice
    influence: Array
    shares: Array  # of each side, in each bundle

    @classmethod
    def of(cls, measure: Callable[..., Measured], *sides: Side) -> "Jackknife":
        tested = absent = twice = measure(*sides)
        if any(side.dominant.any() for side in sides):
            twice = measure(*(side.with_dominant(2) for side in sides))
            sides = tuple(side.with_dominant(0) for side in sides)
            absent = measure(*sides)
        values = np.array([tested[0], absent[0], twice[0]])
        return cls(values, absent[1], np.array([side.shares() for side in sides]))


def mean(side: Side) -> Measured:
    value, shares = float(side.scores.mean()), side.shares()
    if (count := np.count_nonzero(shares)) == 1:
        return value, np.zeros(BUNDLES)
    excess = np.bincount(side.bundles, side.scores - value, BUNDLES) / len(side.scores)
    return value, excess / (1 - shares) * math.sqrt((count - 1) / count)


def auroc(known: Side, unknown: Side) -> Measured:
    """To first order, AUROC is the sum of two means of placements (DeLong's components)."""
    value, above = mean(unknown.holding(placements(unknown.scores, known.scores)))
    return value, above - mean(known.holding(placements(known.scores, unknown.scores)))[1]


def fpr95(known: Side, unknown: Side) -> Measured:
    threshold = np.sort(unknown.scores)[-math.ceil(0.95 * len(unknown.scores))]
    value, influence = mean(known.holding(known.scores >= threshold))
    passing = unknown.holding(unknown.scores > threshold)
    return value, influence - _through_threshold(value, known, unknown, passing)


def rejected(tested: Side, calibration: Side) -> Measured:
    """The share of the tested units that are rejected. Scores are measured from the threshold."""
    value, influence = mean(tested.holding(tested.scores > 0))
    passing = calibration.holding(calibration.scores >= 0)
    return value, influence - _through_threshold(value, tested, calibration, passing)


def _through_threshold(rate: float, tested: Side, setting: Side, passing: Side) -> Array:
    """The influence on a rate of the units that set its threshold.

    It is their influence on the share of them that pass, times the slope of the rate in that share.
    """
    share, influence = mean(passing)
    if (reach := 2 * math.sqrt(np.square(influence).sum())) < 1e-9:
        return influence
    low, high = max(share - reach, 0), min(share + reach, 1)
    bottom, top = np.quantile(setting.scores, [1 - high, 1 - low], method="nearest")
    secant = np.mean((tested.scores > bottom) & (tested.scores <= top)) / (high - low)
    # In a tail, few units lie between the two ends. The slope for normal scores is then a floor.
    normal = math.exp((ndtri(share) ** 2 - ndtri(rate) ** 2) / 2)
    return np.asarray(max(secant, normal) * influence)


def placements(scores: Array, others: Array) -> Array:
    """The share of `others` that each score is above. Ties count half."""
    others, order = np.sort(others), scores.argsort()  # in order, the search is far quicker
    shares = np.empty(len(scores))
    shares[order] = sum(np.searchsorted(others, scores[order], side) for side in ("left", "right"))
    return shares / (2 * len(others))
