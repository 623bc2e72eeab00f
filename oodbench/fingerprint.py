"""Digests of code, so that a change to it gives a new cache key."""

import ast
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from uuid import uuid4

from oodbench import blind_spots, imports, libraries, observing
from oodbench.components import Component
from oodbench.digests import digest, files_digest
from oodbench.errors import InputError
from oodbench.reads import Reads

# The source that each imported module was first seen with. If its file is edited later, this
# process still runs the old code, and must not store what that makes under the new code's key.
_first_seen: dict[int, tuple[ModuleSpec, bytes]] = {}


@dataclass(frozen=True)
class Code:
    source: str  # the same on every machine for the same code
    surroundings: str  # changes with the libraries that it imports, and the place where it lies
    not_yet_imported: dict[str, bytes]
    modules: frozenset[str]  # those whose source was read
    users_files: dict[str, Path]  # of those that are neither the harness nor a built-in plugin
    libraries: frozenset[str]  # the installed packages that it imports
    reads: Reads  # what it read as it was imported
    imports_by_name: bool  # true if it imports modules by a name that it computes
    reads_unseen: bool  # true if it may open files in compiled code or in another process

    @property
    def key(self) -> str:
        return digest(self.source, self.surroundings, self.reads)

    def check_unchanged(self) -> None:
        """A module that is imported late may be newer than the source that made the key."""
        for name, source in self.not_yet_imported.items():
            if name in sys.modules and (spec := imports.find(name)) and source_of(spec) != source:
                raise InputError(f"{spec.origin} was edited during the run; run it again")


def code_of(cls: type, registered_by: str | None = None, also: Iterable[str] = ()) -> Code:
    """Digest the modules that define and register a class, and every helper that they reach.

    Comments and formatting do not count, nor do the other components in those modules.
    `also` names more modules that the class will import.
    """
    also, homes = list(also), {cls.__module__, registered_by or cls.__module__}
    own_packages = {"oodbench", *map(imports.top_level, homes)}
    sources, late, users = {}, {}, {}

    def read(spec: ModuleSpec) -> ast.Module:
        source, others = source_of(spec), frozenset[str]()
        if spec.name in homes:
            others = _other_components(spec.name, cls)
        tree, text = _without_unused(source, others)
        if spec.name == registered_by != cls.__module__ and _only_imports(tree):
            return ast.Module([], [])  # it merely gathers classes, so it cannot affect this one
        sources[spec.name] = text
        if spec.name not in sys.modules:
            late[spec.name] = source
        if imports.is_users(spec.name):
            users[spec.name] = tree
        return tree

    roots = [*homes, *also, *(base.__module__ for base in cls.__mro__)]
    roots += imports.held_by(sys.modules[cls.__module__])
    reached = imports.reach(roots, read, own_packages)
    if homes.isdisjoint(sources):
        sources[""] = uuid4().hex  # with no source to compare, nothing can be reused
    unread = [spec for name, spec in reached.items() if name not in {*sources, *homes}]
    installed = {imports.top_level(s.name) for s in unread if imports.is_installed(s)}
    if users or also:  # a script may have imported these before anything was observed
        installed = libraries.with_their_imports(installed)
    compiled = [Path(s.origin) for s in unread if s.origin and not imports.is_installed(s)]
    users_files = {name: Path(reached[name].origin or "") for name in users}
    # A copy of the code in another folder may find other files beside itself.
    places = sorted(map(str, users_files.values()))
    stamps = {name: libraries.stamp(name) for name in installed}
    used = [
        *also,
        *(package for tree in users.values() for package in blind_spots.modules_used(tree)),
    ]
    names = (name for tree in users.values() for name in blind_spots.names_in(tree))
    read_on_import = observing.read_on_import([*users, *installed])
    known = {*(f"file:{place}" for place in places), *(f"library:{name}" for name in installed)}
    return Code(
        source=digest(cls.__qualname__, sorted(sources.values())),
        surroundings=digest(stamps, files_digest(sorted(compiled)), places),
        not_yet_imported=late,
        modules=frozenset(sources.keys() - {""}),
        users_files=users_files,
        libraries=frozenset(installed),
        reads={name: state for name, state in read_on_import.items() if name not in known},
        imports_by_name=any(map(blind_spots.imports_by_name, users.values())),
        reads_unseen=blind_spots.reads_unseen(used, names),
    )


def source_of(spec: ModuleSpec) -> bytes:
    """The source that this process runs for a module, or would run if it imported it now."""
    if spec.name not in sys.modules:
        return Path(spec.origin or "").read_bytes()
    if id(spec) not in _first_seen:
        _first_seen[id(spec)] = spec, Path(spec.origin or "").read_bytes()
    return _first_seen[id(spec)][1]


def _other_components(module: str, cls: type) -> frozenset[str]:
    return frozenset(
        name
        for name, value in vars(sys.modules[module]).items()
        if isinstance(value, type) and issubclass(value, Component) and value not in cls.__mro__
    )


@cache
def _without_unused(source: bytes, classes: frozenset[str]) -> tuple[ast.Module, str]:
    """A module and its digest, leaving out those of `classes` that nothing else in it uses."""
    body = [node for node in imports.parse(source).body if not _only_lists_components(node)]
    unused = {node.name for node in body if isinstance(node, ast.ClassDef)} & classes
    while True:
        kept = [n for n in body if not (isinstance(n, ast.ClassDef) and n.name in unused)]
        tree = ast.Module(kept, [])
        used = unused and unused & {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)}
        if not used:
            return tree, digest(ast.unparse(tree))
        unused -= used


def _only_lists_components(node: ast.stmt) -> bool:
    match node:
        case ast.FunctionDef(name=name, body=[ast.Return(value=ast.List(elts=items))]):
            return name.startswith("oodbench_") and all(isinstance(i, ast.Name) for i in items)
    return False


def _only_imports(tree: ast.Module) -> bool:
    statements = tree.body[1:] if ast.get_docstring(tree) else tree.body
    return all(isinstance(node, ast.Import | ast.ImportFrom) for node in statements)
