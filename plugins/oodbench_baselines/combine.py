"""Fuses any scorers, after putting each on the scale of its ranks among validation samples.

    surprise_i = -log(the share of validation samples that scorer i puts at least as high)
    score = the mean of the weighted surprises (Fisher's rule), or the largest (Tippett's)

Ranks alone would tie every sample beyond the validation range. So the surprise is interpolated
between ranks, and goes on rising beyond the last, as it would in an exponential tail.
"""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

import oodbench as ob

Scores = NDArray[np.float64]


class Combine(ob.Scorer):
    """Several scorers as one, through their ranks on validation samples."""

    name = "combine"
    paper = "Fisher 1925, Statistical Methods for Research Workers"
    needs = set()
    samples_per_batch = 2**19  # each scorer gets batches of its own size
    check_with = {"scorers": ["knn", "energy"]}
    scorers: ob.Scorers = Field(min_length=1)
    rule: Literal["mean", "max"] = "mean"
    ranks: bool = True  # false to fuse the scores as they are
    weights: list[PositiveFloat] | None = None

    def preflight(self) -> None:
        if self.weights is not None and len(self.weights) != len(self.scorers):
            raise ob.InputError(f"weights: should list {len(self.scorers)} numbers, one a scorer")

    def fit(self, train: ob.TrainingSet) -> None:
        from oodbench.toolkit.scores import fit_apart, scores_of

        self._ranks = []
        for scorer in self.scorers:
            fit_apart(scorer, train)
            if self.ranks:
                self._ranks.append(Ranks(scores_of(scorer, train.validation)))

    def score(self, batch: ob.Batch) -> Scores:
        from oodbench.toolkit.scores import scores_of

        surprises = np.column_stack([scores_of(scorer, batch) for scorer in self.scorers])
        for column, ranks in enumerate(self._ranks):
            surprises[:, column] = ranks.surprise(surprises[:, column])
        surprises *= self.weights or 1.0
        return np.asarray(surprises.mean(axis=1) if self.rule == "mean" else surprises.max(axis=1))


class Ranks:
    def __init__(self, validation: Scores) -> None:
        self._values, counts = np.unique(validation, return_counts=True)
        self._surprises = -np.log(counts[::-1].cumsum()[::-1] / (len(validation) + 1))
        # An exponential tail's scale is its mean excess. The top tenth of the values gives it.
        tail = self._values[-max(len(self._values) // 10, 2) :]
        self._scale = float(np.mean(tail[1:] - tail[0])) if len(tail) > 1 else 1.0

    def surprise(self, scores: Scores) -> Scores:
        beyond = np.maximum(scores - self._values[-1], 0) / self._scale
        return np.asarray(np.interp(scores, self._values, self._surprises) + beyond)
