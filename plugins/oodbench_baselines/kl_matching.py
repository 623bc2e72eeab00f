"""KL-matching: the distance from a sample's softmax to the nearest typical one.

score = min_c KL(p || d_c),  d_c = the mean softmax of the validation samples predicted as c
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.light import LightScorer, log_softmax

if TYPE_CHECKING:
    from torch import Tensor


class KlMatching(LightScorer):
    """KL divergence from the nearest class's typical probabilities."""

    name = "kl-matching"
    paper = "Hendrycks et al. 2022, arXiv:1911.11132"
    needs = {"logits"}

    def fit(self, train: ob.TrainingSet) -> None:
        import math

        import torch

        log_p = log_softmax(train.validation.logits)
        predicted = train.validation.logits.argmax(dim=1)
        groups = (log_p[predicted == label] for label in predicted.unique())
        self._log_typical = torch.stack([g.logsumexp(dim=0) - math.log(len(g)) for g in groups])

    def score(self, batch: ob.Batch) -> Tensor:
        log_p = log_softmax(batch.logits)
        p = log_p.exp()
        return log_p.mul_(p).sum(dim=1) - (self._log_typical @ p.T).amax(dim=0)
