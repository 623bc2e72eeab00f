"""Imports plugin files as they stand on disk now, even in a process that has run them before."""

import hashlib
import sys
from importlib import invalidate_caches
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

# Each plugin folder put on sys.path, with the modules that were imported before it was.
_folders: dict[str, set[str]] = {}


def import_file(file: Path) -> ModuleType:
    """A plugin file may import the modules that lie beside it."""
    folder = str(file.parent)
    if folder not in _folders:
        _folders[folder] = set(sys.modules)
        sys.path.append(folder)  # last, so that a stray `random.py` there replaces nothing
    name = "oodbench_file_" + hashlib.sha256(bytes(file)).hexdigest()[:12]
    spec = spec_from_loader(name, SourceFileLoader(name, str(file)))
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    # Bytecode files are stamped to the second, so they can hide a quick edit: keep out of them.
    was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = was_off
    return module


def forget_helpers() -> None:
    """Drop the modules that earlier plugin files brought in from their own folders."""
    for folder, already_there in _folders.items():
        for name in set(sys.modules) - already_there:
            top = name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
            beside = file == Path(folder, f"{top}.py") or file.is_relative_to(Path(folder, top))
            if beside and top not in already_there:
                del sys.modules[name]
        if folder in sys.path:
            sys.path.remove(folder)
    _folders.clear()
    invalidate_caches()
