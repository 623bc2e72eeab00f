"""Tells one installed copy of a library from another."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from uuid import uuid4

from oodbench import imports
from oodbench.digests import digest, stamp_of

# What the harness itself runs on. They read many settings of their own, and none changes a result.
FOUNDATIONS = frozenset(
    {"oodbench", "joblib", "numpy", "pandas", "pyarrow", "pydantic", "scipy", "sklearn", "torch"}
)
IMPORT = re.compile(rb"^(?:from|import) (\w+)", re.MULTILINE)
MOST_FILES_SEARCHED = 200  # a larger library would slow every run
NEVER_RUN = {"__pycache__", "include", "tests"}
_first_stamps: dict[str, str] = {}


@cache  # until the run ends
def stamp(name: str) -> str:
    """Changes when any file of the package is written. It is quick, but differs by machine."""
    found = digest([[file, stamp_of(file)] for file in _files(name)])
    if name not in sys.modules or name not in _first_stamps:
        _first_stamps[name] = found
    # After an upgrade in mid-process, nobody can say which copy runs, so nothing may be reused.
    return found if found == _first_stamps[name] else uuid4().hex


def source(name: str) -> str:
    """A digest of the package's Python files, which is the same on every machine."""
    return _source(name, stamp(name))


def version(name: str) -> str:
    """Empty if the package states none."""
    if isinstance(stated := getattr(sys.modules.get(name), "__version__", None), str):
        return str(stated)
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""


def with_their_imports(names: Iterable[str]) -> set[str]:
    """These libraries, and those that they always import, at any depth."""
    found = list(names)
    for name in found:
        if name not in FOUNDATIONS:
            found += sorted(_imports(name, stamp(name)) - {*found})
    return set(found)


def owner_of(file: Path) -> str:
    """The name of the top-level package or module that an installed file belongs to."""
    folder = next(p for p in file.parents if p.name in imports.INSTALL_FOLDERS)
    return file.relative_to(folder).parts[0].partition(".")[0]


@cache
def _imports(name: str, _stamp: str) -> set[str]:
    files = _python_files(name)
    if len(files) > MOST_FILES_SEARCHED:
        return set()
    named = {each.decode() for file in files for each in IMPORT.findall(file.read_bytes())}
    specs = filter(None, map(imports.find, named - {*sys.stdlib_module_names}))
    return {spec.name for spec in specs if imports.is_installed(spec)}


@cache
def _source(name: str, _stamp: str) -> str:
    content = hashlib.sha256()
    for file in _python_files(name):
        content.update(file.read_bytes())
    return content.hexdigest()


def _python_files(name: str) -> list[Path]:
    return [Path(file) for file in _files(name) if file.endswith(".py")]


def _files(name: str) -> Iterator[str]:
    if not (spec := imports.find(name)):
        return
    if spec.submodule_search_locations is None and spec.origin:
        yield spec.origin
    for package in spec.submodule_search_locations or []:
        for folder, inner, files in os.walk(package):
            inner[:] = sorted({*inner} - NEVER_RUN)
            yield from (f"{folder}{os.sep}{file}" for file in sorted(files))
