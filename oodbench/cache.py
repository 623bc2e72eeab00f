"""Stage outputs on disk: one folder a key, which appears whole or not at all."""

import json
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from oodbench.toolkit import checkpoints

RECORD = "record.json"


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
        with self.lock(key):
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
                sizes = {file.name: file.stat().st_size for file in draft.iterdir()}
                record = json.dumps({"facts": facts, "sizes": sizes})
                (draft / RECORD).write_text(record)
                draft.rename(folder)
                shutil.rmtree(unfinished, ignore_errors=True)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return Entry(folder, json.loads(record)["facts"], self)
