"""A component class with the parameters that a suite chose for it."""

import inspect
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from oodbench import imports
from oodbench.components import Component, Dataset
from oodbench.digests import content_digest, digest, files_digest
from oodbench.errors import InputError
from oodbench.fingerprint import Code
from oodbench.live_code import code_of_object, same_state
from oodbench.parameters import defaults_of, schema_of

C = TypeVar("C", bound=Component, covariant=True)


@dataclass(frozen=True)
class Choice(Generic[C]):
    cls: type[C]
    # Validated, with defaults filled in and paths made absolute. A listed scorer is a Choice too.
    parameters: dict[str, Any]
    code: Code
    homes: Sequence[str] = ()  # the module that registered it, and those that its parameters name

    @staticmethod
    def of(component: Component) -> "Choice[Any]":
        return Choice(type(component), parameters_of(component), code_of_object(type(component)))

    def create(self) -> C:
        """A new instance for each stage, so that no fit outlives the stage that made it."""
        return self.cls(**self.with_members(Choice.create))

    def family(self) -> Iterator["Choice[Any]"]:
        """This choice, and those of the scorers that it lists, at any depth."""
        yield self
        for members in filter(_lists_choices, self.parameters.values()):
            for member in members:
                yield from member.family()

    @property
    def needs(self) -> set[str]:
        return {need for choice in self.family() for need in choice.cls.needs}

    @property
    def source(self) -> str:
        """A short digest of its code, which is the same on every machine."""
        own, *others = (choice.code.source for choice in self.family())
        return (digest(own, others) if others else own)[:12]

    @property
    def file(self) -> str | None:
        return getattr(inspect.getmodule(self.cls), "__file__", None)

    @property
    def paths(self) -> list[Path]:
        """The files and folders that its own parameters name."""
        return _paths_in(self.with_members(lambda _: None))

    @property
    def users_modules(self) -> set[str]:
        """Those that define or help it, and are neither the harness nor a built-in plugin."""
        homes = (base.__module__ for base in self.cls.__mro__)
        return {*self.code.users_files, *filter(imports.is_users, homes)}

    def key(self, ignoring: Set[str] = frozenset()) -> str:
        """Changes with the code, the parameters, and any file that a parameter names."""
        parameters = {n: v for n, v in self.with_members(Choice.key).items() if n not in ignoring}
        files = files_digest(_paths_in(parameters))
        return digest(self.cls.name, _plain(parameters, str), files, self.code.key)

    def settings(self) -> dict[str, Any]:
        """For a stored result, which is shared, and so names files by content, not by folder."""

        def show(path: Path) -> str:
            if issubclass(self.cls, Dataset):
                return path.name  # the protocol already names its content
            return f"{path.name}#{content_digest(path)[:8]}"

        return {"name": self.cls.name, **_plain(self.with_members(Choice.settings), show)}

    def default_settings(self) -> dict[str, Any]:
        """In the form that `settings` has."""
        return _default_settings(cast(type, self.cls))

    def with_members(self, change: Callable[["Choice[Any]"], object]) -> dict[str, Any]:
        return {
            name: [change(member) for member in value] if _lists_choices(value) else value
            for name, value in self.parameters.items()
        }


def parameters_of(component: Component) -> dict[str, Any]:
    """All that makes up an object, since each stage builds its own from the parameters."""
    cls = type(component)
    parameters = {name: getattr(component, name, None) for name in schema_of(cls).model_fields}
    advice = "declare it as a typed field, or have the class read it from a global"
    try:
        rebuilt = vars(cls(**parameters))
    except TypeError as error:
        raise InputError(f"{cls.__name__} takes more than parameters ({error}); {advice}") from None
    for name, value in vars(component).items():
        if name not in parameters and not (name in rebuilt and same_state(value, rebuilt[name])):
            raise InputError(f"this {cls.__name__} holds {name!r}, which is no parameter; {advice}")
    return parameters


def _lists_choices(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, Choice) for item in value)


@lru_cache(maxsize=64)  # a schema is slow to make, and the rows of a grid share it
def _default_settings(cls: type) -> dict[str, Any]:
    return _plain(defaults_of(schema_of(cls)), lambda path: path.name)


def _paths_in(parameters: dict[str, Any]) -> list[Path]:
    paths: list[Path] = []
    map_paths(parameters, paths.append)
    return paths


def _plain(parameters: dict[str, Any], show_path: Callable[[Path], object]) -> dict[str, Any]:
    plain: dict[str, Any] = to_jsonable_python(map_paths(parameters, show_path))
    return plain


def map_paths(value: Any, change: Callable[[Path], object]) -> Any:
    """A copy of a parameter with `change` applied to each path in it, and sets put in order."""
    if isinstance(value, Path):
        return change(value)
    if isinstance(value, BaseModel) or is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {name: map_paths(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_paths(item, change) for item in value]
    if isinstance(value, Set):
        return sorted((map_paths(item, change) for item in value), key=repr)
    return value
