"""Squared Mahalanobis distance to the nearest class mean, with one covariance for all classes.

    score = min_c (f - mean_c)' inverse(covariance) (f - mean_c)

This is the paper's score on the last feature layer, without its input perturbation.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.light import LightScorer

if TYPE_CHECKING:
    from torch import Tensor


class Mahalanobis(LightScorer):
    """Mahalanobis distance to the nearest class mean."""

    name = "mahalanobis"
    paper = "Lee et al. 2018, arXiv:1807.03888"
    needs = {"features"}
    numbers_per_batch = 2**19  # it makes several copies in float64
    # Added to the covariance's diagonal as a share of each feature's variance, so that a singular
    # covariance can be inverted and the features' scale does not matter.
    ridge: float = Field(default=1e-9, gt=0)

    def fit(self, train: ob.TrainingSet) -> None:
        from oodbench_baselines.gaussians import Gaussians

        self._classes = Gaussians(self.features(train), train.labels, self.ridge)

    def score(self, batch: ob.Batch) -> Tensor:
        return self._classes.distances(self.features(batch))

    def features(self, batch: ob.Batch) -> Tensor:
        return batch.features
