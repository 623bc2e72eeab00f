"""A window in a few numbers a channel: its change since the run's start, roughness and level."""

import math

import torch
from torch import Tensor

import oodbench as ob

PROBES = 2048  # about this many windows measure each channel's noise and spread
STEP_PER_NOISE = 2 / math.sqrt(math.pi)  # the mean absolute step of unit Gaussian noise


class Summary:
    def __init__(self, train: ob.TrainingSet, floor: float) -> None:
        probes = train.take(torch.arange(0, len(train), math.ceil(len(train) / PROBES))).inputs
        noise = _roughness(probes).median(dim=0).values / STEP_PER_NOISE
        # Measured from one real row, a constant channel's spread is exactly zero.
        spread = (probes - probes[0, 0]).std(dim=(0, 1), correction=0)
        self._resolution = noise + floor * spread.where(spread > 0, 1.0)

        # A run's first row is one noisy reading. Trust it only as far as the runs' first rows
        # differ by more than noise, and otherwise measure from the usual start.
        origins = train.take(train.elapsed == 0).origins
        self._start = origins.median(dim=0).values
        noise_share = (noise / origins.std(dim=0, correction=0)).square().nan_to_num()
        self._trust = (1 - noise_share).clamp(min=0)
        # Where all runs start alike, the level would only repeat the change.
        self._levelled = (origins.std(dim=0, correction=0) > 2 * self._resolution).nonzero()[:, 0]

    def __call__(self, batch: ob.Batch) -> Tensor:
        mean = batch.inputs.mean(dim=1)
        views = (mean - self._start.lerp(batch.origins, self._trust), _roughness(batch.inputs))
        levels = ((mean - self._start) / self._resolution).index_select(1, self._levelled)
        summaries = torch.cat([*(view / self._resolution for view in views), levels], dim=1)
        # Linear within the noise and logarithmic beyond, so mild and severe runs look alike.
        return summaries.nan_to_num().asinh()

    def activity(self, summaries: Tensor) -> Tensor:
        """How much is happening, whatever the level."""
        return summaries[:, : 2 * len(self._start)].abs().mean(dim=1)


def _roughness(windows: Tensor) -> Tensor:
    return windows.diff(dim=1).abs_().sum(dim=1) / max(windows.shape[1] - 1, 1)
