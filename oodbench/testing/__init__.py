"""The contract that each kind of component must keep. `oodbench check` runs it, and so can pytest:

from oodbench.testing import check

def test_the_contract():
    check(Margin, temperature=2.0)
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from oodbench import plugin_files
from oodbench.choice import Choice
from oodbench.choosing import Chooser, check_packages
from oodbench.components import KINDS, Component
from oodbench.errors import InputError
from oodbench.registry import Registry
from oodbench.suite_file import Section, Source
from oodbench.testing import calibrators, datasets, encoders, scorers, shifts
from oodbench.testing.outcome import Outcome

__all__ = ["Outcome", "check", "outcomes"]

CONTRACTS: dict[str, Callable[[Choice[Any]], list[Outcome]]] = {
    "datasets": datasets.contract,
    "encoders": encoders.contract,
    "scorers": scorers.contract,
    "calibrators": calibrators.contract,
    "shifts": shifts.contract,
}


def check(component: Component | type[Component], **parameters: Any) -> None:
    """Raise an AssertionError that explains each check that the component fails."""
    __tracebackhide__ = True  # pytest then points at the caller
    if failures := [each for each in outcomes(component, **parameters) if each.status == "failed"]:
        lines = "".join(f"\n- {failure.check}: {failure.detail}" for failure in failures)
        raise AssertionError(f"{component.name} breaks the contract:{lines}")


def outcomes(component: Component | type[Component], **parameters: Any) -> list[Outcome]:
    """Every check's outcome, for a component's class or an object of it."""
    try:
        return run_contract(Chooser(Registry()), component, parameters)
    finally:
        plugin_files.release()


def run_contract(
    chooser: Chooser, component: Component | type[Component], parameters: Mapping[str, Any]
) -> list[Outcome]:
    cls = component if isinstance(component, type) else type(component)
    kind = next((kind for kind, base in KINDS.items() if issubclass(cls, base)), None)
    if kind is None:
        raise InputError(f"{cls.__name__} is no dataset, encoder, scorer, calibrator or shift")
    # An object has all its parameters already.
    values = {**(cls.check_with if component is cls else {}), **parameters, "name": component}
    name = str(getattr(cls, "name", cls.__name__))
    choice = chooser.choose(kind, name, Section.of(values, name, Source("check", Path())))
    check_packages(choice)
    return CONTRACTS[kind](choice)
