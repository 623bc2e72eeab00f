"""Simplified Hopfield energy.

score = -f . m_c,  m_c = the mean correctly classified training features of the predicted class
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.heads import correct_by_class
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class She(LightScorer):
    """The inner product with the predicted class's mean, negated."""

    name = "she"
    paper = "Zhang et al. 2023, Out-of-Distribution Detection with Modern Hopfield Energy (ICLR)"
    needs = {"features", "logits"}

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        self._means = torch.stack([own.mean(dim=0) for own in correct_by_class(train)]).double()

    def score(self, batch: ob.Batch) -> Tensor:
        return -(batch.features * self._means[batch.logits.argmax(dim=1)]).sum(dim=1)
