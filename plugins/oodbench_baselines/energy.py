"""The free energy of the logits.

score = -T log sum exp(logits / T)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.light import LightScorer, in_float64

if TYPE_CHECKING:
    from torch import Tensor


def energy(logits: Tensor) -> Tensor:
    """As logsumexp, without its copies."""
    own = in_float64(logits)
    top = own.amax(dim=1)
    return own.sub_(top[:, None]).exp_().sum(dim=1).log_().add_(top).neg_()


class Energy(LightScorer):
    """Negative log-sum-exp of the logits."""

    name = "energy"
    paper = "Liu et al. 2020, arXiv:2010.03759"
    needs = {"logits"}
    temperature: float = Field(default=1.0, gt=0)

    def score(self, batch: ob.Batch) -> Tensor:
        if self.temperature == 1:
            return energy(batch.logits)
        return self.temperature * energy(batch.logits.double() / self.temperature)
