"""Finds components in installed entry points and in the plugin files that a user names."""

import inspect
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import pluggy

from oodbench import hookspecs, imports, observing, plugin_files
from oodbench.components import KINDS, Component, Scorer, Shift
from oodbench.errors import PLUGIN_FAULTS, InputError, describe
from oodbench.parameters import defaults_of, is_label, schema_of

SUITE_WORDS = {"grid", "tune", "tune_on"}


@dataclass(frozen=True)
class Registered:
    kind: str
    cls: type[Component]
    module: str | None  # whose hook returned the class
    origin: str

    def summary(self) -> dict[str, Any]:
        schema = schema_of(self.cls)
        sets = {
            n: sorted(getattr(self.cls, n)) for n in ("needs", "provides") if hasattr(self.cls, n)
        }
        return {
            "name": self.cls.name,
            "summary": (self.cls.__doc__ or "").strip().partition("\n")[0],
            "parameters": dict.fromkeys(schema.model_fields) | defaults_of(schema),
            "required": [name for name, f in schema.model_fields.items() if f.is_required()],
            **sets,
            "paper": self.cls.paper,
            "origin": self.origin,
        }


class Registry:
    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.components: list[Registered] = []
        self.broken: list[str] = []  # installed plugins that failed to load; they stop nothing
        entries = sorted(entry_points(group="oodbench"), key=lambda entry: entry.value)
        for entry in entries:
            try:
                self.components += _installed_components(entry)
            except PLUGIN_FAULTS as error:
                self.broken.append(f"plugin {entry.value} did not load: {describe(error)}")
        named = {file.resolve(): file for file in files}
        for resolved, file in named.items():
            if not resolved.is_file():
                raise InputError(f"{file}: no such plugin file")
        plugin_files.prepare(list(named))
        for resolved, file in named.items():
            try:
                module = plugin_files.import_file(resolved)
                # A hook may read a file too, to make its classes from.
                self.components += observing.importing(partial(_components, module, str(file)))[0]
            except PLUGIN_FAULTS as error:
                raise InputError(f"{file}: {describe(error, str(resolved))}") from error

    def clashes(self) -> list[str]:
        """A line about each name that two plugins define. Using such a name is an error."""
        problems = []
        for kind, name in dict.fromkeys((c.kind, c.cls.name) for c in self.components):
            try:
                self.find(kind, name)
            except InputError as error:
                problems.append(str(error))
        return problems

    def of_kind(self, kind: str) -> list[Registered]:
        return sorted((c for c in self.components if c.kind == kind), key=lambda c: c.cls.name)

    def find(self, kind: str, name: str | type) -> Registered:
        """By name. A class that is handed over from Python needs no hook."""
        candidates = self.of_kind(kind)
        if isinstance(name, type):
            unhooked = Registered(kind, _checked(name, KINDS[kind]), None, name.__module__)
            return next((c for c in candidates if c.cls is name), unhooked)
        found = {c.cls: c for c in candidates if c.cls.name == name}
        if not found:
            raise InputError.unknown(kind[:-1], name, (c.cls.name for c in candidates))
        if len(found) > 1:
            origins = " and ".join(c.origin for c in found.values())
            raise InputError(f"{origins} each define a {kind[:-1]} named {name!r}; rename one")
        return next(iter(found.values()))


def _installed_components(entry: EntryPoint) -> list[Registered]:
    def load() -> list[Registered]:
        return _components(entry.load(), entry.value)

    built_in = imports.top_level(entry.module) in imports.built_in_plugins()
    return load() if built_in else observing.importing(load)[0]


def _components(plugin: object, origin: str) -> list[Registered]:
    # A manager for each plugin keeps one plugin's fault from hiding another's components.
    manager = pluggy.PluginManager("oodbench")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    hooks = {f"oodbench_{kind}": kind for kind in KINDS}
    found = []
    for hook in manager.get_hookcallers(plugin) or []:
        if hook.name not in hooks:
            raise InputError.unknown("hook", hook.name, hooks)
        kind = hooks[hook.name]
        for classes in hook():
            if not isinstance(classes, Iterable):
                raise InputError(f"{hook.name} must return a list of classes")
            module = hook.get_hookimpls()[0].function.__module__
            found += [Registered(kind, _checked(c, KINDS[kind]), module, origin) for c in classes]
    if not found:
        raise InputError("registers nothing; return its classes from an @ob.hookimpl function")
    return found


def _checked(cls: object, base: type[Component]) -> type[Component]:
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"{cls!r} is not a subclass of ob.{base.__name__}")
    name = getattr(cls, "name", None)
    if not is_label(name):
        raise InputError(f"{cls.__name__} needs a `name`: one line of text")
    if inspect.isabstract(cls):
        missing = ", ".join(sorted(vars(cls)["__abstractmethods__"]))
        raise InputError(f"{cls.__name__} must define {missing}")
    if issubclass(cls, Scorer | Shift) and not isinstance(cls.needs, Set | list | tuple):
        raise InputError(f'{cls.__name__}.needs must be a set, such as {{"logits"}}')
    if taken := sorted(schema_of(cls).model_fields.keys() & SUITE_WORDS):
        raise InputError(f"{cls.__name__}: `{taken[0]}` is a word of suites; rename that parameter")
    return cls
