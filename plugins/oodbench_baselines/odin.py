"""ODIN: MSP at a high temperature, after a small step that makes the model more confident.

    x' = x + epsilon sign(d/dx log max softmax(f(x) / T))
    score = MSP of f(x') / T

epsilon is in the units of the model's input. Where the data set standardises its channels, that is
training standard deviations. Images run from 0 to 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.msp import log_odds_against_top

if TYPE_CHECKING:
    from torch import Tensor


class Odin(ob.Scorer):
    """MSP with temperature scaling and an input perturbation."""

    name = "odin"
    paper = "Liang, Li and Srikant 2018, arXiv:1706.02690"
    needs = {"inputs", "model"}
    samples_per_batch = 256
    temperature: float = Field(default=1000.0, gt=0)
    epsilon: float = Field(default=0.0014, ge=0)

    def score(self, batch: ob.Batch) -> Tensor:
        import torch

        inputs = batch.inputs.requires_grad_()
        # The log odds fall exactly where log p rises, and their gradient never underflows.
        (gradient,) = torch.autograd.grad(self._doubt(batch.model(inputs)).sum(), inputs)
        nudged = inputs.detach().sub(gradient.sign_(), alpha=self.epsilon)
        return self._doubt(batch.model(nudged))

    def _doubt(self, logits: Tensor) -> Tensor:
        return log_odds_against_top(logits.double() / self.temperature)
