"""Virtual-logit matching: how far the features leave their principal subspace, as one more logit.

r = the part of f - o outside the `dim` principal directions,  o = -pinv(W) b
score = a |r| - log sum exp(logits),  a = mean largest logit / mean |r|, on training samples
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.energy import energy
from oodbench_baselines.heads import linear_head

if TYPE_CHECKING:
    from torch import Tensor


class Vim(ob.Scorer):
    """The residual from the principal subspace, against the energy."""

    name = "vim"
    paper = "Wang et al. 2022, arXiv:2203.10807"
    needs = {"features", "logits", "model"}
    dim: int | None = Field(default=None, ge=1)  # by default, half of the directions that vary

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        weight, bias = linear_head(train.model)
        self._origin = -weight.pinverse() @ bias
        pieces = (batch.features - self._origin for batch in train.batches(4096))
        spreads, directions = torch.linalg.eigh(sum(piece.T @ piece for piece in pieces))
        # Features of 32 bits leave rounding noise in every direction.
        rank = int((spreads > 1e-12 * spreads[-1]).sum())
        dim = self.dim or max(rank // 2, 1)
        if dim >= rank:
            raise ob.InputError(f"dim is {dim}, but the features span only {rank} directions")
        self._outside = directions[:, :-dim]
        residuals = torch.cat([self._residual(batch) for batch in train.batches(4096)])
        self._weight = train.logits.amax(dim=1).mean() / residuals.mean()
        if self._weight <= 0:
            raise ob.InputError("the largest logit is negative on average, which would invert ViM")

    def score(self, batch: ob.Batch) -> Tensor:
        return self._weight * self._residual(batch) + energy(batch.logits)

    def _residual(self, batch: ob.Batch) -> Tensor:
        lengths: Tensor = ((batch.features - self._origin) @ self._outside).norm(dim=1)
        return lengths
