"""The contract of a shift."""

from functools import partial

from torch import Tensor

from oodbench.choice import Choice
from oodbench.components import Shift
from oodbench.isolation import isolated
from oodbench.shifting import check_altered
from oodbench.testing.cases import case_of
from oodbench.testing.outcome import Failed, Outcome, on_any, require_unchanged, run_checks


def contract(choice: Choice[Shift]) -> list[Outcome]:
    return on_any(("images", "rows"), partial(_on, choice))


def _on(choice: Choice[Shift], form: str) -> list[Outcome]:
    case = case_of(form)
    samples, model = case.samples("validation"), case.clean.model()
    original, altered = samples.inputs(slice(16)), []
    given = original.clone()

    def apply(inputs: Tensor) -> None:
        with isolated("shift"):
            altered.append(choice.create().apply(inputs, samples.labels[:16].clone(), model))

    def effect() -> None:
        if altered[0].equal(original):
            raise Failed("it returns its inputs as they were")

    def repeatability() -> None:
        apply(original.clone())
        if not altered[0].allclose(altered[1], atol=1e-5):
            raise Failed("the same seed gives other samples; draw from torch's global generator")

    def inputs() -> None:
        if not given.equal(original):
            raise Failed("apply() changed its inputs; .clone() them before working in place")

    return run_checks(
        choice,
        {
            "runs": lambda: apply(given),
            "shape and values": lambda: check_altered(altered[0], original),
        },
        {
            "effect": effect,
            "repeatability": repeatability,
            "unchanged inputs": inputs,
            "unchanged model": lambda: require_unchanged(model, case.clean.model()),
        },
    )
