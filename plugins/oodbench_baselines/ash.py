"""Activation shaping: the energy, after zeroing the `pruned` share of each sample's features.

p: those left stay as they are
b: those left share the original total equally
s: those left are multiplied by exp(total before / total after)
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

import oodbench as ob
from oodbench_baselines.energy import energy
from oodbench_baselines.heads import strongest
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class Ash(LightScorer):
    """The energy of each sample's strongest features."""

    name = "ash"
    paper = "Djurisic et al. 2023, Extremely Simple Activation Shaping (ICLR)"
    needs = {"features", "model"}
    variant: Literal["p", "b", "s"] = "s"
    pruned: float = Field(default=0.9, ge=0, lt=1)

    def score(self, batch: ob.Batch) -> Tensor:
        mask, ratio = strongest(batch.features, self.pruned)
        shaped = batch.features * mask
        if self.variant == "b":
            shaped = mask * batch.features.sum(1, keepdim=True) / mask.sum(1, keepdim=True)
        elif self.variant == "s":
            shaped = shaped * ratio.exp()
        return energy(batch.model.head(shaped))
