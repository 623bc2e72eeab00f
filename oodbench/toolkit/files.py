"""Lists the files that a user's folder holds."""

from collections.abc import Iterator
from pathlib import Path


def files_under(path: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The file itself, or each file at any depth of the folder, in order. Links are followed."""
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in _above:  # a link may lead back up
        for child in sorted(path.iterdir()):
            yield from files_under(child, _above | {real})


def visible_files(folder: Path) -> list[Path]:
    """The same, without the hidden files that systems and archivers leave behind."""

    def is_hidden(file: Path) -> bool:
        return any(p.startswith(".") or p == "__MACOSX" for p in file.relative_to(folder).parts)

    return [file for file in files_under(folder) if not is_hidden(file)]


def has_content(path: Path) -> bool:
    """True for a file, and for a folder that is not empty."""
    return any(path.iterdir()) if path.is_dir() else path.is_file()
