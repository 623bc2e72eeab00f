"""Generalised entropy, over the `top` most probable classes.

score = sum_c (p_c (1 - p_c))^gamma
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


class Gen(ob.Scorer):
    """Generalised entropy of the class probabilities."""

    name = "gen"
    paper = "Liu, Lochman and Zach 2023, GEN (CVPR)"
    needs = {"logits"}
    gamma: float = Field(default=0.1, gt=0)
    top: int = Field(default=100, ge=1)  # the paper's M

    def score(self, batch: ob.Batch) -> Tensor:
        log_p = batch.logits.double().log_softmax(dim=1).sort(dim=1, descending=True).values
        log_rest = (-log_p.exp()).log1p()
        log_rest[:, 0] = log_p[:, 1:].logsumexp(dim=1)  # 1 - p rounds to zero for the first
        return (self.gamma * (log_p + log_rest)[:, : self.top]).exp().sum(dim=1)
