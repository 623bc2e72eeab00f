"""Directed sparsification: the energy from the last layer's most useful weights alone.

contribution of W_cd = W_cd times the mean of training feature d
score = -log sum exp(W' f + b),  W' = W without the `pruned` share that contributes least
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.energy import energy
from oodbench_baselines.heads import linear_head
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class Dice(LightScorer):
    """The energy from a sparse last layer."""

    name = "dice"
    paper = "Sun and Li 2022, arXiv:2111.09805"
    needs = {"features", "model"}
    pruned: float = Field(default=0.9, ge=0, lt=1)

    def fit(self, train: ob.TrainingSet) -> None:
        import numpy as np

        weight, self._bias = linear_head(train.model)
        contributions = weight * train.features.mean(dim=0)
        least = float(np.quantile(contributions.cpu().numpy(), self.pruned))
        self._weight = weight * (contributions > least)

    def score(self, batch: ob.Batch) -> Tensor:
        return energy(batch.features.double() @ self._weight.T + self._bias)
