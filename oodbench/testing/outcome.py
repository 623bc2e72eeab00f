"""Runs a list of checks, and words what each found."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from oodbench.choice import Choice
from oodbench.errors import PLUGIN_FAULTS, describe
from oodbench.isolation import isolated

DATA = "the invented data has 4 classes, and its model 64 features"
# A check returns nothing or a remark, or raises one of the exceptions below.
Check = Callable[[], str | None]


@dataclass(frozen=True)
class Outcome:
    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def run_checks(
    choice: Choice[Any], first: Mapping[str, Check], rest: Mapping[str, Check]
) -> list[Outcome]:
    """The others build on the `first` checks, so they are left out if one of those fails."""
    outcomes = []
    for name, check in {**first, **rest}.items():
        try:
            with isolated("check"):
                outcomes.append(Outcome(name, "passed", check() or ""))
        except Skipped as reason:
            outcomes.append(Outcome(name, "skipped", str(reason)))
        except PLUGIN_FAULTS as error:
            detail = str(error) if isinstance(error, Failed) else describe(error, choice.file)
            outcomes.append(Outcome(name, "failed", detail))
            if name in first:
                break
    return outcomes


def on_any(forms: Iterable[str], contract: Callable[[str], list[Outcome]]) -> list[Outcome]:
    """The outcomes on the first form of data that the component takes at all."""
    refused: dict[str, str] = {}  # each reason, with the first form that it was given for
    for form in forms:
        first, *others = contract(form)
        if first.status == "passed":
            remarks = "".join(f"; not on {form} ({why})" for why, form in refused.items())
            return [Outcome(first.check, "passed", f"on invented {form}{remarks}"), *others]
        refused.setdefault(first.detail, form)
    refused = {f"{why} [{DATA}]" if "Error:" in why else why: form for why, form in refused.items()}
    each = [f"on {form}: {why}" for why, form in refused.items()]
    return [
        Outcome(first.check, "failed", "; ".join(each) if len(each) > 1 else next(iter(refused)))
    ]


def require_same(found: Any, expected: Any, problem: str) -> None:
    """Equal, but for the rounding that another batch size brings."""
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    tolerance = 1e-2 * np.median(np.abs(expected - np.median(expected))) + 1e-6 * np.abs(expected)
    if found.shape != expected.shape:
        raise Failed(problem)
    if (gaps := np.abs(found - expected) - tolerance).max() > 1e-9 * np.abs(expected).max():
        worst = gaps.argmax()
        raise Failed(
            f"{problem} (one went from {expected.flat[worst]:.6g} to {found.flat[worst]:.6g})"
        )


def require_unchanged(model: torch.nn.Module, original: torch.nn.Module) -> None:
    state, advice = model.state_dict(), "work on a copy.deepcopy() of the model"
    for name, tensor in original.state_dict().items():
        if name not in state or not tensor.equal(state[name]):
            raise Failed(f"it changed the model's {name}; {advice}")
    if any(module.training for module in model.modules()):
        raise Failed(f"it left the model in training mode; {advice}")
