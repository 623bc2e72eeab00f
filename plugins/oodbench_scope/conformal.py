"""Split conformal thresholds, plain and with SCOPE's safety margin.

With m calibration scores, the threshold is the ceil((m + 1)(1 - alpha))-th smallest. A new known
unit that is exchangeable with them scores above it with probability at most alpha.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import oodbench as ob
from oodbench.toolkit.statistics import conformal_p_values, wilson_interval


def conformal_threshold(calibration: NDArray[Any], alpha: float) -> ob.Threshold:
    # Exact arithmetic on the decimal as written: in floats, 150 * (1 - 0.18) rounds up to 124.
    level = Fraction(str(alpha))
    rank = math.ceil((len(calibration) + 1) * (1 - level))
    if rank <= len(calibration):
        return ob.Threshold(float(np.sort(calibration)[rank - 1]))
    return ob.Threshold(
        math.inf,
        note=f"the threshold is infinite and rejects nothing, since a level of {alpha:.2g} needs "
        f"{math.ceil(1 / level) - 1} calibration units and there are {len(calibration)}.",
    )


class Conformal(ob.Calibrator):
    """Split conformal: a known unit is rejected with probability at most alpha."""

    name = "conformal"
    paper = "Vovk, Gammerman and Shafer 2005, Algorithmic Learning in a Random World"

    def threshold(self, calibration: NDArray[Any], alpha: float) -> ob.Threshold:
        return conformal_threshold(calibration, alpha)

    def p_values(self, calibration: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
        return conformal_p_values(calibration, scores)


class Mondrian(Conformal):
    """Split conformal within each predicted class, so that the guarantee holds for each."""

    name = "mondrian"
    by_class = True


class ConformalMargin(Conformal):
    """Split conformal at alpha / M, where M >= 1 comes from cross-fitting the calibration set.

    M = max(1, (1 + delta) U / alpha0). U is the one-sided Wilson bound, at confidence 1 - gamma,
    on the false alarms that each half of the calibration set raises in the other at level alpha0.
    """

    name = "conformal-margin"
    paper = "Aseeri 2026, Electronics 15, 2408"
    alpha0: float = Field(default=0.10, gt=0, lt=1)
    delta: float = Field(default=0.05, ge=0)
    gamma: float = Field(default=0.05, gt=0, lt=0.5)

    def threshold(self, calibration: NDArray[Any], alpha: float) -> ob.Threshold:
        margin = self.margin(self.cross_fit_alarms(calibration), len(calibration))
        threshold = conformal_threshold(calibration, alpha / margin)
        return replace(threshold, details={"margin": margin, "level": alpha / margin})

    def cross_fit_alarms(self, calibration: NDArray[Any]) -> int:
        # Units arrive in the order of their ids, so halves taken in order would differ by class.
        halves = np.array_split(np.random.default_rng(0).permutation(calibration), 2)
        return sum(
            int((tested > conformal_threshold(fitted, self.alpha0).value).sum())
            for fitted, tested in (halves, halves[::-1])
        )

    def margin(self, alarms: int, units: int) -> float:
        _, upper = wilson_interval(alarms, units, confidence=1 - 2 * self.gamma)
        return max(1.0, (1 + self.delta) * upper / self.alpha0)
