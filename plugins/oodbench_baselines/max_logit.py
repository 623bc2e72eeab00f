"""The largest logit.

score = -max_c logit_c
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


class MaxLogit(ob.Scorer):
    """The largest logit, negated."""

    name = "max-logit"
    paper = "Hendrycks et al. 2022, arXiv:1911.11132"
    needs = {"logits"}

    def score(self, batch: ob.Batch) -> Tensor:
        return -batch.logits.amax(dim=1)
