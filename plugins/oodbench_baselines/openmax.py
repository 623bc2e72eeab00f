"""OpenMax: moves activation to an "unknown" class as a sample leaves its top classes' range.

For each class c, take the logits of the training samples that they classify correctly, their mean
m_c, and a Weibull distribution W_c fitted to the `tail` largest distances from it. For logits v:

    w_c = W_c(|v - m_c|) (top - r) / top    for the class of rank r = 0 .. top - 1, else 0
    revised v_c = v_c (1 - w_c),    v_unknown = sum_c v_c w_c
    score = log odds of "unknown" in softmax(v_unknown, revised v)

The log odds order samples as the paper's probability does, without rounding into ties. Moving a
negative logit lowers the odds of "unknown", so the largest logits must be positive.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


class OpenMax(ob.Scorer):
    """The odds of an unknown class, from Weibull tails of the distances to the class means."""

    name = "openmax"
    paper = "Bendale and Boult 2016, arXiv:1511.06233"
    needs = {"logits"}
    samples_per_batch = 4096
    tail: int = Field(default=20, ge=2)
    top: int = Field(default=10, ge=1)  # the paper's alpha, and at most the number of classes

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        from oodbench.toolkit import signs

        signs.require_positive(train.logits.amax(dim=1))
        correct = train.logits.argmax(dim=1) == train.labels
        means, tails = [], []
        for label in range(train.logits.shape[1]):
            logits = train.logits[correct & (train.labels == label)].double()
            if len(logits) < 2:
                raise ob.InputError(f"class {label} has under 2 correctly classified samples")
            means.append(logits.mean(dim=0))
            distances = (logits - means[-1]).norm(dim=1)
            tails.append(fit_weibull(distances.topk(min(self.tail, len(logits))).values))
        self._means = torch.stack(means)
        self._shapes, self._scales = self._means.new_tensor(tails).T
        signs.require_doubt_to_count(self._log_odds, train.logits)

    def score(self, batch: ob.Batch) -> Tensor:
        return self._log_odds(batch.logits)

    def _log_odds(self, logits: Tensor) -> Tensor:
        import torch

        logits = logits.double()
        top = min(self.top, logits.shape[1])
        classes = logits.topk(top).indices
        distances = torch.cdist(logits, self._means).gather(1, classes)
        outlying = -(-((distances / self._scales[classes]) ** self._shapes[classes])).expm1()
        rank_weights = torch.arange(top, 0, -1).to(logits) / top
        moved = logits * torch.zeros_like(logits).scatter(1, classes, outlying * rank_weights)
        return moved.sum(dim=1) - (logits - moved).logsumexp(dim=1)


def fit_weibull(distances: Tensor) -> tuple[float, float]:
    """The maximum-likelihood shape and scale of a Weibull distribution that starts at zero."""
    import numpy as np
    from scipy.optimize import brentq

    tiny = np.finfo(np.float64).tiny
    largest = max(distances.max().item(), tiny)
    # A tail is narrow, so its shape can be in the thousands, where a general optimiser overflows.
    # With the scale profiled out and the values at most 1, one monotone equation is left.
    logs = np.log(np.maximum(distances.cpu().numpy() / largest, tiny))

    def slope(log_shape: float) -> float:
        shape = np.exp(log_shape)
        return float(np.average(logs, weights=np.exp(shape * logs)) - 1 / shape - logs.mean())

    steepest = 30.0  # equal distances make the distribution a step
    shape = np.exp(brentq(slope, -steepest, steepest) if slope(steepest) > 0 else steepest)
    return float(shape), float(largest * np.exp(shape * logs).mean() ** (1 / shape))
