"""Turns a suite into stages, and refuses what its data rules out, before any training."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from oodbench.choice import Choice
from oodbench.components import Scorer
from oodbench.digests import digest
from oodbench.errors import InputError
from oodbench.kinds import ERRORS, Kinds
from oodbench.rows import Method, TuneOn, outlier_scorers
from oodbench.stage import Facts, Stage
from oodbench.stages import Alter, Encode, Evaluate, Score, SplitUnits, Train
from oodbench.suite import Suite
from oodbench.tuning import Trial, Withhold, folds


class Plan:
    """The stages of one seed. `facts_of` runs a split, since its facts shape what follows."""

    def __init__(
        self, suite: Suite, split: SplitUnits, device: str, facts_of: Callable[[Stage], Facts]
    ) -> None:
        self.suite, self.split, self.device, self.facts_of = suite, split, device, facts_of
        self.facts = facts_of(split)
        _refuse_seen_units(suite, self.facts)
        self.kinds = _kinds(suite, self.facts)
        self.encode = self._encode(split)
        self.tested = {name: Alter(s, self.encode, "test") for name, s in suite.shifts.items()}
        self.pooled = {n: Alter(s, self.encode, "validation") for n, s in suite.shifts.items()}
        self.last: dict[tuple[str, str], Evaluate] = {}  # by row and by candidate, or ""
        self.alone: dict[str, Evaluate] = {}  # for a swept row, should another value fail
        self.trials: dict[str, dict[str, list[Trial]]] = {}  # of each tuned row, by candidate
        for name, method in suite.methods.items():
            try:
                for label, scorer in (method.candidates or {"": method.scorer}).items():
                    self.last[name, label] = self._evaluate(method, scorer)
                if method.swept:
                    self.alone[name] = self._evaluate(replace(method, swept=()), method.scorer)
                if method.candidates:
                    self.trials[name] = self._trials(method)
            except InputError as error:
                raise suite.blame(f"scorers.{name}", error) from None

    def tunes_on(self, method: Method) -> TuneOn:
        return method.tune_on or ("pool" if self.kinds.pooled else "classes")

    def ends(self) -> list[Stage]:
        """The stages that no other reads."""
        trials = [trial for row in self.trials.values() for own in row.values() for trial in own]
        return [*self.last.values(), *self.alone.values(), *trials]

    def _encode(self, split: SplitUnits) -> Encode:
        # An encoder may pick its channels, or check its classes, by name.
        facts, channels = self.facts_of(split), self.facts_of(split.load)["names"]
        training = digest(facts["training"], facts["classes"], channels)
        return Encode(self.suite.encoder, Train(self.suite.encoder, split, training, self.device))

    def _evaluate(self, method: Method, scorer: Choice[Scorer]) -> Evaluate:
        handed = [
            self.kinds.handed(each.parameters["trains_on"]) for each in outlier_scorers(scorer)
        ]
        trained_on = handed[0] if handed else []
        if any(kinds != trained_on for kinds in handed):
            raise InputError("the scorers that it lists must agree on `trains_on`")
        pooled = {name: shift for name, shift in self.pooled.items() if name in trained_on}
        values, column = [], None
        if method.swept:
            values = [each.parameters[scorer.cls.sweep] for each in method.swept]
            column, scorer = method.swept.index(scorer), method.swept[values.index(max(values))]
        score = Score(scorer, self.encode, self.suite.task, self.tested, pooled, trained_on, values)
        return Evaluate(self.suite.calibrator, score, self.kinds, column)

    def _trials(self, method: Method) -> dict[str, list[Trial]]:
        rounds: list[tuple[Encode, str, Mapping[str, Alter], list[str]]]
        if self.tunes_on(method) == "pool":
            if not (kinds := list(self.kinds.pooled)):
                raise InputError("it is tuned on the pool, but this suite sets no `pool` aside")
            pooled = {name: shift for name, shift in self.pooled.items() if name in kinds}
            rounds = [(self.encode, self.suite.task, pooled, kinds)]
        elif self.suite.encoder.cls.external:
            raise InputError(
                "a model that was trained elsewhere has seen every known class, so none can be "
                "withheld for `tune`; set some outliers aside as the dataset's `pool`"
            )
        elif len(self.facts["classes"]) < 3:
            raise InputError("`tune` needs three known classes to withhold one, or else a `pool`")
        else:
            rounds = [(self._without(f), "ood", {}, f) for f in folds(self.facts["classes"])]
        return {
            label: [Trial(scorer, e, task, {}, shifts, kinds) for e, task, shifts, kinds in rounds]
            for label, scorer in method.candidates.items()
        }

    def _without(self, classes: list[str]) -> Encode:
        whole = self.split
        arguments = whole.component, whole.load, whole.content, whole.seed
        return self._encode(Withhold(*arguments, whole=whole, classes=classes))


def _refuse_seen_units(suite: Suite, facts: Facts) -> None:
    """A model looks better than it is on the units that it was trained on."""
    if not facts["undivided"] or suite.dataset.parameters.get("unseen"):
        return
    settle = "write `unseen: true` under `dataset`"
    if "unseen" not in suite.dataset.parameters:
        settle = f"give the dataset's class the field `unseen: bool = False`, and {settle}"
    problem = (
        f"the encoder `{suite.encoder.cls.name}` was trained elsewhere, and this data has no train "
        "and test parts, so the model may be tested on its own training data. Divide the data, "
        "with a `split` column or array or with the folders train and test; or if the model saw "
        f"none of these units, {settle}"
    )
    raise suite.blame("dataset", InputError(problem))


def _kinds(suite: Suite, facts: Facts) -> Kinds:
    window = facts["window"]
    if suite.task == "ood" and not facts["unknown"]:
        long_enough = f" of at least {window} rows" if window else ""
        raise suite.blame("dataset", InputError(f"no unknown unit{long_enough} is left to test on"))
    if suite.shifts and window:
        raise suite.blame("dataset", InputError("shifts alter single samples, and not runs"))
    groups = sorted({*facts["unknown"], *facts["pooled"]})
    families = {group: family for group, family in facts["families"].items() if group in groups}
    families |= {name: shift.cls.family for name, shift in suite.shifts.items()}
    errors = [ERRORS] if suite.task == "oms" else []
    pooled = [name for name, shift in suite.shifts.items() if shift.parameters["pool"]]
    return Kinds([*errors, *groups, *suite.shifts], families, [*errors, *facts["pooled"], *pooled])
