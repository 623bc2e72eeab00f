"""The entropy of the softmax.

score = -sum_c p_c log p_c
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.light import LightScorer, log_softmax

if TYPE_CHECKING:
    from torch import Tensor


def entropy(logits: Tensor) -> Tensor:
    log_p = log_softmax(logits)
    return log_p.exp().mul_(log_p).sum(dim=1).neg_()


class Entropy(LightScorer):
    """The entropy of the class probabilities."""

    name = "entropy"
    paper = "Chan, Rottmann and Gottschalk 2021, arXiv:2012.06575"
    needs = {"logits"}
    numbers_per_batch = 2**17  # it makes several copies in float64

    def score(self, batch: ob.Batch) -> Tensor:
        return entropy(batch.logits)
