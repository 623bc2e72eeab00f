"""A Gaussian for each class, all with one covariance."""

import torch
from torch import Tensor

ROWS_PER_PASS = 4096


class Gaussians:
    def __init__(self, features: Tensor, labels: Tensor, ridge: float) -> None:
        pieces = list(zip(features.split(ROWS_PER_PASS), labels.split(ROWS_PER_PASS), strict=True))
        # Measured from one real sample, a constant feature's variance is exactly zero.
        self._origin = features[0].double()
        counts = labels.bincount()[:, None]
        means = self._origin.new_zeros(len(counts), len(self._origin))
        for piece, classes in pieces:
            means.index_add_(0, classes, piece - self._origin)
        means /= counts
        covariance = means.new_zeros(len(self._origin), len(self._origin))
        for piece, classes in pieces:
            residuals = piece - self._origin - means[classes]
            covariance.addmm_(residuals.T, residuals, alpha=1 / len(labels))

        shares = counts.double() / len(labels)
        between_classes = (shares * (means - (shares * means).sum(dim=0)).square()).sum(dim=0)
        variance = covariance.diagonal() + between_classes
        variance = variance.where(variance > 0, variance.mean().item() or 1.0)
        factor = torch.linalg.cholesky(covariance + (ridge * variance).diag())
        self._whiten = torch.linalg.inv(factor).T
        self._means = means @ self._whiten

    def distances(self, features: Tensor) -> Tensor:
        """The squared Mahalanobis distance to the nearest mean."""
        whitened = (features - self._origin) @ self._whiten
        nearest = torch.cdist(whitened, self._means).argmin(dim=1)
        distances: Tensor = (whitened - self._means[nearest]).square().sum(dim=1)
        return distances
