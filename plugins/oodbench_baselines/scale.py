"""SCALE: the scaling of ASH-S, applied to all the features, with none zeroed.

score = -log sum exp(head(f exp(total of f / total of its largest 1 - `pruned`)))
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.energy import energy
from oodbench_baselines.heads import strongest
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class Scale(LightScorer):
    """The energy of features scaled by how spread out they are."""

    name = "scale"
    paper = "Xu et al. 2024, arXiv:2310.00227"
    needs = {"features", "model"}
    pruned: float = Field(default=0.85, ge=0, lt=1)

    def score(self, batch: ob.Batch) -> Tensor:
        _, ratio = strongest(batch.features, self.pruned)
        return energy(batch.model.head(batch.features * ratio.exp()))
