"""A window as two numbers a channel: how far it is from its run's start, and how rough it is."""

import math

import torch
from torch import Tensor

import oodbench as ob

PROBES = 2048  # about this many windows measure each channel's noise and spread
STEP_PER_NOISE = 2 / math.sqrt(math.pi)  # the mean absolute step of unit Gaussian noise
LEAST_ACTIVITY = 0.01  # keeps the logarithm finite for a run that is perfectly still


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

    def __call__(self, batch: ob.Batch) -> Tensor:
        change = batch.inputs.mean(dim=1) - self._start.lerp(batch.origins, self._trust)
        views = torch.stack([change, _roughness(batch.inputs)], dim=1) / self._resolution
        # Linear within the noise and logarithmic beyond, so mild and severe runs look alike.
        return views.nan_to_num().asinh().flatten(1)


def activity(summaries: Tensor) -> Tensor:
    return summaries.abs().mean(dim=1) + LEAST_ACTIVITY


def _roughness(windows: Tensor) -> Tensor:
    return windows.diff(dim=1).abs_().sum(dim=1) / max(windows.shape[1] - 1, 1)
