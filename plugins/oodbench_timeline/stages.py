"""Stages of a run that double in length, and what the training runs did in each."""

import torch
from torch import Tensor

RIDGE = 1e-3  # the variance of a summary that never changed in training


class Stages:
    """The last stage is the one in which the median run ends, and it has no end.

    So each is learnt from at least half of the runs, and a run of any length has a stage.
    """

    def __init__(self, elapsed: Tensor, window: int) -> None:
        ends = elapsed[elapsed.roll(-1) == 0]
        self.count = (int(ends.median()) // window + 1).bit_length()
        self._starts = window * (2 ** torch.arange(self.count, device=elapsed.device) - 1)

    def __call__(self, elapsed: Tensor) -> Tensor:
        return torch.bucketize(elapsed, self._starts, right=True) - 1


class Envelope:
    """What one group of runs did at each stage: its means, and the range of every value.

    The values are the summaries and their residuals. A residual is what the other summaries do
    not explain: it shows a channel that stays in its own range but no longer moves with the rest.
    """

    def __init__(self, x: Tensor, elapsed: Tensor, window: int, shrinkage: float) -> None:
        covariance = x.T.cov(correction=0)
        covariance += (shrinkage * covariance.diagonal() + RIDGE).diag()
        precision = torch.linalg.inv(covariance)
        self._precisions = precision.diagonal()
        self._to_residuals = precision / self._precisions

        self._stages = Stages(elapsed, window)
        stages, values = self._stages(elapsed), self._with_residuals(x)
        spans = [values[stages == stage] for stage in range(self._stages.count)]
        self._means = torch.stack([span.mean(dim=0) for span in spans])
        low = torch.stack([span.amin(dim=0) for span in spans])
        high = torch.stack([span.amax(dim=0) for span in spans])
        # Each range takes in the stage before, so that a known event may come late.
        low[1:], high[1:] = low[1:].minimum(low[:-1]), high[1:].maximum(high[:-1])
        self._middle, self._reach = (high + low) / 2, (high - low) / 2
        # New runs overstep a wide range by more than they do a narrow one.
        self._unit = 1 + high - low

    def distances(self, x: Tensor, elapsed: Tensor) -> Tensor:
        """Two columns: the worst value's excess over its range, and the Mahalanobis distance."""
        stages, values = self._stages(elapsed), self._with_residuals(x)
        centred, residuals = (values - self._means[stages]).chunk(2, dim=1)
        dense = (centred * residuals) @ self._precisions / x.shape[1]
        outside = values.sub_(self._middle[stages]).abs_().sub_(self._reach[stages])
        return torch.stack([outside.div_(self._unit[stages]).amax(dim=1), dense], dim=1)

    def _with_residuals(self, x: Tensor) -> Tensor:
        return torch.cat([x, x @ self._to_residuals], dim=1)


class Stillness:
    """How rare it is for a training run to be as still as a window, at the same stage.

    A rank spreads the quiet known runs out instead of lifting them all.
    """

    def __init__(self, activity: Tensor, elapsed: Tensor, window: int) -> None:
        self._stages = Stages(elapsed, window)
        runs = (elapsed == 0).cumsum(dim=0) - 1
        # Each run's least activity in each stage, or infinity if the run ended before it.
        self._least = activity.new_full((self._stages.count, int(runs.max()) + 1), torch.inf)
        cells = self._stages(elapsed) * self._least.shape[1] + runs
        self._least.view(-1).scatter_reduce_(0, cells, activity, "amin")
        self._runs = self._least.isfinite().sum(dim=1)

    def surprise(self, activity: Tensor, elapsed: Tensor) -> Tensor:
        stages = self._stages(elapsed)
        least, runs = self._least[stages], self._runs[stages]
        as_still = (least <= activity[:, None]).sum(dim=1)
        # Ranks end at the stillest run. Going beyond it says more, the more runs there were.
        beyond = (1 - activity / least.amin(dim=1)).nan_to_num().clamp(min=0)
        return ((1 + runs) / (1 + as_still)).log() + 2 * runs.sqrt() * beyond
