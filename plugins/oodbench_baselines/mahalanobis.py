"""Squared Mahalanobis distance to the nearest class mean, with one covariance for all classes.

    score = min_c (f - mean_c)' inverse(covariance) (f - mean_c)

This is the paper's score on the last feature layer, without its input perturbation.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


class Mahalanobis(ob.Scorer):
    """Mahalanobis distance to the nearest class mean."""

    name = "mahalanobis"
    paper = "Lee et al. 2018, arXiv:1807.03888"
    needs = {"features"}
    samples_per_batch = 4096
    # Added to the covariance's diagonal as a share of each feature's variance, so that a singular
    # covariance can be inverted and the features' scale does not matter.
    ridge: float = Field(default=1e-9, gt=0)

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        labels, size = train.labels, self.samples_per_batch
        pieces = list(zip(train.features.split(size), labels.split(size), strict=True))
        # Measured from one real sample, a constant feature's variance is exactly zero.
        self._origin = train.features[0].double()
        counts = labels.bincount()[:, None]
        means = self._origin.new_zeros(len(counts), len(self._origin))
        for features, classes in pieces:
            means.index_add_(0, classes, features - self._origin)
        means /= counts
        covariance = means.new_zeros(len(self._origin), len(self._origin))
        for features, classes in pieces:
            residuals = features - self._origin - means[classes]
            covariance.addmm_(residuals.T, residuals, alpha=1 / len(labels))

        shares = counts.double() / len(labels)
        between_classes = (shares * (means - (shares * means).sum(dim=0)).square()).sum(dim=0)
        variance = covariance.diagonal() + between_classes
        variance = variance.where(variance > 0, variance.mean().item() or 1.0)
        factor = torch.linalg.cholesky(covariance + (self.ridge * variance).diag())
        self._whiten = torch.linalg.inv(factor).T
        self._means = means @ self._whiten

    def score(self, batch: ob.Batch) -> Tensor:
        import torch

        whitened = (batch.features - self._origin) @ self._whiten
        nearest = torch.cdist(whitened, self._means).argmin(dim=1)
        distances: Tensor = (whitened - self._means[nearest]).square().sum(dim=1)
        return distances
