"""The free energy of the logits.

score = -T log sum exp(logits / T)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


def energy(logits: Tensor) -> Tensor:
    return -logits.double().logsumexp(dim=1)


class Energy(ob.Scorer):
    """Negative log-sum-exp of the logits."""

    name = "energy"
    paper = "Liu et al. 2020, arXiv:2010.03759"
    needs = {"logits"}
    temperature: float = Field(default=1.0, gt=0)

    def score(self, batch: ob.Batch) -> Tensor:
        return self.temperature * energy(batch.logits.double() / self.temperature)
