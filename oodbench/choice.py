"""A component class with the parameters that a suite chose for it."""

import inspect
from collections.abc import Callable, Set
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from oodbench.components import Component, Dataset
from oodbench.fingerprint import Code, code_of, content_digest, digest, files_digest
from oodbench.parameters import schema_of

C = TypeVar("C", bound=Component, covariant=True)


@dataclass(frozen=True)
class Choice(Generic[C]):
    cls: type[C]
    parameters: dict[str, Any]  # validated, with defaults filled in and paths made absolute
    code: Code

    @staticmethod
    def of(component: Any) -> "Choice[Any]":
        cls = type(component)
        parameters = {name: getattr(component, name) for name in schema_of(cls).model_fields}
        return Choice(cls, parameters, code_of(cls))

    def create(self) -> C:
        """A new instance for each stage, so that no fit outlives the stage that made it."""
        return self.cls(**self.parameters)

    @property
    def file(self) -> str | None:
        return getattr(inspect.getmodule(self.cls), "__file__", None)

    def key(self, ignoring: Set[str] = frozenset()) -> str:
        """Changes with the code, the parameters, and any file that a parameter names."""
        parameters = {n: value for n, value in self.parameters.items() if n not in ignoring}
        paths: list[Path] = []
        map_paths(parameters, paths.append)
        return digest(self.cls.name, _plain(parameters, str), files_digest(paths), self.code.key)

    def settings(self) -> dict[str, Any]:
        """For a stored result, which is shared, and so names files by content, not by folder."""

        def show(path: Path) -> str:
            if issubclass(self.cls, Dataset):
                return path.name  # the protocol already names its content
            return f"{path.name}#{content_digest(path)[:8]}"

        return {"name": self.cls.name, **_plain(self.parameters, show)}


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
