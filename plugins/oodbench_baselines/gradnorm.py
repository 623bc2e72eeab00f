"""GradNorm: the size of the gradient that would flatten the softmax, at the last layer's weights.

    score = -|f|_1 |softmax(logits / T) - 1 / classes|_1 / T

For a linear head this equals the gradient's L1 norm, with no backward pass.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class GradNorm(LightScorer):
    """The gradient norm of the divergence from uniform probabilities, negated."""

    name = "gradnorm"
    paper = "Huang, Geng and Li 2021, arXiv:2110.00218"
    needs = {"features", "logits"}
    temperature: float = Field(default=1.0, gt=0)

    def score(self, batch: ob.Batch) -> Tensor:
        p = (batch.logits.double() / self.temperature).softmax(dim=1)
        from_uniform = (p - 1 / p.shape[1]).abs().sum(dim=1)
        return -batch.features.abs().sum(dim=1) * from_uniform / self.temperature
