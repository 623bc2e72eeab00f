"""Imports plugin files and their helpers as they stand on disk, even in a long-lived process."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from importlib import invalidate_caches
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from oodbench import imports
from oodbench.errors import InputError
from oodbench.fingerprint import source_of

# What `release` must undo.
_folders: list[str] = []
_helpers: set[str] = set()
_displaced: dict[str, ModuleType] = {}


def prepare(files: Sequence[Path], installed: Set[str]) -> None:
    """Make the files' folders importable, and set aside any older import of their helpers."""
    release()
    for folder in map(str, dict.fromkeys(file.parent for file in files)):
        _folders.append(folder)
        sys.path.append(folder)  # last, so that a stray `random.py` there replaces nothing
    invalidate_caches()
    for file in files:
        _helpers.update(_helper_packages(_reached(file).values(), installed))
    _displaced.update(_unload(_helpers))
    for spec in (spec for file in files for spec in _reached(file).values()):
        if imports.top_level(spec.name) in _helpers and spec.cached:
            with suppress(OSError):  # bytecode is stamped to the second, which can hide an edit
                Path(spec.cached).unlink()


def import_file(file: Path, installed: Set[str]) -> ModuleType:
    for name, found in _reached(file).items():
        beside = file.parent.joinpath(*name.split("."))
        for own in filter(Path.is_file, [beside.with_suffix(".py"), beside / "__init__.py"]):
            if found.origin and not own.samefile(found.origin) and not imports.is_installed(found):
                raise InputError(f"`{name}` could mean {own} or {found.origin}; rename one")
    name = "oodbench_file_" + hashlib.sha256(bytes(file)).hexdigest()[:12]
    spec = spec_from_file_location(name, file)
    if spec is None:
        raise InputError("a plugin file's name must end in .py")
    module = sys.modules[name] = module_from_spec(spec)
    was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(source_of(spec), str(file), "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = was_off
        # Only now are helpers known that the file finds through sys.path, or by a computed name.
        reached = _reached(file, imports.held_by(module))
        _helpers.update(_helper_packages(reached.values(), installed))
    return module


def release() -> None:
    """Give the process its own modules and search path back."""
    _unload(_helpers)
    sys.modules.update(_displaced)
    for folder in _folders:
        with suppress(ValueError):
            last = len(sys.path) - 1 - sys.path[::-1].index(folder)
            del sys.path[last]
    for record in (_folders, _helpers, _displaced):
        record.clear()


def _reached(file: Path, also: Iterable[str] = ()) -> dict[str, ModuleSpec]:
    def read(spec: ModuleSpec) -> ast.Module:
        return imports.parse(Path(spec.origin or "").read_bytes())

    return imports.reach([*imports.imported_by(imports.parse(file.read_bytes())), *also], read)


def _helper_packages(reached: Iterable[ModuleSpec], installed: Set[str]) -> set[str]:
    """The user's own packages. Installed plugins and compiled code cannot be imported twice."""
    local = {imports.top_level(spec.name) for spec in reached if not imports.is_installed(spec)}
    compiled = {
        imports.top_level(name)
        for name, module in list(sys.modules.items())
        if imports.top_level(name) in local
        and str(getattr(module, "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES))
    }
    return local - compiled - installed - {"oodbench", "__main__"}


def _unload(packages: Set[str]) -> dict[str, ModuleType]:
    names = [name for name in sys.modules if imports.top_level(name) in packages]
    return {name: sys.modules.pop(name) for name in names}
