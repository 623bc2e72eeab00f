"""The mean distance to the decision boundaries, relative to that from the training mean.

    score = -mean over c other than y of (logit_y - logit_c) / |w_y - w_c| / |f - mean|

y is the predicted class, and w_c the last layer's weights for class c.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.heads import linear_head
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class Fdbd(LightScorer):
    """The distance to the decision boundaries, negated."""

    name = "fdbd"
    paper = "Liu and Qin 2024, arXiv:2312.11536"
    needs = {"features", "logits", "model"}

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        weight, _ = linear_head(train.model)
        # The gap on the diagonal is zero anyway.
        self._apart = torch.cdist(weight, weight).fill_diagonal_(1).to(train.features.dtype)
        self._mean = train.features.mean(dim=0)

    def score(self, batch: ob.Batch) -> Tensor:
        top, predicted = batch.logits.max(dim=1, keepdim=True)
        gaps = (batch.logits - top).div_(self._apart.index_select(0, predicted[:, 0])).sum(dim=1)
        from_mean: Tensor = (batch.features - self._mean).norm(dim=1).clamp_(min=1e-12)
        return gaps.double().div_(from_mean).div_(len(self._apart) - 1)
