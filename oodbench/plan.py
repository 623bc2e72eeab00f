"""Turns a suite into stages, and refuses what its data rules out, before any training."""

from collections.abc import Mapping
from typing import Any

from oodbench.components import OutlierScorer
from oodbench.errors import InputError
from oodbench.kinds import ERRORS, Kinds
from oodbench.stage import Facts, harness_code
from oodbench.stages import Alter, Encode, Evaluate, Score, SplitUnits, Train
from oodbench.suite import Suite


def plan_seed(suite: Suite, split: SplitUnits, facts: Facts, device: str) -> dict[str, Evaluate]:
    """The last stage of each row, given what the split reported."""
    kinds = _kinds(suite, facts)
    encode = Encode(suite.encoder, Train(suite.encoder, split, facts["training"], device))
    tested = {name: Alter(shift, encode, "test") for name, shift in suite.shifts.items()}
    rows = {}
    for method, scorer in suite.scorers.items():
        trained_on = []
        if issubclass(scorer.cls, OutlierScorer):
            try:
                trained_on = kinds.handed(scorer.parameters["trains_on"])
            except InputError as error:
                raise suite.blame(f"scorers.{method}", error) from None
        pooled = {
            n: Alter(s, encode, "validation") for n, s in suite.shifts.items() if n in trained_on
        }
        score = Score(scorer, encode, suite.task, tested, pooled, trained_on)
        rows[method] = Evaluate(suite.calibrator, score, kinds)
    return rows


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


def variants(suite: Suite) -> Mapping[str, dict[str, Any]]:
    """The settings and the code behind each row."""
    shared = {"dataset": suite.dataset, "encoder": suite.encoder, "calibrator": suite.calibrator}
    shared |= {f"shifts.{name}": shift for name, shift in suite.shifts.items()}
    settings = {kind: choice.settings() for kind, choice in shared.items()}
    code = {kind: choice.code.source[:12] for kind, choice in shared.items()}
    code["harness"] = harness_code().source[:12]
    return {
        method: {
            "settings": settings | {"scorer": scorer.settings()},
            "code": code | {"scorer": scorer.code.source[:12]},
        }
        for method, scorer in suite.scorers.items()
    }
