"""Checks, on the real data, that a sample's score does not depend on the rest of its batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodbench.batch import Batch
from oodbench.components import Scorer
from oodbench.errors import InputError
from oodbench.isolation import isolated
from oodbench.toolkit.scores import scores_of

Scores = NDArray[np.float64]
PROBES = 12


def require_independence(
    scorer: Scorer, samples: Batch, scores: Scores, swept: Sequence[Any]
) -> None:
    """Score a few middling samples again, between the lowest and then between the highest.

    They keep their places and their random draws, so only their neighbours change.
    """
    by_score = np.argsort(scores.reshape(len(scores), -1)[:, 0], kind="stable")
    low, probes, high = (
        by_score[(np.linspace(start, stop, PROBES) * (len(scores) - 1)).astype(int)]
        for start, stop in ((0, 0.1), (0.3, 0.7), (0.9, 1))
    )
    spread = np.ptp(np.quantile(scores, [0.25, 0.75], axis=0), axis=0)

    def between(neighbours: NDArray[np.int64], order: int = 1) -> Scores:
        batch = samples.take(np.column_stack([neighbours, probes]).ravel()[::order])
        with isolated("independence", order):
            return scores_of(scorer, batch, swept)[::order][1::2]

    def require_same(one: Scores, other: Scores, own_noise: Scores) -> None:
        # A shift that all the probes share is no noise, but state that earlier batches left.
        allowed = 0.02 * spread + 1e-5 * np.abs(one) + 2 * np.ptp(own_noise, axis=0)
        excess = np.abs(one - other) - allowed
        # Rounding can tip a few scores that have steps in them, but not a third of them.
        if np.mean(excess > 0) > 1 / 3:
            raise InputError(
                "a sample's score changes with the rest of its batch (one went from "
                f"{one.flat[excess.argmax()]:.4g} to {other.flat[excess.argmax()]:.4g}), so its "
                "figures would be wrong. Take any mean, spread, minimum or rank in fit(), reduce "
                "over dim=1 only, and keep any batch normalisation in evaluation mode"
            )

    # A scorer with a generator of its own differs from itself even so.
    among_low = between(low)
    require_same(among_low, between(high), own_noise=among_low - between(low))
    # The batch's size must not matter either. Here the places and the draws do differ.
    require_same(scores[probes], among_low, own_noise=among_low - between(low, order=-1))
