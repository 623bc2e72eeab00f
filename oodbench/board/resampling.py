"""How a metric would vary over other test units: a Bayesian bootstrap of clusters of units.

Copies of one unit are one cluster. A draw gives each cluster one weight, which every method and
seed then shares, so that comparisons are paired and a unit that two seeds test counts once.
Each function returns the metric's change in each draw.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DRAWS = 1000
BUNDLES = 256  # clusters are dealt into this many, so that a draw costs the same for any data
# The shares of the positives at which FPR95's threshold is tracked: finely near 5%, where it lies.
LEVELS = np.concatenate([np.linspace(0, 0.1, 26), np.linspace(0.12, 0.6, 13), [1]])


@dataclass(frozen=True)
class Side:
    """The negatives, or the positives, of one result."""

    scores: Array
    bundles: Array

    def __getitem__(self, chosen: Array) -> "Side":
        return Side(self.scores[chosen], self.bundles[chosen])


class Resampler:
    def __init__(self, clusters: Iterable[Array]) -> None:
        """`clusters` names the cluster of each unit of each seed."""
        self._names = np.unique(np.concatenate(list(clusters)))
        self.count = min(len(self._names), BUNDLES)
        # RandomState's stream is frozen, so the pages are the same under any NumPy.
        self._weights = np.random.RandomState(0).exponential(size=(DRAWS, self.count))

    def bundles(self, clusters: Array) -> Array:
        return np.searchsorted(self._names, clusters) % self.count

    def mean(self, bundles: Array, values: Array) -> Array:
        totals = np.bincount(bundles, values - values.mean(), self.count)
        sizes = np.bincount(bundles, minlength=self.count).astype(float)
        return np.asarray(self._weights @ totals / (self._weights @ sizes))

    def auroc(self, known: Side, unknown: Side) -> Array:
        """To first order, AUROC is the sum of two means of placements (DeLong's components)."""
        above = self.mean(unknown.bundles, placements(unknown.scores, known.scores))
        return above - self.mean(known.bundles, placements(known.scores, unknown.scores))

    def fpr95(self, known: Side, unknown: Side) -> Array:
        edges = np.unique(np.quantile(unknown.scores, LEVELS, method="higher"))
        missed, passed = (self._shares_below(side, edges) for side in (unknown, known))
        # The threshold is the last edge that misses at most 5%. The first row has equal weights.
        edge = (missed <= 0.05).sum(axis=1, keepdims=True) - 1
        rates = 1 - np.take_along_axis(passed, edge, axis=1)[:, 0]
        return np.asarray(rates[1:] - rates[0])

    def _shares_below(self, side: Side, edges: Array) -> Array:
        width = len(edges) + 1
        cells = side.bundles * width + np.searchsorted(edges, side.scores, side="right")
        below = np.bincount(cells, minlength=self.count * width).reshape(-1, width).cumsum(axis=1)
        totals = np.vstack([below.sum(axis=0), self._weights @ below.astype(float)])
        return np.asarray(totals[:, :-1] / totals[:, -1:])


def placements(scores: Array, others: Array) -> Array:
    """The share of `others` that each score is above. Ties count half."""
    others, order = np.sort(others), scores.argsort()  # in order, the search is far quicker
    shares = np.empty(len(scores))
    shares[order] = sum(np.searchsorted(others, scores[order], side) for side in ("left", "right"))
    return shares / (2 * len(others))
