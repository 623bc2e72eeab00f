"""Stage outputs on disk: one folder a key, which appears whole or not at all."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from oodbench.errors import writing_to
from oodbench.toolkit import checkpoints

RECORD = "record.json"
USERS = "users"  # a folder with a held lock for each process that is using the cache
GATE = "gate"  # held for a moment to become one of them, and throughout by pruning


@dataclass(frozen=True)
class Entry:
    folder: Path
    facts: dict[str, Any]  # what the stage reported, and the seconds that it took
    cache: "Cache"


@dataclass(frozen=True)
class Cache:
    root: Path

    def get(self, key: str) -> Entry | None:
        """The entry, unless it is absent or one of its files is missing or cut short."""
        folder = self.root / key
        try:
            record = json.loads((folder / RECORD).read_bytes())
            if all((folder / n).stat().st_size == size for n, size in record["sizes"].items()):
                return Entry(folder, record["facts"], self)
        except (OSError, ValueError, KeyError):
            pass
        return None

    def lock(self, key: str) -> FileLock:
        path = self.root / f"{key}.lock"
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path)

    def make(self, key: str, compute: Callable[[Path], Mapping[str, Any]]) -> Entry:
        """Have `compute` fill the key's folder, unless another process does so first."""
        folder, draft = self.root / key, self.root / f"{key}.draft"
        unfinished = self.root / f"{key}.checkpoints"  # unlike the draft, it outlives a failure
        with writing_to(self.root), self.lock(key):
            if entry := self.get(key):
                return entry
            for leftover in (folder, draft):
                shutil.rmtree(leftover, ignore_errors=True)
            draft.mkdir()
            try:
                start = time.perf_counter()
                with checkpoints.kept_in(unfinished) as progress:
                    facts = dict(compute(draft))
                facts["seconds"] = time.perf_counter() - start + progress.seconds_before
                files = filter(Path.is_file, draft.rglob("*"))
                sizes = {file.relative_to(draft).as_posix(): file.stat().st_size for file in files}
                record = json.dumps({"facts": facts, "sizes": sizes})
                (draft / RECORD).write_text(record)
                draft.rename(folder)
                shutil.rmtree(unfinished, ignore_errors=True)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return Entry(folder, json.loads(record)["facts"], self)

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
            with suppress(OSError):
                os.utime(self.root / key)
