"""MSP at the temperature T that gives the validation labels the highest likelihood.

    score = log((1 - p) / p),  p = max softmax(logits / T)

T stays between 0.01 and 100: with no validation errors, the best T would be zero.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.light import LightScorer, in_float64
from oodbench_baselines.msp import log_odds_against_top

if TYPE_CHECKING:
    from torch import Tensor


class TemperatureScaling(LightScorer):
    """MSP at a temperature fitted on the validation samples."""

    name = "temperature-scaling"
    paper = "Guo et al. 2017, arXiv:1706.04599"
    needs = {"logits"}

    def fit(self, train: ob.TrainingSet) -> None:
        from scipy.optimize import minimize_scalar

        logits, labels = train.validation.logits, train.validation.labels
        margins = in_float64(logits).sub_(logits.gather(1, labels[:, None]))
        top = margins.amax(dim=1, keepdim=True)
        margins -= top

        def cross_entropy(power: float) -> float:
            scaled = margins.div(10**power).exp_().sum(dim=1).log_().mean()
            return float(scaled + top.mean() / 10**power)

        best = minimize_scalar(cross_entropy, bounds=(-2, 2))
        self._temperature = 10 ** float(best.x)
        train.record("temperature", self._temperature)

    def score(self, batch: ob.Batch) -> Tensor:
        return log_odds_against_top(batch.logits.double() / self._temperature)
