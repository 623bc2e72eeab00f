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
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class Vim(LightScorer):
    """The residual from the principal subspace, against the energy."""

    name = "vim"
    paper = "Wang et al. 2022, arXiv:2203.10807"
    needs = {"features", "logits", "model"}
    dim: int | None = Field(default=None, ge=1)  # by default, half of the directions that vary

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        from oodbench_baselines.gaussians import ROWS_PER_PASS, scatter

        weight, bias = linear_head(train.model)
        origin = -weight.pinverse() @ bias
        pieces = (p.to(origin, copy=True).sub_(origin) for p in train.features.split(ROWS_PER_PASS))
        spreads, directions = torch.linalg.eigh(scatter(pieces))
        # Features of 32 bits leave rounding noise in every direction.
        rank = int((spreads > 1e-12 * spreads[-1]).sum())
        dim = self.dim or max(rank // 2, 1)
        if dim >= rank:
            raise ob.InputError(f"dim is {dim}, but the features span only {rank} directions")
        # About their mean, 32 bits lose no more of the residual than the features' own rounding.
        self._mean = train.features.mean(dim=0)
        outside = directions[:, :-dim].T
        self._outside = outside.to(self._mean).contiguous()
        self._offset = (outside @ (self._mean - origin)).to(self._mean)
        rows = self.numbers_per_batch // len(origin) + 1
        residuals = torch.cat([self._residual(piece) for piece in train.features.split(rows)])
        self._weight = train.logits.amax(dim=1).mean() / residuals.mean()
        if self._weight <= 0:
            raise ob.InputError("the largest logit is negative on average, which would invert ViM")

    def score(self, batch: ob.Batch) -> Tensor:
        return self._weight * self._residual(batch.features) + energy(batch.logits)

    def _residual(self, features: Tensor) -> Tensor:
        from oodbench.toolkit.products import linear

        lengths: Tensor = linear(features - self._mean, self._outside, self._offset).norm(dim=1)
        return lengths.double()
