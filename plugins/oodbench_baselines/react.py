"""Rectified activations: the energy, after capping the features.

score = -log sum exp(head(min(f, c))),  c = a quantile of all the training features' values
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.energy import energy
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class ReAct(LightScorer):
    """The energy of capped features."""

    name = "react"
    paper = "Sun, Guo and Li 2021, arXiv:2111.12797"
    needs = {"features", "model"}
    quantile: float = Field(default=0.9, gt=0, le=1)

    def fit(self, train: ob.TrainingSet) -> None:
        import numpy as np

        # torch.quantile refuses more than 16 million values.
        self._cap = float(np.quantile(train.features.cpu().numpy(), self.quantile))

    def score(self, batch: ob.Batch) -> Tensor:
        return energy(batch.model.head(batch.features.clamp(max=self._cap)))
