"""The contract of a calibrator, with its guarantee tried in a seeded simulation."""

import math

import numpy as np

from oodbench.choice import Choice
from oodbench.components import Calibrator
from oodbench.evaluation import threshold_of
from oodbench.testing.outcome import Failed, Outcome, Skipped, run_checks

DRAWS = 400
SETTINGS = ((10, 0.05), (30, 0.1), (149, 0.05))  # calibration units, and alpha
STANDARD_ERRORS = 3.5  # how far above alpha chance alone may take the mean rate


def contract(choice: Choice[Calibrator]) -> list[Outcome]:
    random = np.random.default_rng(0)
    scores = random.normal(size=200)

    def level(alpha: float) -> float:
        return threshold_of(choice.create(), scores, alpha).value

    def runs() -> None:
        level(0.05)
        if choice.cls.by_class:  # a class may be predicted for no calibration unit
            threshold_of(choice.create(), np.empty(0), 0.05)

    def order() -> None:
        levels = [level(alpha) for alpha in (0.01, 0.05, 0.1, 0.3)]
        if levels != sorted(levels, reverse=True):
            raise Failed("a larger alpha gives a higher threshold; high scores are the outliers")

    def repeatability() -> None:
        if level(0.1) != level(0.1):
            raise Failed("the same scores give another threshold")

    def unchanged() -> None:
        given = scores.copy()
        choice.create().threshold(given, 0.1)
        if not np.array_equal(given, scores):
            raise Failed("threshold() changed the scores; use np.sort(), and not .sort()")

    def guarantee() -> str:
        if not choice.cls.guaranteed:
            raise Skipped("it promises none")
        calibrator = choice.create()
        for units, alpha in SETTINGS:
            # For uniform scores, the false-alarm rate of a threshold is known exactly.
            levels = [
                threshold_of(calibrator, s, alpha).value for s in random.random((DRAWS, units))
            ]
            rates = 1 - np.clip(levels, 0, 1)
            if rates.mean() > alpha + STANDARD_ERRORS * rates.std() / math.sqrt(DRAWS):
                raise Failed(
                    f"with {units} calibration units, alpha {alpha} gives a false-alarm rate of "
                    f"{rates.mean():.3f}; take the ceil((m + 1)(1 - alpha))-th smallest of m "
                    "scores or a higher one, or else declare `guaranteed = False`"
                )
        return f"a false-alarm rate of {rates.mean():.3f} at alpha {alpha}, with {units} units"

    def p_values() -> None:
        calibrator = choice.create()
        if calibrator.p_values(scores.copy(), scores.copy()) is None:
            raise Skipped("it gives none")
        grid = np.linspace(0, 1, 201)
        found = np.array([calibrator.p_values(s, grid) for s in random.random((DRAWS, 10))])
        if found.shape != (DRAWS, len(grid)) or not ((found >= 0) & (found <= 1)).all():
            raise Failed("p_values() must give each score a number from 0 to 1")
        if (np.diff(found) > 0).any():
            raise Failed("a higher score must not get a higher p-value")
        if choice.cls.guaranteed and (share := (found <= 0.05).mean()) > 0.065:
            raise Failed(f"{share:.3f} of known units get p <= 0.05; count the unit itself too")

    return run_checks(
        choice,
        {"runs": runs},
        {
            "order": order,
            "repeatability": repeatability,
            "unchanged inputs": unchanged,
            "guarantee": guarantee,
            "p-values": p_values,
        },
    )
