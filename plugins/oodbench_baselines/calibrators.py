"""Thresholds with a stronger promise than split conformal's, and with none."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import oodbench as ob


class TrainingConditional(ob.Calibrator):
    """The false-alarm rate is at most alpha, with probability 1 - delta over calibration sets.

    If j of m scores lie above the threshold, the rate exceeds alpha with probability
    P(Binomial(m, alpha) <= j). The largest j that keeps this within delta is taken.
    """

    name = "training-conditional"
    paper = "Vovk 2012, Conditional Validity of Inductive Conformal Predictors"
    delta: float = Field(default=0.05, gt=0, lt=1)

    def threshold(self, calibration: NDArray[Any], alpha: float) -> ob.Threshold:
        from scipy.stats import binom

        units = len(calibration)
        if allowed := int((binom.cdf(np.arange(units), units, alpha) <= self.delta).sum()):
            return ob.Threshold(float(np.sort(calibration)[-allowed]))
        needed = math.ceil(math.log(self.delta) / math.log1p(-alpha))
        return ob.Threshold(
            math.inf,
            note=f"the threshold is infinite and rejects nothing, since a level of {alpha:.2g} "
            f"with delta {self.delta:.2g} needs {needed} calibration units and there are {units}.",
        )


class Percentile(ob.Calibrator):
    """The 1 - alpha quantile of the calibration scores. It promises nothing."""

    name = "percentile"
    guaranteed = False

    def threshold(self, calibration: NDArray[Any], alpha: float) -> ob.Threshold:
        return ob.Threshold(float(np.quantile(calibration, 1 - alpha)))
