"""Imports plugin files and their helpers as they stand on disk, even in a long-lived process."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from importlib import invalidate_caches
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from oodbench import imports, libraries, observing
from oodbench.errors import InputError
from oodbench.fingerprint import source_of

PREFIX = "oodbench_file_"  # of the module that a plugin file becomes
# What `release` must undo.
_folders: list[str] = []
_helpers: set[str] = set()
_displaced: dict[str, ModuleType] = {}


def prepare(files: Sequence[Path]) -> None:
    """Make the files' folders importable, and set aside any older import of their helpers."""
    release()
    for file in files:
        _add_folder(file.parent)
    for file in files:
        _renew(_imports_of(file))


def expose(folder: Path, module: str) -> None:
    """The same for a module of the user's that a parameter names."""
    _add_folder(folder)
    _renew([module])
    _refuse_namesakes(folder, _reached([module]))
    if (found := imports.find(module)) and not Path(found.origin or "").is_relative_to(folder):
        raise InputError(f"`{module}` could mean the one in {folder} or {found.origin}; rename it")


def adopt(modules: Iterable[str]) -> None:
    """For a worker, which is new, and so reads these from their files."""
    _helpers.update(map(imports.top_level, modules))


def adopt_imported(modules: Iterable[str]) -> None:
    """For modules that a plugin imported by a computed name: the next run reads them again."""
    specs = [spec for name in modules if (spec := imports.find(name))]
    _helpers.update(packages := _helper_packages(specs))
    _remove_bytecode(spec for spec in specs if imports.top_level(spec.name) in packages)


def is_fresh(module: str) -> bool:
    """True if the module was read from its file for this run."""
    return module.startswith(PREFIX) or imports.top_level(module) in _helpers


def _add_folder(folder: Path) -> None:
    if str(folder) not in _folders:
        _folders.append(str(folder))
        sys.path.append(str(folder))  # last, so that a stray `random.py` there replaces nothing
        invalidate_caches()


def _renew(modules: Sequence[str]) -> None:
    packages = _helper_packages(_reached(modules).values()) - _helpers
    _helpers.update(packages)
    _displaced.update(_unload(packages))
    _remove_bytecode(s for s in _reached(modules).values() if imports.top_level(s.name) in packages)


def _remove_bytecode(specs: Iterable[ModuleSpec]) -> None:
    """It is stamped to the second, which can hide an edit."""
    for spec in specs:
        if spec.cached:
            with suppress(OSError):
                Path(spec.cached).unlink()


def _refuse_namesakes(folder: Path, reached: Mapping[str, ModuleSpec]) -> None:
    for name, found in reached.items():
        beside = folder.joinpath(*name.split("."))
        for own in filter(Path.is_file, [beside.with_suffix(".py"), beside / "__init__.py"]):
            if found.origin and not own.samefile(found.origin) and not imports.is_installed(found):
                raise InputError(f"`{name}` could mean {own} or {found.origin}; rename one")


def import_file(file: Path) -> ModuleType:
    _refuse_namesakes(file.parent, _reached(_imports_of(file)))
    name = PREFIX + hashlib.sha256(bytes(file)).hexdigest()[:12]
    spec = spec_from_file_location(name, file)
    if spec is None:
        raise InputError("a plugin file's name must end in .py")
    module = sys.modules[name] = module_from_spec(spec)
    was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        code = compile(source_of(spec), str(file), "exec")
        adopt_imported(observing.importing(lambda: exec(code, vars(module)))[1])
    finally:
        sys.dont_write_bytecode = was_off
        # Only now are helpers known that the file finds through sys.path, or by a computed name.
        reached = _reached([*_imports_of(file), *imports.held_by(module)])
        _helpers.update(_helper_packages(reached.values()))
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
    observing.forget()
    for remembering in (imports.installed_plugins, imports.is_users, libraries.stamp):
        remembering.cache_clear()


def _imports_of(file: Path) -> list[str]:
    return list(imports.imported_by(imports.parse(file.read_bytes())))


def _reached(modules: Iterable[str]) -> dict[str, ModuleSpec]:
    def read(spec: ModuleSpec) -> ast.Module:
        return imports.parse(Path(spec.origin or "").read_bytes())

    return imports.reach(modules, read)


def _helper_packages(reached: Iterable[ModuleSpec]) -> set[str]:
    """The user's own packages. Installed plugins and compiled code cannot be imported twice."""
    local = {imports.top_level(spec.name) for spec in reached if not imports.is_installed(spec)}
    compiled = {
        imports.top_level(name)
        for name, module in list(sys.modules.items())
        if imports.top_level(name) in local
        and str(getattr(module, "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES))
    }
    return local - compiled - imports.installed_plugins() - {"oodbench", "__main__"}


def _unload(packages: Set[str]) -> dict[str, ModuleType]:
    names = [name for name in sys.modules if imports.top_level(name) in packages]
    return {name: sys.modules.pop(name) for name in names}
