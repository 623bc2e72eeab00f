"""The largest logit.

score = -max_c logit_c
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class MaxLogit(LightScorer):
    """The largest logit, negated."""

    name = "max-logit"
    paper = "Hendrycks et al. 2022, arXiv:1911.11132"
    needs = {"logits"}

    def score(self, batch: ob.Batch) -> Tensor:
        return batch.logits.amax(dim=1).neg_()
