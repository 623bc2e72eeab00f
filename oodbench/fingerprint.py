"""Digests of code and files, so that a change to either gives a new cache key."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from uuid import uuid4

from oodbench import imports
from oodbench.components import Component
from oodbench.errors import InputError
from oodbench.toolkit.files import files_under

# The source that each imported module was first seen with. If its file is edited later, this
# process still runs the old code, and must not store what that makes under the new code's key.
_first_seen: dict[int, tuple[ModuleSpec, bytes]] = {}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    """Changes when a file at or under one of the paths is written, added or removed."""
    stats = {str(file): file.stat() for path in paths for file in _files(path)}
    return digest([[name, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in stats.items()])


def content_digest(path: Path) -> str:
    """The same for a copy of the file or folder on another machine."""
    contents = {}
    for file in _files(path):
        with file.open("rb") as stream:
            name = file.relative_to(path).as_posix()
            contents[name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return digest(contents)


def _files(path: Path) -> Iterator[Path]:
    return filter(Path.is_file, files_under(path))


@dataclass(frozen=True)
class Code:
    source: str  # the same on every machine for the same code
    libraries: str  # changes when a library that the code imports is installed again
    not_yet_imported: dict[str, bytes]
    modules: frozenset[str]  # those whose source was read

    @property
    def key(self) -> str:
        return digest(self.source, self.libraries)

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
    homes = {cls.__module__, registered_by or cls.__module__}
    own_packages = {"oodbench", *map(imports.top_level, homes)}
    sources, late = {}, {}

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
        return tree

    roots = [*homes, *also, *(base.__module__ for base in cls.__mro__)]
    roots += imports.held_by(sys.modules[cls.__module__])
    reached = imports.reach(roots, read, own_packages)
    if homes.isdisjoint(sources):
        sources[""] = uuid4().hex  # with no source to compare, nothing can be reused
    # Installing a library writes all of its files anew, so those that are imported tell enough.
    unread = [s.origin for n, s in reached.items() if n not in {*sources, *homes} and s.origin]
    libraries = files_digest(map(Path, sorted(unread)))
    source = digest(cls.__qualname__, sorted(sources.values()))
    return Code(source, libraries, late, frozenset(sources.keys() - {""}))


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
