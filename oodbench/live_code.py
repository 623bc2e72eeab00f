"""Digests a class that has no file to speak for it, such as one from a notebook.

It reads the objects that will run: each method's bytecode, and the globals and enclosed variables
that it names. So running a cell again reuses the cache, and changing a global does not.
"""

import dis
import hashlib
import pickle
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any
from uuid import uuid4

from oodbench import blind_spots, imports, plugin_files
from oodbench.components import Component
from oodbench.digests import digest
from oodbench.fingerprint import Code, code_of

# What Python keeps about a class or a module, and which has no bearing on what it does.
BOOKKEEPING = {"__dict__", "__weakref__", "_abc_impl", "__firstlineno__", "__doc__", "__module__"}
BOOKKEEPING |= {"__builtins__", "__loader__", "__spec__", "__warningregistry__", "__slotnames__"}
BOOKKEEPING |= {"__annotate_func__", "__annotations_cache__"}  # from Python 3.14
REACH_ANYTHING = {"globals", "eval", "exec", "__import__", "import_module", "importlib"}
CACHED: Any = type(cache(len))


def code_of_object(cls: type, also: Iterable[str] = ()) -> Code:
    """The code of a class that came from Python, and not from a hook."""
    if not _is_live(cls):
        return code_of(cls, also=also)
    content, modules, names = _read(cls)
    rest = code_of(Component, also=[*modules, *also])
    unseen = rest.reads_unseen or blind_spots.reads_unseen([], names)
    return replace(rest, source=digest(content, rest.source), reads_unseen=unseen)


def same_state(one: object, other: object) -> bool:
    return one is other or _read(one)[0] == _read(other)[0]


def _read(value: object) -> tuple[str, set[str], set[str]]:
    """A digest of the value, the modules with files that it refers to, and its code's names."""
    content = hashlib.sha256()
    reader = _Reader(SimpleNamespace(write=content.update), protocol=5)
    reader.modules, reader.names = set(), set()
    try:
        reader.dump(value)
    except Exception:  # any object may refuse to be read; nothing can then be reused
        return uuid4().hex, set(), set()
    return content.hexdigest(), reader.modules, reader.names


def _is_live(definition: type | FunctionType) -> bool:
    return "<" in definition.__qualname__ or is_live_module(definition.__module__ or "builtins")


def is_live_module(name: str) -> bool:
    """A user's own module may have been imported before its file was last edited."""
    package = imports.top_level(name)
    if package in {"oodbench", *imports.installed_plugins()} or plugin_files.is_fresh(name):
        return False
    spec = imports.find(package)
    return name == "__main__" or not (
        imports.is_standard(name) or (spec and imports.is_installed(spec))
    )


class _Reader(pickle.Pickler):
    """Walks everything that an object holds. Its output is only hashed, and never loaded."""

    modules: set[str]
    names: set[str]

    def persistent_id(self, value: object) -> object:
        # A set's order differs from one process to the next.
        return sorted(value, key=repr) if isinstance(value, set | frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        # As an object's state, the parts may refer back to the object itself.
        parts = self._parts(value)
        return NotImplemented if parts is None else (SimpleNamespace, (), {"parts": parts})

    def _parts(self, value: Any) -> object:
        match value:
            case type() if _is_live(value):
                return value.__qualname__, value.__bases__, _members(value)
            case FunctionType() if _is_live(value):
                enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
                defaults = value.__defaults__, value.__kwdefaults__
                return value.__code__, defaults, enclosed, vars(value), self._globals(value)
            case type() | FunctionType():
                self.modules.add(value.__module__ or "builtins")
            case ModuleType() if is_live_module(value.__name__):
                return _members(value)
            case ModuleType():
                self.modules.add(value.__name__)
                return value.__name__
            case CodeType():
                keywords = (c for c in value.co_consts if isinstance(c, tuple))  # of its calls
                self.names |= {*value.co_names, *(str(name) for each in keywords for name in each)}
                arguments = value.co_varnames, value.co_argcount, value.co_kwonlyargcount
                steps = value.co_code, value.co_exceptiontable
                return steps, value.co_consts, value.co_names, arguments
            case property():
                return value.fget, value.fset
            case cached_property():
                return value.func
            case MappingProxyType():
                return dict(value)
            case _ if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
                content = value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
                return str(value.dtype), tuple(value.shape), hashlib.sha256(content).digest()
            case staticmethod() | classmethod():
                return type(value).__name__, value.__func__
            case _ if isinstance(value, CACHED):
                value.cache_clear()  # it may hold what it once read from a file
                return value.__wrapped__
        return None

    def _globals(self, function: FunctionType) -> dict[str, object]:
        found = {}
        for step in _instructions(function.__code__):
            name = step.argval
            if step.opname == "IMPORT_NAME":
                if not name or is_live_module(name):
                    raise pickle.PicklingError("it imports the user's own code as it runs")
                self.modules.add(name)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                if name in REACH_ANYTHING:
                    raise pickle.PicklingError("it looks code up by a computed name")
                found[name] = function.__globals__.get(name)
        return found


def _members(holder: type | ModuleType) -> dict[str, object]:
    return {name: value for name, value in vars(holder).items() if name not in BOOKKEEPING}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
