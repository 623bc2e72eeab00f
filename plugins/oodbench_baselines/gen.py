"""Generalised entropy, over the `top` most probable classes.

score = sum_c (p_c (1 - p_c))^gamma
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.light import LightScorer, log_softmax

if TYPE_CHECKING:
    from torch import Tensor


class Gen(LightScorer):
    """Generalised entropy of the class probabilities."""

    name = "gen"
    paper = "Liu, Lochman and Zach 2023, GEN (CVPR)"
    needs = {"logits"}
    numbers_per_batch = 2**17  # it makes several copies in float64
    gamma: float = Field(default=0.1, gt=0)
    top: int = Field(default=100, ge=1)  # the paper's M

    def score(self, batch: ob.Batch) -> Tensor:
        log_p = log_softmax(batch.logits)
        log_rest = log_p.exp().neg_().log1p_()
        # For the most probable class, 1 - p rounds to zero.
        first = batch.logits.max(dim=1, keepdim=True).indices
        rest = log_p.clone().scatter_(1, first, -float("inf")).logsumexp(dim=1, keepdim=True)
        logs = log_rest.scatter_(1, first, rest).add_(log_p)
        if self.top < logs.shape[1]:
            logs = logs.gather(1, batch.logits.topk(self.top, sorted=False).indices)
        return logs.mul_(self.gamma).exp_().sum(dim=1)
