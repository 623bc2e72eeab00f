"""MSP at the temperature T that gives the validation labels the highest likelihood.

    score = log((1 - p) / p),  p = max softmax(logits / T)

T stays between 0.01 and 100: with no validation errors, the best T would be zero.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.msp import log_odds_against_top

if TYPE_CHECKING:
    from torch import Tensor


class TemperatureScaling(ob.Scorer):
    """MSP at a temperature fitted on the validation samples."""

    name = "temperature-scaling"
    paper = "Guo et al. 2017, arXiv:1706.04599"
    needs = {"logits"}

    def fit(self, train: ob.TrainingSet) -> None:
        from scipy.optimize import minimize_scalar
        from torch.nn.functional import cross_entropy

        logits, labels = train.validation.logits.double(), train.validation.labels
        best = minimize_scalar(
            lambda power: cross_entropy(logits / 10**power, labels).item(), bounds=(-2, 2)
        )
        self._temperature = 10 ** float(best.x)
        train.record("temperature", self._temperature)

    def score(self, batch: ob.Batch) -> Tensor:
        return log_odds_against_top(batch.logits.double() / self._temperature)
