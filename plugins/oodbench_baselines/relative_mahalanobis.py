"""Relative Mahalanobis distance, which discounts the directions that all classes share.

score = distance to the nearest class's Gaussian - distance to one Gaussian of all samples
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.mahalanobis import Mahalanobis

if TYPE_CHECKING:
    from torch import Tensor


class RelativeMahalanobis(Mahalanobis):
    """Mahalanobis distance to the nearest class, less that to the whole training set."""

    name = "relative-mahalanobis"
    paper = "Ren et al. 2021, arXiv:2106.09022"

    def fit(self, train: ob.TrainingSet) -> None:
        from oodbench_baselines.gaussians import Gaussians

        super().fit(train)
        self._background = Gaussians(train.features, train.labels * 0, self.ridge)

    def score(self, batch: ob.Batch) -> Tensor:
        return super().score(batch) - self._background.distances(batch.features)
