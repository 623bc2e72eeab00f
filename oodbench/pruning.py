"""Lists what the cache holds, and deletes what is no longer wanted.

The cache folder may hold other people's files. Only a name of the cache's own form counts, no link
is followed, and of a finished entry only the files that its record lists are deleted.
"""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from oodbench.cache import GATE, RECORD, USERS, Cache
from oodbench.errors import InputError

KINDS = {
    "load": "parsed data",
    "split": "splits",
    "withhold": "splits for tuning",
    "audit": "data audits",
    "train": "trained encoders",
    "encode": "features and logits",
    "shift": "shifted units",
    "part": "trained parts of scorers",
    "trial": "tuning trials",
    "score": "scores",
    "evaluate": "metrics",
    "section": "leaderboard tables",
    "code": "plugin files for workers",
}
NAME = re.compile(r"[0-9a-f]{32}(\.draft|\.checkpoints)?")
LOCKS = "[0-9a-f]" * 32 + ".lock"
DAY = 86_400


@dataclass(frozen=True)
class Item:
    """An entry, or what a killed run left."""

    folder: Path
    files: list[Path]  # those that the cache wrote
    size: int
    used: float  # the time of the last run that needed it
    useless: bool  # a draft, or an entry that is damaged

    @property
    def kind(self) -> str:
        return self.folder.parent.name

    def delete(self) -> None:
        for file in self.files:  # the record goes last, so that an interrupted pruning can go on
            file.unlink(missing_ok=True)
        folders = {p for file in self.files for p in file.parents if p.is_relative_to(self.folder)}
        for folder in sorted({self.folder, *folders}, reverse=True):
            with suppress(OSError):  # it stays if somebody keeps other files in it
                folder.rmdir()


def items(cache: Cache) -> list[Item]:
    found = []
    for kind in _kind_folders(cache):
        for folder in sorted(kind.iterdir()):
            if NAME.fullmatch(folder.name) and folder.is_dir() and not folder.is_symlink():
                with suppress(FileNotFoundError):  # a run may be renaming it
                    found += _item(cache, folder)
    return found


def prune(
    cache: Cache,
    days: float | None,
    most_bytes: int | None,
    kinds: Sequence[str],
    dry_run: bool = False,
) -> list[Item]:
    """Of these kinds, what is useless or older than `days`, then the oldest until the rest fit."""
    if not _kind_folders(cache):
        return []
    with _alone(cache):
        everything = sorted(items(cache), key=lambda item: (not item.useless, item.used))
        left, doomed = sum(item.size for item in everything), []
        for item in (item for item in everything if item.kind in kinds):
            old = days is not None and (not days or item.used < time.time() - days * DAY)
            if item.useless or old or (most_bytes is not None and left > most_bytes):
                doomed.append(item)
                left -= item.size
        for item in [] if dry_run else doomed:
            item.delete()
        for lock in [] if dry_run else [p for k in _kind_folders(cache) for p in k.glob(LOCKS)]:
            if not (lock.with_suffix("").exists() or lock.is_symlink() or lock.stat().st_size):
                lock.unlink()
    return doomed


def _kind_folders(cache: Cache) -> list[Path]:
    folders = (cache.root / kind for kind in KINDS)
    return [folder for folder in folders if folder.is_dir() and not folder.is_symlink()]


def _item(cache: Cache, folder: Path) -> list[Item]:
    """Nothing if there is no sign that the cache made the folder."""
    useless = folder.suffix == ".draft" or not (
        folder.suffix or cache.holds(f"{folder.parent.name}/{folder.name}")
    )
    try:
        names = [*json.loads((folder / RECORD).read_bytes())["sizes"], RECORD]
        listed = [folder / name for name in names if ".." not in PurePosixPath(name).parts]
    except (OSError, ValueError, KeyError, TypeError):
        if not folder.with_suffix(".lock").is_file():
            return []
        listed = sorted(folder.rglob("*"))
    real = folder.resolve()
    files = [f for f in listed if f.is_file() and f.resolve().is_relative_to(real)]
    size = sum(file.stat().st_size for file in files)
    return [Item(folder, files, size, folder.stat().st_mtime, useless)]


@contextmanager
def _alone(cache: Cache) -> Iterator[None]:
    with cache.lock(f"{USERS}/{GATE}"):
        for file in (cache.root / USERS).glob(LOCKS):
            try:
                with FileLock(file, timeout=0):
                    pass
            except Timeout:
                raise InputError(
                    f"a run is using {cache.root}, so nothing was deleted; prune when it has ended"
                ) from None
            file.unlink(missing_ok=True)  # its process was killed
        yield
