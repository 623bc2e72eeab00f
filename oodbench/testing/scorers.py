"""The contract of a scorer."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodbench.batch import TENSORS, Batch, TrainingSet
from oodbench.choice import Choice
from oodbench.components import OUTPUTS, Scorer
from oodbench.errors import InputError
from oodbench.fitting import Pool
from oodbench.isolation import isolated
from oodbench.metrics import auroc
from oodbench.rows import outlier_scorers
from oodbench.testing.cases import CLASSES, FORMS, OUTLIERS, case_of
from oodbench.testing.outcome import (
    Failed,
    Outcome,
    Skipped,
    on_any,
    require_same,
    require_unchanged,
    run_checks,
)
from oodbench.toolkit.scores import as_numbers, scores_of


def contract(choice: Choice[Scorer]) -> list[Outcome]:
    return on_any(FORMS, partial(_on, choice))


def _on(choice: Choice[Scorer], form: str) -> list[Outcome]:
    trial = _Trial(choice, form)
    return run_checks(
        choice,
        {"runs": trial.runs, "shape": trial.shape, "finite values": trial.finite},
        {
            "direction": trial.direction,
            "repeatability": trial.repeatability,
            "independence of the batch": trial.batch,
            "independence of later windows": trial.later_windows,
            "unchanged inputs": trial.inputs,
            "unchanged model": trial.model,
            **({"sweep": trial.sweep} if choice.cls.sweep else {}),
        },
    )


class _Trial:
    def __init__(self, choice: Choice[Scorer], form: str) -> None:
        self.choice, self.case = choice, case_of(form)
        self.clean, self.samples = self.case.clean.private(), self.case.samples("test")
        self.tested = Batch(self.clean.outputs("test", choice.needs))

    def runs(self) -> None:
        for need in sorted(self.choice.needs - OUTPUTS):
            raise InputError.unknown("need", need, OUTPUTS)
        self.scorer, self.train = self._fitted(self.choice)
        self.returned = self.scorer.score(self.tested)

    def shape(self) -> None:
        self.scores = as_numbers(self.returned, (len(self.tested),))
        # One sample is where squeeze() and the like go wrong.
        as_numbers(self.scorer.score(self.tested.take([0])), (1,))

    def finite(self) -> None:
        if bad := int((~np.isfinite(self.scores)).sum()):
            raise Failed(
                f"{bad} of {len(self.scores)} scores are NaN or infinite; look for a division by "
                "zero, the logarithm of zero, or an exp() that overflows"
            )

    def direction(self) -> str:
        """Each method has its blind spots, so it need only find one kind of outlier."""
        data = self.clean.data
        groups = np.repeat(np.array(data.units.groups)[data.split.test], self.samples.counts)
        known = self.scores[np.isin(groups, CLASSES)]
        # A classifier grows more confident far out, so a score of confidence is not tried there.
        kinds = [k for k in OUTLIERS if k != "far" or not self.choice.needs & {"logits", "model"}]
        areas = {kind: auroc(known, self.scores[groups == kind]) for kind in kinds}
        found = "AUROC " + ", ".join(f"{area:.2f} {OUTLIERS[kind]}" for kind, area in areas.items())
        if not np.ptp(self.scores):
            raise Failed("every sample gets the same score")
        if max(areas.values()) <= 0.5:
            raise Failed(f"higher must mean more out of distribution, so negate the score: {found}")
        return found

    def repeatability(self) -> None:
        first, again = (scores_of(self.scorer, self.tested) for _ in range(2))
        problem = "scoring the same samples again gives other scores; draw anything random in fit()"
        require_same(again, first, f"{problem}, and keep no state in score()")
        refitted = scores_of(self._fitted(self.choice)[0], self.tested)
        problem = "fitting again under the same seed gives other scores; draw from the global"
        require_same(
            refitted, self.scores, f"{problem} generators of torch or NumPy, which are seeded"
        )

    def batch(self) -> None:
        problem = (
            "a sample's score changes with the rest of its batch; take any mean, spread or rank "
            "in fit(), and reduce over dim=1 only"
        )
        shuffled = np.random.default_rng(0).permutation(len(self.tested))
        for chosen in (shuffled, shuffled[:40], np.arange(10)):
            self._require_same(chosen, problem)
        # A new fit that meets other samples first, in case it learns from its first batch.
        fresh = self._fitted(self.choice)[0]
        scores_of(fresh, self.tested.take(np.arange(4)))
        require_same(
            scores_of(fresh, self.tested),
            scores_of(self._fitted(self.choice)[0], self.tested),
            problem,
        )
        alone = [self._scores(shuffled[[n]])[0] for n in range(12)]
        self._require_same(shuffled[:12], problem, alone)

    def later_windows(self) -> None:
        if not self.samples.window:
            raise Skipped("it takes no runs")
        early = np.concatenate([np.arange(count) < 3 for count in self.samples.counts])
        problem = "a window's score changes when its run is cut short, so it reads the future"
        self._require_same(np.flatnonzero(early), problem)

    def inputs(self) -> None:
        handed = [("score", self.tested), ("fit", self.train), ("fit", self.train.validation)]
        for method, samples in handed:
            fresh = samples.take(np.arange(len(samples)))
            for name in (name for name in TENSORS if name in vars(samples)):
                if not getattr(samples, name).equal(getattr(fresh, name)):
                    raise Failed(
                        f"{method}() changed the {name} that it was given; .clone() them "
                        "before an operation in place, such as /= or clamp_()"
                    )

    def model(self) -> None:
        require_unchanged(self.clean.model(), self.case.clean.model())

    def sweep(self) -> None:
        name = self.choice.cls.sweep
        value = self.choice.parameters[name]
        smaller = type(value)(value / 2) or value
        other = Choice(self.choice.cls, self.choice.parameters | {name: smaller}, self.choice.code)
        expected = [scores_of(self._fitted(other)[0], self.tested), self.scores]
        found = scores_of(self.scorer, self.tested, [smaller, value]).T
        require_same(found, expected, f"score_sweep() differs from score() at {name}={smaller}")

    def _fitted(self, choice: Choice[Scorer]) -> tuple[Scorer, TrainingSet]:
        fitting, scorer = self.case.fitting(), choice.create()
        if outlier_scorers(choice):
            fitting.outlier_pool = Pool.of(self.clean, {}, "ood", list(OUTLIERS), choice.needs)
        train = fitting.training_set(self.clean, choice.needs)
        with isolated("fit"):
            scorer.preflight()
            scorer.fit(train)
        return scorer, train

    def _scores(self, chosen: NDArray[np.int64]) -> NDArray[np.float64]:
        return scores_of(self.scorer, self.tested.take(chosen))

    def _require_same(self, chosen: NDArray[np.int64], problem: str, found: Any = None) -> None:
        # Among all the scores, whose spread sets the tolerance.
        scores = self.scores.copy()
        scores[chosen] = self._scores(chosen) if found is None else found
        require_same(scores, self.scores, problem)
