"""The entropy of the softmax.

score = -sum_c p_c log p_c
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


def entropy(logits: Tensor) -> Tensor:
    log_p = logits.double().log_softmax(dim=1)
    return -(log_p.exp() * log_p).sum(dim=1)


class Entropy(ob.Scorer):
    """The entropy of the class probabilities."""

    name = "entropy"
    paper = "Chan, Rottmann and Gottschalk 2021, arXiv:2012.06575"
    needs = {"logits"}

    def score(self, batch: ob.Batch) -> Tensor:
        return entropy(batch.logits)
