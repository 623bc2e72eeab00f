"""Small statistics that the harness and the plugins share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def wilson_interval(events: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """The two-sided Wilson score interval for a proportion."""
    from scipy.stats import binomtest

    low, high = binomtest(events, trials).proportion_ci(confidence, method="wilson")
    return float(low), float(high)


def conformal_p_values(calibration: NDArray[Any], scores: NDArray[Any]) -> NDArray[np.float64]:
    """The share of the calibration scores, and of the score itself, that are at least as high."""
    at_least_as_high = len(calibration) - np.searchsorted(np.sort(calibration), scores)
    return np.asarray((at_least_as_high + 1) / (len(calibration) + 1))


def macro_f1(labels: NDArray[Any], predictions: NDArray[Any]) -> float:
    """The mean F1 of the classes that occur as a label or as a prediction."""
    from sklearn.metrics import f1_score

    return float(f1_score(labels, predictions, average="macro", zero_division=0))


def majority_vote(predictions: NDArray[Any], counts: NDArray[Any]) -> NDArray[np.int64]:
    """Each unit's most frequent prediction, where unit i made the next `counts[i]` of them.

    A tie goes to the lowest class number.
    """
    classes = int(predictions.max()) + 1
    ballots = np.repeat(np.arange(len(counts)), counts) * classes + predictions
    options, votes = np.unique(ballots, return_counts=True)
    ranked = options[np.lexsort((-votes, options // classes))]
    winners = np.unique(ranked // classes, return_index=True)[1]
    return np.asarray(ranked[winners] % classes, dtype=np.int64)
