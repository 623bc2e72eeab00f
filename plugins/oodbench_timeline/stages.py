"""Stages of a run that double in length, and a Gaussian for each stage of one class."""

import torch
from torch import Tensor

RIDGE = 1e-3  # the variance of a summary that never changed in training


class Stages:
    """The last stage is the one in which the median run ends, and it has no end.

    So each is learnt from at least half of the runs, and a run of any length has a stage.
    """

    def __init__(self, elapsed: Tensor, window: int) -> None:
        ends = elapsed[elapsed.roll(-1) == 0]
        count = (int(ends.median()) // window + 1).bit_length()
        self._starts = window * (2 ** torch.arange(count, device=elapsed.device) - 1)

    def __call__(self, elapsed: Tensor) -> Tensor:
        return torch.bucketize(elapsed, self._starts, right=True) - 1

    def split(self, values: Tensor, elapsed: Tensor) -> list[Tensor]:
        stages = self(elapsed)
        return [values[stages == stage] for stage in range(len(self._starts))]


class StagedGaussian:
    def __init__(
        self, x: Tensor, elapsed: Tensor, window: int, pooling: float, shrinkage: float
    ) -> None:
        self._stages = Stages(elapsed, window)
        self._gaussians: list[tuple[Tensor, Tensor]] = []
        overall = x.T.cov(correction=0)
        for own in self._stages.split(x, elapsed):
            covariance = own.T.cov(correction=0) + pooling * overall
            covariance += (shrinkage * covariance.diagonal() + RIDGE).diag()
            whiten = torch.linalg.inv(torch.linalg.cholesky(covariance)).T
            self._gaussians.append((own.mean(dim=0), whiten))

    def distances(self, x: Tensor, elapsed: Tensor) -> Tensor:
        """The squared Mahalanobis distance from the mean of each window's stage, per dimension."""
        stages, distances = self._stages(elapsed), x.new_empty(len(x))
        for stage in torch.unique(stages).tolist():
            mean, whiten = self._gaussians[stage]
            own = stages == stage
            distances[own] = ((x[own] - mean) @ whiten).square().mean(dim=1)
        return distances
