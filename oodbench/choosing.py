"""Turns one mapping of a suite into a component class with valid parameters."""

from collections.abc import Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from oodbench import imports, plugin_files
from oodbench.choice import Choice, map_paths
from oodbench.errors import InputError, ParameterError
from oodbench.fingerprint import Code, code_of
from oodbench.live_code import code_of_object
from oodbench.parameters import Marker, marked, schema_of, validate
from oodbench.registry import Registered, Registry
from oodbench.suite_file import Section

MAX_DEPTH = 8  # of scorers that list scorers
MAX_MEMBERS = 10_000  # that those list, in all the rows together


class Chooser:
    """It remembers each class's schema and code, which all the rows of a grid share."""

    def __init__(self, registry: Registry, only_files: Sequence[Path] | None = None) -> None:
        """With `only_files`, an import path must lead into one of them or an installed library."""
        self.registry = registry
        self._only_files = only_files
        self._schemas: dict[type, type[BaseModel]] = {}
        self._codes: dict[tuple[object, ...], Code] = {}
        self._members = 0

    def choose(self, kind: str, key: str, section: Section, depth: int = 0) -> Choice[Any]:
        """`key` is what messages call the section."""
        found = self.find(kind, key, section)
        schema = self.schema(found.cls)
        values = {name: value for name, value in section.values.items() if name != "name"}
        parameters = validated(schema, section, values, f"{key}.")
        lists, modules = marked(schema, Marker.SCORERS), []
        for name, value in parameters.items():
            source = section.source_of(name)
            if name not in lists:
                parameters[name] = map_paths(value, partial(_absolute, source.folder))
            elif depth == MAX_DEPTH:
                raise source.error(key, f"scorers may be nested at most {MAX_DEPTH} deep")
            else:
                self._members += len(value)
                if self._members > MAX_MEMBERS:
                    raise source.error(
                        key, f"scorers may list at most {MAX_MEMBERS:,} others in all"
                    )
                members = [Section.of(member, f"{key}.{name}", source) for member in value]
                parameters[name] = [
                    self.choose("scorers", f"{key}.{name}.{m.row}", m, depth + 1) for m in members
                ]
        for name in marked(schema, Marker.IMPORT_PATH):
            source = section.source_of(name)
            try:
                parameters[name], module = (
                    _importable(parameters[name], source.folder)
                    if self._only_files is None
                    else _importable_from(parameters[name], self._only_files)
                )
            except InputError as error:
                raise source.error(f"{key}.{name}", error) from None
            modules.append(module)
        homes = [*filter(None, [found.module]), *modules]
        return Choice(found.cls, parameters, self._code(found, modules), homes)

    def find(self, kind: str, key: str, section: Section) -> Registered:
        name, source = section.values.get("name"), section.source_of("name")
        if not isinstance(name, str | type):
            raise source.error(key, f"needs a `name`, got {section.values!r:.80}")
        try:
            return self.registry.find(kind, name)
        except InputError as error:
            raise source.error(key, "; ".join([str(error), *self.registry.broken])) from None

    def schema(self, cls: type) -> type[BaseModel]:
        if cls not in self._schemas:
            self._schemas[cls] = schema_of(cls)
        return self._schemas[cls]

    def _code(self, found: Registered, modules: list[str]) -> Code:
        if (key := (found.cls, *modules)) not in self._codes:
            self._codes[key] = (
                code_of(found.cls, found.module, modules)
                if found.module
                else code_of_object(found.cls, modules)
            )
        return self._codes[key]


def validated(
    schema: type[BaseModel], section: Section, values: dict[str, Any], prefix: str
) -> dict[str, Any]:
    try:
        return validate(schema, values)
    except ParameterError as error:
        raise section.source_of(error.key).error(prefix + error.key, error.problem) from None


def check_packages(choice: Choice[Any]) -> None:
    for member in choice.family():
        for module, package in member.cls.needs_packages.items():
            if not find_spec(module):
                raise InputError(
                    f'{member.cls.name} needs {module}, which comes with: pip install "{package}"'
                )


def users_sources(choices: Iterable[Choice[Any]]) -> list[Path]:
    """The files that these components' import paths lead into, apart from installed libraries."""
    found = []
    for member in (member for choice in choices for member in choice.family()):
        for name in marked(schema_of(member.cls), Marker.IMPORT_PATH):
            spec = imports.find(imports.module_of(member.parameters[name]) or "")
            if spec and spec.origin and not imports.is_installed(spec):
                found.append(Path(spec.origin).resolve())
    return list(dict.fromkeys(found))


def _absolute(folder: Path, path: Path) -> Path:
    return (folder / path.expanduser()).resolve()


def _importable(path: str, folder: Path) -> tuple[str, str]:
    """The path as `pkgutil.resolve_name` takes it, and its module, which may be in `folder`."""
    place, _, attribute = path.rpartition(":")
    folder = folder.resolve()
    if place.endswith(".py"):
        file = _absolute(folder, Path(place))
        if not file.is_file():
            raise InputError(f"{file}: no such file")
        if not file.stem.isidentifier():
            raise InputError(f"Python cannot import a file named {file.name}; rename it")
        folder, path = file.parent, f"{file.stem}:{attribute}"
    parts = _module_parts(path)
    if all(map(str.isidentifier, parts)):
        own = folder.joinpath(*parts)
        if own.with_suffix(".py").is_file() or (own / "__init__.py").is_file():
            plugin_files.expose(folder, ".".join(parts))
    if (module := imports.module_of(path)) in (None, path):
        hint = f"is {parts[0]} installed, or beside the suite? " if parts[0] and not module else ""
        raise InputError(f"cannot import {path!r}; {hint}write it as module:Name or file.py:Name")
    if module == "__main__":
        raise InputError(f"{path!r} has no file of its own; move it to one")
    return path, str(module)


def _importable_from(path: str, files: Sequence[Path]) -> tuple[str, str]:
    """As `_importable`, for a path from a bundle, which may run no file but the caller's own."""
    parts = _module_parts(path)
    if not all(map(str.isidentifier, parts)) or "__main__" in parts:
        raise InputError(f"{path!r} is not a path that `oodbench export` writes")
    for file in files:
        module = file.parent if file.name == "__init__.py" else file.with_suffix("")
        if list(module.parts[-len(parts) :]) == parts:
            plugin_files.expose(module.parents[len(parts) - 1], ".".join(parts))
            return path, ".".join(parts)
    library = imports.find(parts[0])
    if library and imports.is_installed(library) and (found := imports.module_of(path)):
        return path, found
    name = f"{'/'.join(parts)}.py"
    raise InputError(
        f"{path!r} is not in an installed library, and a bundle runs no file that you do not name. "
        f"Install {parts[0]}, or if you trust the file {name}, name it: `--plugin {name}`, or "
        f'`plugins="{name}"` in Python'
    )


def _module_parts(path: str) -> list[str]:
    return (path.partition(":")[0] if ":" in path else path.rpartition(".")[0]).split(".")
