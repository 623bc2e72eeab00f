"""Digests of plain data and of files."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from oodbench.toolkit.files import files_under


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def stamp_of(file: str | Path) -> tuple[int, ...]:
    """Changes whenever the file is written. It is empty if there is no such file."""
    try:
        status = os.stat(file)  # noqa: PTH116 (a library has thousands, and Path is slower)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def files_digest(paths: Iterable[Path]) -> str:
    """Changes when a file at or under one of the paths is written, added or removed."""
    return digest([[str(file), *stamp_of(file)] for path in paths for file in _files(path)])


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
