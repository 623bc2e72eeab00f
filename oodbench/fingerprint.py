"""Digests of code and files, so that a change to either gives a new cache key."""

import ast
import hashlib
import importlib.util
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from uuid import uuid4

from oodbench.components import Component

# The source that each imported module was first seen with. If its file is edited later, this
# process still runs the old code, and must not store what that makes under the new code's key.
_first_seen: dict[int, tuple[ModuleSpec, bytes]] = {}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    """Changes when a file at or under one of the paths is written, added or removed."""
    stamps = []
    for path in paths:
        # Unlike "**/*", these patterns also look inside a subfolder that is a symbolic link.
        for file in sorted({path, *path.glob("*"), *path.glob("*/**/*")}):
            if file.is_file():
                stat = file.stat()
                stamps.append([str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    return digest(stamps)


@dataclass(frozen=True)
class Code:
    source: str  # the same on every machine for the same code
    libraries: str  # changes when a library that the code imports is installed again


def code_of(cls: type, registered_by: str | None = None) -> Code:
    """Digest the module that defines a class, and every helper module that it reaches.

    Imports are read from the source, so those inside functions count too. Comments and
    formatting do not count, nor do the other components in the same file.
    """
    home = sys.modules[cls.__module__]
    if registered_by and vars(home).get(cls.__name__) is not cls:
        home = sys.modules[registered_by]  # a factory made the class, from what its caller gave
    own_packages = {home.__name__.partition(".")[0], "oodbench"}
    pending = [home.__name__, *(base.__module__ for base in cls.__mro__), *_held_modules(home)]
    sources, libraries, seen = [], set(), set()
    while pending:
        name = pending.pop()
        top = name.partition(".")[0]
        if name in seen:
            continue
        seen.add(name)
        package, spec = _find(top), _find(name)
        if name != home.__name__ and (package is None or _is_standard(package)):
            continue
        if package and top not in own_packages and _is_installed(package):
            libraries.add(_library_file(package, spec))
        elif spec is None:
            # With no source to compare, nothing that the class made can be reused.
            sources += [uuid4().hex] if name == home.__name__ else []
        elif spec.origin and spec.origin.endswith(".py"):
            others = _other_components(home, cls) if name == home.__name__ else frozenset()
            text, imports = _analyse(_source(spec), others)
            sources.append(text)
            pending += _imported_modules(imports, spec)
        elif spec.origin:
            libraries.add(Path(spec.origin))
    return Code(digest(cls.__qualname__, sorted(sources)), files_digest(sorted(libraries)))


def _find(name: str) -> ModuleSpec | None:
    """Locate a module without importing it or its parents."""
    if name in sys.modules:
        module = sys.modules[name]
        spec: ModuleSpec | None = getattr(module, "__spec__", None)
        return spec
    parent = name.rpartition(".")[0]
    if not parent:
        return importlib.util.find_spec(name)
    package = _find(parent)
    folders = package.submodule_search_locations if package else None
    return PathFinder.find_spec(name, list(folders)) if folders else None


def _is_standard(package: ModuleSpec) -> bool:
    # A user's helper may share a name, such as `statistics`, with a standard module.
    origin = Path(package.origin or "")
    in_python = not package.has_location or origin.is_relative_to(sys.base_prefix)
    return package.name in sys.stdlib_module_names and in_python


def _is_installed(package: ModuleSpec) -> bool:
    place = package.origin or next(iter(package.submodule_search_locations or []), "")
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)


def _library_file(package: ModuleSpec, module: ModuleSpec | None) -> Path:
    """A file that is written anew whenever the library is installed."""
    return Path(package.origin or (module and module.origin) or sys.executable)


def _source(spec: ModuleSpec) -> bytes:
    if id(spec) not in _first_seen:
        _first_seen[id(spec)] = spec, Path(spec.origin or "").read_bytes()
    return _first_seen[id(spec)][1]


def _held_modules(module: ModuleType) -> list[str]:
    """Modules in a module's globals, which covers those that it imported by a computed name."""
    held = [value for value in vars(module).values() if isinstance(value, ModuleType)]
    return [value.__name__ for value in held]


def _other_components(module: ModuleType, cls: type) -> frozenset[str]:
    return frozenset(
        name
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Component) and value not in cls.__mro__
    )


@cache
def _analyse(
    source: bytes, others: frozenset[str]
) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    """A module's digest and imports, leaving out the classes in `others` that nothing uses."""
    body = [node for node in ast.parse(source).body if not _only_lists_components(node)]
    unused = {node.name for node in body if isinstance(node, ast.ClassDef)} & others
    while True:
        kept = [n for n in body if not (isinstance(n, ast.ClassDef) and n.name in unused)]
        tree = ast.Module(kept, [])
        used = unused & {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        if not used:
            return digest(ast.unparse(tree)), list(_imports(kept))
        unused -= used


def _only_lists_components(node: ast.stmt) -> bool:
    match node:
        case ast.FunctionDef(name=name, body=[ast.Return(value=ast.List(elts=items))]):
            return name.startswith("oodbench_") and all(isinstance(i, ast.Name) for i in items)
    return False


def _imports(nodes: Iterable[ast.AST]) -> Iterator[ast.Import | ast.ImportFrom]:
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif isinstance(node, ast.If) and ast.unparse(node.test).split(".")[-1] == "TYPE_CHECKING":
            yield from _imports(node.orelse)
        else:
            yield from _imports(ast.iter_child_nodes(node))


def _imported_modules(imports: list[ast.Import | ast.ImportFrom], spec: ModuleSpec) -> list[str]:
    names = []
    for node in imports:
        if isinstance(node, ast.Import):
            names += [n for alias in node.names for n in (alias.name, alias.name.partition(".")[0])]
        elif spec.parent or not node.level:
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), spec.parent)
            members = [f"{base}.{alias.name}" for alias in node.names]
            names += [member if _find(member) else base for member in members]
    return names
