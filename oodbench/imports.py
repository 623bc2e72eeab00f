"""Finds the modules that a piece of code imports, by reading it and without running anything."""

import ast
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def top_level(name: str) -> str:
    return name.partition(".")[0]


def parse(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        # Importing it will fail, in the one row that does so. Until then it is just text.
        return ast.Module([ast.Expr(ast.Constant(source))], [])


def find(name: str) -> ModuleSpec | None:
    """Locate a module without importing it or its parents."""
    if name in sys.modules:
        spec: ModuleSpec | None = getattr(sys.modules[name], "__spec__", None)
        return spec
    parent = name.rpartition(".")[0]
    if not parent:
        return importlib.util.find_spec(name)
    package = find(parent)
    folders = package.submodule_search_locations if package else None
    finders = filter(None, map(pkgutil.get_importer, folders or []))
    return next(filter(None, [finder.find_spec(name) for finder in finders]), None)


def module_of(path: str) -> str | None:
    """The module that an import path such as `sklearn.svm.OneClassSVM` or `net:Net` leads into."""
    name, colon, _ = path.partition(":")
    if not all(map(str.isidentifier, name.split("."))):
        return None
    while name and not find(name):
        name = "" if colon else name.rpartition(".")[0]
    return name or None


def is_standard(name: str) -> bool:
    if top_level(name) not in sys.stdlib_module_names:
        return False
    # A user's helper may share a name, such as `statistics`, with a standard module.
    spec = find(top_level(name))
    return not (spec and spec.has_location) or Path(spec.origin or "").is_relative_to(
        sys.base_prefix
    )


def is_installed(spec: ModuleSpec) -> bool:
    return is_installed_path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))


def is_installed_path(place: str) -> bool:
    return not INSTALL_FOLDERS.isdisjoint(Path(place).parts)


@cache  # until the run ends
def installed_plugins() -> frozenset[str]:
    return frozenset(top_level(entry.module) for entry in entry_points(group="oodbench"))


@cache
def built_in_plugins() -> frozenset[str]:
    entries = entry_points(group="oodbench")
    return frozenset(top_level(e.module) for e in entries if e.dist and e.dist.name == "oodbench")


@cache  # until the run ends
def is_users(name: str) -> bool:
    """True for a notebook, a script, a plugin that is not built in, and their own modules."""
    package = top_level(name)
    if package in ("", "oodbench", *built_in_plugins()) or is_standard(name):
        return False
    if package in ("__main__", *installed_plugins()):
        return True
    return not ((spec := find(package)) and is_installed(spec))


def is_source(spec: ModuleSpec) -> bool:
    return (spec.origin or "").endswith(".py")


def reach(
    names: Iterable[str], read: Callable[[ModuleSpec], ast.Module], own_packages: Set[str] = set()
) -> dict[str, ModuleSpec]:
    """These modules and all that they import, apart from the standard library.

    An installed library is listed but not read, unless it is one of `own_packages`.
    """
    pending, found, seen = list(names), {}, set()
    while pending:
        name = pending.pop()
        if name in seen or is_standard(name):
            continue
        seen.add(name)
        spec = find(name)
        if spec and (not spec.has_location or Path(spec.origin or "").exists()):
            found[name] = spec
            if is_source(spec) and (top_level(name) in own_packages or not is_installed(spec)):
                pending += imported_by(read(spec), spec.parent or "")
    return found


def imported_by(tree: ast.AST, package: str = "") -> Iterator[str]:
    """Imports inside functions count too. Those that only type checkers see do not."""
    match tree:
        case ast.Import(names=aliases):
            yield from (name for alias in aliases for name in (alias.name, top_level(alias.name)))
        case ast.ImportFrom(module=module, names=aliases, level=level) if package or not level:
            try:
                base = importlib.util.resolve_name("." * level + (module or ""), package)
            except ImportError:
                return
            members = [f"{base}.{alias.name}" for alias in aliases]
            yield from (member if find(member) else base for member in members)
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            yield from imported_by(ast.Module(tree.orelse, []), package)
        case _:
            for child in ast.iter_child_nodes(tree):
                if not isinstance(child, ast.expr):
                    yield from imported_by(child, package)


def held_by(module: ModuleType) -> list[str]:
    """Modules in a module's globals, which covers those that it imported by a computed name."""
    return [value.__name__ for value in vars(module).values() if isinstance(value, ModuleType)]
