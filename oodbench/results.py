"""Stored results: a JSON file and a table of unit scores for each protocol, method and seed.

    OUT/results/SUITE-PROTOCOL/METHOD-VARIANT/seed-0.json
    OUT/results/SUITE-PROTOCOL/units/DIGEST.parquet      what the methods' tables have in common

A variant is one choice of settings and code. Variants never share a folder, so a row never
mixes them, and a run with fewer seeds never overwrites a fuller one.
"""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Self
from uuid import uuid4

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError, model_validator
from pydantic_core import to_json

from oodbench.errors import writing_to
from oodbench.fingerprint import digest

FORMAT: Literal[1] = 1
SHARED = "units"
RESULT_FILES = "results/*/*/seed-*.json"
SHORT_DIGEST = "[0-9a-f]" * 12
LOCK = ".oodbench.lock"
DRAFTS = f".{'[0-9a-f]' * 32}.draft"


class Protocol(BaseModel):
    """What methods must share for their figures to be comparable."""

    task: str
    version: int
    data: str  # a digest of the content
    split: str  # a digest of the split that the rule gives for seed 0

    @property
    def id(self) -> str:
        return digest(self.model_dump())[:8]


class StoredThreshold(BaseModel):
    value: float | None  # None is an infinite threshold
    note: str
    details: dict[str, float | None]
    by_class: list[float | None] = []  # in place of `value`, one for each predicted class

    @property
    def levels(self) -> list[float]:
        return [math.inf if value is None else value for value in self.by_class or [self.value]]


class Tuning(BaseModel):
    on: Literal["pool", "classes"]
    picked: str  # the label of a candidate, such as "k=5"
    settings: dict[str, Any]  # the values that it gives the tuned parameters
    auroc: dict[str, float]  # of each candidate, on validation data


class Trace(BaseModel):
    group: str
    every: int  # the number of windows whose highest score each point is
    scores: list[float]


class ShiftCounts(BaseModel):
    tried: int
    kept: int  # those that fooled the model


class Result(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1]
    suite: str
    protocol: Protocol
    method: str
    seed: int
    settings: dict[str, dict[str, Any]]  # of the dataset, encoder, shifts, scorer and calibrator
    code: dict[str, str]  # a digest of the source of each of those, and of the harness
    classes: list[str]
    units: dict[str, int]
    groups: dict[str, int]  # positive test units, by kind
    too_short: dict[str, int]
    notes: list[str]
    metrics: dict[str, FiniteFloat | None]
    thresholds: dict[str, StoredThreshold]
    encoder_report: dict[str, float | None]
    timings: dict[str, FiniteFloat]
    environment: dict[str, dict[str, Any]]
    pretrained: bool = False
    trained_on: list[str] = []  # the kinds of outlier that the scorer was handed
    averages: dict[str, list[str]] = {}  # the kinds behind figures such as auroc/unseen
    shifts: dict[str, ShiftCounts] = {}
    scorer_report: dict[str, float | None] = {}
    pictures: dict[str, str] = {}  # PNG files beside this one
    tuning: Tuning | None = None
    traces: dict[str, Trace] = {}  # of a few test runs, by id
    paper: str = ""  # the scorer's
    command: str = ""  # that makes this row, but for its seeds; none if it came from Python
    unit_scores: str = ""  # the Parquet file beside this one
    unit_list: str = ""  # the shared Parquet file with the other columns, if that lacks them
    conformal_p_values: bool = False  # true if those follow from the scores, and so are left out

    @model_validator(mode="before")
    @classmethod
    def _joins_the_metrics_by_kind(cls, fields: Any) -> Any:
        match fields:
            case {"metrics": dict(overall), "metrics_by_kind": dict(nested), **rest}:
                if all(isinstance(kinds, dict) for kinds in nested.values()):
                    by_kind = {f"{m}/{kind}": v for m in nested for kind, v in nested[m].items()}
                    return rest | {"metrics": overall | by_kind}
        return fields

    @model_validator(mode="after")
    def _has_the_metrics_that_pages_rely_on(self) -> Self:
        rates = [
            f"{r}@{a}" for a in self.thresholds for r in ("detection_rate", "false_alarm_rate")
        ]
        if missing := [
            name for name in ("auroc", "fpr95", *rates) if self.metrics.get(name) is None
        ]:
            raise ValueError(f"the metric {missing[0]} is missing")
        if not (self.thresholds and all(0 < float(alpha) < 1 for alpha in self.thresholds)):
            raise ValueError("it should have a threshold for each alpha")
        if not all("name" in self.settings.get(k, {}) for k in ("dataset", "encoder", "scorer")):
            raise ValueError("it should name its dataset, encoder and scorer")
        return self

    @property
    def variant(self) -> str:
        return digest(self.suite, self.method, self.settings, self.code)[:8]

    def folder(self, out: Path) -> Path:
        table = f"{_slug(self.suite)}-{self.protocol.id}"
        return out / "results" / table / f"{_slug(self.method)}-{self.variant}"

    def file(self, out: Path) -> Path:
        return self.folder(out) / f"seed-{self.seed}.json"

    def unit_files(self, out: Path) -> list[Path]:
        """Any shared file, and then its own."""
        folder = self.folder(out)
        shared = [folder.parent / SHARED / Path(self.unit_list).name] if self.unit_list else []
        return [*shared, folder / Path(self.unit_scores).name]

    def damaged_file(self, out: Path) -> str | None:
        """A line about a file of its units that is missing, or not the one that its name says."""
        if not self.unit_scores.startswith(f"seed-{self.seed}."):
            return f"{self.file(out)}: its unit scores are those of another seed"
        for file in self.unit_files(out):
            if not (file.is_file() and file.stem.endswith(_digest(file.read_bytes()))):
                return f"{self.file(out)}: its units in {file} are missing or have changed"
        return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@contextmanager
