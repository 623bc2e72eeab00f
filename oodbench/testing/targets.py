"""Finds the components that `oodbench check` is pointed at."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from oodbench import plugin_files
from oodbench.choosing import Chooser
from oodbench.errors import InputError
from oodbench.registry import Registry
from oodbench.testing import Outcome, run_contract


def check_target(target: str, parameters: Mapping[str, Any]) -> Iterator[tuple[str, list[Outcome]]]:
    """A title and the outcomes for each component. A parameter goes to those that have it."""
    is_file = target.endswith(".py") or Path(target).is_file()
    try:
        chooser = Chooser(Registry([Path(target)] if is_file else []))
        everything = chooser.registry.components
        found = [c for c in everything if c.origin == str(Path(target)) or c.cls.name == target]
        if not found:
            raise InputError.unknown("file or component", target, (c.cls.name for c in everything))
        fields = {each.cls: chooser.schema(each.cls).model_fields for each in found}
        valid = {name for names in fields.values() for name in names}
        for name in sorted(parameters.keys() - valid):
            raise InputError(f"--set: {InputError.unknown('parameter', name, valid)}")
        for each in found:
            own = {name: value for name, value in parameters.items() if name in fields[each.cls]}
            for name, field in fields[each.cls].items():
                if field.is_required() and name not in {*own, *each.cls.check_with}:
                    raise InputError(f"{each.cls.name} requires `{name}`; add --set {name}=VALUE")
            yield f"{each.kind[:-1]} {each.cls.name}", run_contract(chooser, each.cls, own)
    finally:
        plugin_files.release()
