"""Maximum softmax probability.

    score = log((1 - p) / p),  p = max softmax(logits)

This orders samples exactly as -p does, but confident samples do not round into a tie at p = 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.light import LightScorer, in_float64

if TYPE_CHECKING:
    from torch import Tensor


def log_odds_against_top(logits: Tensor) -> Tensor:
    top, position = logits.max(dim=1, keepdim=True)
    return in_float64(logits).sub_(top).scatter_(1, position, -float("inf")).logsumexp(dim=1)


class Msp(LightScorer):
    """The odds against the most probable class, as a logarithm."""

    name = "msp"
    paper = "Hendrycks and Gimpel 2017, arXiv:1610.02136"
    needs = {"logits"}

    def score(self, batch: ob.Batch) -> Tensor:
        return log_odds_against_top(batch.logits)
