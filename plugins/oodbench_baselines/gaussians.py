"""A Gaussian for each class, all with one covariance."""

from collections.abc import Iterable

import torch
from torch import Tensor

ROWS_PER_PASS = 4096
BAND = 128  # columns


def scatter(pieces: Iterable[Tensor]) -> Tensor:
    """X'X, for the matrix X that comes in these pieces. It is symmetric, so half is computed."""
    total = None
    for piece in pieces:
        if total is None:
            total = piece.new_zeros(piece.shape[1], piece.shape[1])
        for start in range(0, len(total), BAND):
            band = slice(start, start + BAND)
            total[band, start:].addmm_(piece[:, band].T, piece[:, start:])
    assert total is not None
    return total.triu() + total.triu(1).T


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
        residuals = ((piece - self._origin).sub_(means[classes]) for piece, classes in pieces)
        covariance = scatter(residuals) / len(labels)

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