def changing(out: Path) -> Iterator[None]:
    """One writer at a time. The lock is in the folder, since runs need not share a cache."""
    with writing_to(out), FileLock(out / LOCK):
        _remove_drafts(out, "")
        yield


def store(out: Path, row: list[tuple[Result, Path]]) -> None:
    """Save one method's results, each with the cache folder of its unit scores and pictures."""
    first = row[0][0]
    folder = first.folder(out)
    for result, made in row:
        prefix = f"seed-{result.seed}."
        result.unit_list = _copy(made / result.unit_list, folder.parent / SHARED, "")
        result.unit_scores = _copy(made / result.unit_scores, folder, prefix)
        pictures = result.pictures if result is first else {}  # pages show one seed's
        result.pictures = {name: _copy(made / f, folder, prefix) for name, f in pictures.items()}
        write_atomically(result.file(out), _as_text(result).encode())
        _remove_files(folder, result.seed, keep={result.unit_scores, *result.pictures.values()})
    for other in folder.parent.glob(f"{_slug(first.method)}-*"):
        if other != folder:
            _retire_if_superseded(other, folder, first)


def _as_text(result: Result) -> str:
    """A line a key, and each metric's name once, to keep a leaderboard small."""
    fields = result.model_dump(mode="json", exclude_defaults=True)
    fields["metrics"], fields["metrics_by_kind"] = {}, {}
    for name, value in result.metrics.items():
        metric, slash, kind = name.partition("/")
        if slash:
            fields["metrics_by_kind"].setdefault(metric, {})[kind] = value
        else:
            fields["metrics"][name] = value
    lines = (f'"{key}": {to_json(value).decode()}' for key, value in fields.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _retire_if_superseded(old_folder: Path, new_folder: Path, new: Result) -> None:
    """An edited method replaces its earlier self, once it has run on all the same seeds."""
    old, damaged = read(old_folder.glob("seed-*.json"))
    same_method = all(
        (r.suite, r.method, r.settings) == (new.suite, new.method, new.settings) for r in old
    )
    covered = all((new_folder / f"seed-{result.seed}.json").exists() for result in old)
    if old and not damaged and same_method and covered:
        for result in old:
            (old_folder / f"seed-{result.seed}.json").unlink(missing_ok=True)
            _remove_files(old_folder, result.seed)
        with suppress(OSError):  # the folder stays if the user keeps other files in it
            old_folder.rmdir()


def _remove_drafts(folder: Path, depth: str) -> None:
    for draft in folder.glob(depth + DRAFTS):
        draft.unlink()


def tidy(table: Path) -> None:
    """Delete what a killed run left in one table, and the shared files that no result names."""
    _remove_drafts(table, "**/")
    results, damaged = read(table.glob("*/seed-*.json"))
    used = {result.unit_list for result in results}
    for file in [] if damaged else (table / SHARED).glob(f"{SHORT_DIGEST}.parquet"):
        if file.name not in used:
            file.unlink()


def _copy(file: Path, folder: Path, prefix: str) -> str:
    # Named by content, so the old JSON keeps its own files until the new one replaces it.
    content = file.read_bytes()
    name = f"{prefix}{_digest(content)}{file.suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / name, content)
    return name


def _remove_files(folder: Path, seed: int, keep: Set[str] = frozenset()) -> None:
    for file in folder.glob(f"seed-{seed}.{SHORT_DIGEST}.*"):
        if file.suffix in (".parquet", ".png") and file.name not in keep:
            file.unlink()


def read_all(out: Path) -> tuple[list[Result], list[str]]:
    """As `read`. A result that lies elsewhere than its content says is no part of any table."""
    results, damaged = [], []
    for file in sorted(out.glob(RESULT_FILES)):
        found, problems = read([file])
        if found and found[0].file(out) != file:
            problems = [f"{file}: its protocol, settings or seed are not those of this folder"]
        results += [] if problems else found
        damaged += problems
    return results, damaged


def read(files: Iterable[Path]) -> tuple[list[Result], list[str]]:
    """The results that can be read, and a line about each file that cannot."""
    results, damaged = [], []
    for file in sorted(files):
        try:
            results.append(Result.model_validate_json(file.read_bytes()))
        except OSError as error:
            damaged.append(f"{file}: {error.strerror}")
        except ValidationError as error:
            faults = {".".join(map(str, f["loc"])) or "content": f["msg"] for f in error.errors()}
            if "format" in faults:
                damaged.append(f"{file}: not in result format {FORMAT}; is oodbench up to date?")
            else:
                damaged.append(f"{file}: damaged: " + ": ".join(next(iter(faults.items()))))
    return results, damaged


def write_atomically(path: Path, content: bytes) -> None:
    if path.is_file() and path.read_bytes() == content:
        return
    draft = path.with_name(f".{uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _slug(name: str) -> str:
    """Safe as a folder name anywhere. The digest that follows it keeps names apart."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "unnamed"
