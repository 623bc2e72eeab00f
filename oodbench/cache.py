"""Stage outputs on disk: one folder a key, which appears whole or not at all."""

import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from oodbench.digests import digest, stamp_of
from oodbench.errors import writing_to
from oodbench.reads import UNCHECKABLE, Reads, state_of
from oodbench.toolkit import checkpoints

RECORD = "record.json"
USERS = "users"  # a folder with a held lock for each process that is using the cache
GATE = "gate"  # held for a moment to become one of them, and throughout by pruning
_checksums: dict[tuple[object, ...], int] = {}


@dataclass(frozen=True)
class Entry:
    folder: Path
    facts: dict[str, Any]  # what the stage reported, and the seconds that it took
    cache: "Cache"
    reads: Reads = field(default_factory=dict)  # what else it was made from


@dataclass(frozen=True)
class Cache:
    """One run's use of the cache folder.

    What a plugin reads is known only once it has run, so that cannot be in the key. An entry lists
    those reads. If one has changed, the key and their new states give the next place to look.
    """

    root: Path
    run: str = field(default_factory=lambda: uuid4().hex)

    def get(self, key: str) -> Entry | None:
        """The entry, unless it is absent or one of its files has changed."""
        entry = self.peek(key)
        return entry if entry and _is_intact(entry.folder) else None

    def peek(self, key: str) -> Entry | None:
        """As `get`, for a caller that wants the facts alone. It checks only the files' sizes."""
        return self._find(key)[1]

    def holds(self, key: str) -> bool:
        """True if a whole entry lies under this very key, whatever it was made from."""
        return _record(self.root / key) is not None

    def keys_visited(self, key: str) -> list[str]:
        """Where the search for this key leads. Only the last can hold its entry."""
        return self._find(key)[0]

    def lock(self, key: str) -> FileLock:
        path = self.root / f"{key}.lock"
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path)

    def make(
        self, key: str, compute: Callable[[Path], Mapping[str, Any]], reads: Reads | None = None
    ) -> Entry:
        """Have `compute` fill a folder for the key, unless another process does so first.

        `reads` is stored as it stands afterwards, so `compute` may add to it.
        """
        while True:
            place = self.keys_visited(key)[-1]
            with writing_to(self.root), self.lock(place):
                if entry := self.get(key):
                    return entry
                if self.keys_visited(key)[-1] == place:  # else another run filled it meanwhile
                    return self._fill(place, compute, {} if reads is None else reads)

    def _find(self, key: str) -> tuple[list[str], Entry | None]:
        visited = [key]
        while record := _record(self.root / key):
            reads = record["reads"]
            # What cannot be checked counts as changed, and so gets one new place in each run.
            now = self.run if UNCHECKABLE in reads else {name: state_of(name) for name in reads}
            if now == reads or record["run"] == self.run:
                return visited, Entry(self.root / key, record["facts"], self, reads)
            key = f"{key.partition('/')[0]}/{digest(key, now)[:32]}"
            visited.append(key)
        return visited, None

    def _fill(self, key: str, compute: Callable[[Path], Mapping[str, Any]], reads: Reads) -> Entry:
        folder, draft = self.root / key, self.root / f"{key}.draft"
        unfinished = self.root / f"{key}.checkpoints"  # unlike the draft, it outlives a failure
        for leftover in (folder, draft):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            start = time.perf_counter()
            with checkpoints.kept_in(unfinished, reads) as progress:
                facts = dict(compute(draft))
            facts["seconds"] = time.perf_counter() - start + progress.seconds_before
            files = {f.relative_to(draft).as_posix(): f for f in draft.rglob("*") if f.is_file()}
            record: dict[str, Any] = {"facts": facts, "reads": reads, "run": self.run}
            record["sizes"] = {name: file.stat().st_size for name, file in files.items()}
            record["checksums"] = {name: _checksum(file) for name, file in files.items()}
            (draft / RECORD).write_text(text := json.dumps(record))
            draft.rename(folder)
            shutil.rmtree(unfinished, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return Entry(folder, json.loads(text)["facts"], self, dict(reads))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing is pruned meanwhile."""
        with writing_to(self.root), self.lock(f"{USERS}/{GATE}"):
            own = self.lock(f"{USERS}/{uuid4().hex}")
            own.acquire()
        try:
            yield
        finally:
            own.release()
            Path(own.lock_file).unlink(missing_ok=True)

    def mark_used(self, keys: Iterable[str]) -> None:
        """Pruning goes by a folder's time."""
        for key in keys:
            for visited in self.keys_visited(key):
                with suppress(OSError):
                    os.utime(self.root / visited)


def _record(folder: Path) -> dict[str, Any] | None:
    """None if the record or one of the files that it lists is missing or cut short."""
    try:
        record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
        whole = all((folder / n).stat().st_size == size for n, size in record["sizes"].items())
        return record if whole and record.keys() >= {"facts", "reads", "checksums"} else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _is_intact(folder: Path) -> bool:
    record = _record(folder)
    return bool(record and all(_checksum(folder / n) == c for n, c in record["checksums"].items()))


def _checksum(file: Path) -> int:
    """A process reads a file for this only once, unless it is written again."""
    status = file.stat()
    identity = status.st_dev, status.st_ino, file.name, *stamp_of(file)
    if identity not in _checksums:
        checksum = 0
        with file.open("rb") as stream:
            while piece := stream.read(2**20):
                checksum = zlib.crc32(piece, checksum)
        _checksums[identity] = checksum
    return _checksums[identity]
