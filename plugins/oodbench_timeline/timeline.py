"""How far a window is from what known runs did at the same stage, or how rarely they were so still.

    x        = asinh([window's mean - run's start, window's mean absolute step] / resolution)
    v        = [x, the residual of each x given the others]
    sparse   = min_g max_j max(low_gsj - v_j, v_j - high_gsj) / (1 + high_gsj - low_gsj)
    dense    = min_g (x - mean_gs)' inverse(covariance_g) (x - mean_gs) / len(x)
    surprise = log((1 + n) / (1 + runs as still)) + 2 sqrt(n) max(0, 1 - activity / least activity)
    score    = max(scaled sparse, scaled dense, stillness * surprise)
               / max(1, windows so far / windows in the longest training run)^overrun

The activity is the mean of those |x|. For channels in which runs start at different levels, x also
holds the window's level. g is a group of similar training runs of one class. s is the window's
stage, which n training runs reach: the first lasts one window's length, and each is twice as long
as the one before. Both distances are scaled so that half of the held-out training runs exceed 0,
and 3% exceed 1.

The sparse distance finds a fault in one channel. The dense one is steadier when runs are few. The
surprise is for a run in which nothing happens: that lies at the edge of the mildest known runs,
so no distance finds it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


class Timeline(ob.Scorer):
    """Distance from similar known runs at the same stage of a run, in compressed change."""

    name = "timeline"
    needs = {"inputs", "history"}
    samples_per_batch = 512
    thread_policy = "all"  # its covariances are long sums in float32
    # A channel's resolution is its noise plus this share of its standard deviation.
    floor: float = Field(default=1e-3, gt=0)
    # How many times each class is cut in two, where it has enough runs.
    splits: int = Field(default=1, ge=0)
    # The share of each variance that is added to it, so that correlations are not trusted fully.
    shrinkage: float = Field(default=0.1, ge=0.001)
    # The weight of the surprise. At 0, only the distances count.
    stillness: float = Field(default=0.25, ge=0)
    # A run that outlasts every training run has more chances of a false alarm, so it must show
    # more. A monitor starts each stretch of a long stream as a new run, so it stays as sensitive.
    overrun: float = Field(default=0.5, ge=0)

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        from oodbench_timeline.groups import Groups
        from oodbench_timeline.stages import Stillness
        from oodbench_timeline.summary import Summary

        shape = tuple(train.take([0]).inputs.shape[1:])
        if len(shape) != 2:
            raise ob.InputError(
                f"it takes windows of (steps, channels), but this data set's samples have shape "
                f"{shape}"
            )
        window, elapsed = shape[0], train.elapsed
        self._longest = int(elapsed.max()) + 1
        self._summary = Summary(train, self.floor)
        x = torch.cat([self._summary(batch) for batch in train.batches(self.samples_per_batch)])
        self._groups = Groups(x, elapsed, train.labels, window, self.splits, self.shrinkage)
        self._stillness = Stillness(self._summary.activity(x), elapsed, window)

    def score(self, batch: ob.Batch) -> Tensor:
        x, elapsed = self._summary(batch), batch.elapsed
        distance = self._groups.distances(x, elapsed).amax(dim=1)
        surprise = self._stillness.surprise(self._summary.activity(x), elapsed)
        discount = ((elapsed + 1) / self._longest).clamp(min=1).pow(self.overrun)
        return distance.maximum(self.stillness * surprise) / discount
