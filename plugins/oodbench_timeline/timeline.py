"""Distance to the nearest class at the same stage of a run, raised where too little is happening.

    x     = asinh([window's mean - run's start, window's mean absolute step] / resolution)
    d     = min_c (x - mean_cs)' inverse(covariance_cs) (x - mean_cs) / len(x)
    score = log(d + slack) + stillness * max(0, log(usual activity_s / activity))
            - overrun * max(0, log(windows so far / windows in the longest training run))

x has two numbers a channel, and the activity is the mean of |x|. c is a class, and s is the
window's stage: the first lasts one window's length, and each is twice as long as the one before.

The second term is for a run in which nothing happens. That lies close to the mildest runs of a
broad class, so no distance finds it. It also raises the scores of those mild runs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor

FITTED_PER_WINDOW = 6  # neighbouring windows are nearly alike, so fit on this many in each length


class Timeline(ob.Scorer):
    """Distance to the nearest class at the same stage of a run, in compressed change."""

    name = "timeline"
    needs = {"inputs", "history"}
    samples_per_batch = 512
    # A channel's resolution is its noise plus this share of its standard deviation.
    floor: float = Field(default=1e-5, gt=0)
    # The weight of a class's covariance over all stages in that of each stage, so that a known
    # event may come early or late.
    pooling: float = Field(default=1.0, ge=0)
    # The share of each variance that is added to it, so that correlations are not trusted fully.
    shrinkage: float = Field(default=0.3, ge=0.001)
    # Distances well below this count as equal. Without it, noise-free runs reach zero.
    slack: float = Field(default=0.2, gt=0)
    stillness: float = Field(default=1.0, ge=0)
    # A run that outlasts every training run has more chances of a false alarm, so it must show
    # more. Set it to 0 to stay as sensitive however long the run.
    overrun: float = Field(default=0.5, ge=0)

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        from oodbench_timeline.stages import StagedGaussian, Stages
        from oodbench_timeline.summary import Summary, activity

        shape = tuple(train.take([0]).inputs.shape[1:])
        if len(shape) != 2:
            raise ob.InputError(
                f"it takes windows of (steps, channels), but this data set's samples have shape "
                f"{shape}"
            )
        window = shape[0]
        self._longest = int(train.elapsed.max()) + 1
        self._summary = Summary(train, self.floor)
        train = train.take(train.elapsed % max(window // FITTED_PER_WINDOW, 1) == 0)
        x = torch.cat([self._summary(batch) for batch in train.batches(self.samples_per_batch)])
        self._classes = [
            StagedGaussian(x[own], train.elapsed[own], window, self.pooling, self.shrinkage)
            for own in train.labels == torch.unique(train.labels)[:, None]
        ]
        self._stages = Stages(train.elapsed, window)
        by_stage = self._stages.split(activity(x).log(), train.elapsed)
        self._usual = torch.stack([logs.mean() for logs in by_stage])

    def score(self, batch: ob.Batch) -> Tensor:
        import torch

        from oodbench_timeline.summary import activity

        x = self._summary(batch)
        distance = torch.stack([c.distances(x, batch.elapsed) for c in self._classes]).amin(dim=0)
        shortfall = self._usual[self._stages(batch.elapsed)] - activity(x).log()
        excess = ((batch.elapsed + 1) / self._longest).log()
        return (
            (distance + self.slack).log()
            + self.stillness * shortfall.clamp(min=0)
            - self.overrun * excess.clamp(min=0)
        )
