"""Stored results: a JSON file and a table of unit scores for each protocol, method and seed.

    OUT/results/SUITE-PROTOCOL/METHOD-VARIANT/seed-0.json
    OUT/results/SUITE-PROTOCOL/units/DIGEST.parquet      what the methods' tables have in common

A folder is one row: results of one variant, on its seeds. `filing` decides which folder is whose.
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
from pydantic import (
    BaseModel,
    ConfigDict,
    FiniteFloat,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic_core import to_json

from oodbench.digests import digest
from oodbench.errors import writing_to

FORMAT: Literal[2] = 2  # every file of format 1 is also valid under it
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
    model: str = ""  # under `oms`, a digest of the code that decides the positives

    @property
    def id(self) -> str:
        return digest(self.model_dump(exclude_defaults=True))[:8]

    @property
    def split_id(self) -> str:
        """The same for protocols that differ in their model alone."""
        return digest(self.model_dump(exclude={"model"}))[:8]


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

    format: Literal[1, 2]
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
    number: int = 1  # among the variants of its method and settings, in the order of their arrival
    row_code: dict[str, str] = {}  # if it joined a row that other code began, that row's `code`
    _stored_in: Path | None = PrivateAttr(None)  # the row's folder, where it has another name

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
        parts = [self.suite, self.method, self.settings, self.row_code or self.code]
        return digest(*parts, *([self.number] if self.number > 1 else []))[:8]

    @property
    def name_without_grid(self) -> str:
        """`knn` for `knn k=5`."""
        before, equals, _ = self.method.partition("=")
        return (equals and before.rpartition(" ")[0]) or self.method

    @property
    def made_from(self) -> dict[str, Any]:
        """Its `fingerprint` and its `plugins`. Format 1 has neither."""
        return self.environment.get("made_from", {})

    def in_row_of(self, other: "Result") -> Self:
        """A copy that belongs in the other's folder."""
        row_code = other.row_code or other.code
        same = {name: getattr(other, name) for name in ("method", "settings", "number")}
        return self.model_copy(
            update=same | {"row_code": {} if row_code == self.code else row_code}
        )

    def stored_as(self, stored: "Result") -> Self:
        """A copy for a run's report, whose units are read from those of the stored result."""
        names = ("unit_scores", "unit_list", "conformal_p_values", "pictures", "number")
        copy = self.model_copy(update={name: getattr(stored, name) for name in names})
        copy.row_code = stored.row_code or stored.code
        copy._stored_in = stored.folder(Path())
        return copy

    def folder(self, out: Path) -> Path:
        if self._stored_in:
            return out / self._stored_in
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
            if not (file.is_file() and file.stem.endswith(file_digest(file.read_bytes()))):
                return f"{self.file(out)}: its units in {file} are missing or have changed"
        return None


def file_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@contextmanager
def changing(out: Path) -> Iterator[None]:
    """One writer at a time. The lock is in the folder, since runs need not share a cache."""
    with writing_to(out), FileLock(out / LOCK):
        _remove_drafts(out, "")
        yield


def store(out: Path, row: list[tuple[Result, Path]]) -> None:
    """Save results of one row, each with the cache folder of its unit scores and pictures."""
    first = row[0][0]
    folder = first.folder(out)
    for result, made in row:
        prefix = f"seed-{result.seed}."
        result.unit_list = _copy(made / result.unit_list, folder.parent / SHARED, "")
        result.unit_scores = _copy(made / result.unit_scores, folder, prefix)
        pictures = result.pictures if result is first else {}  # pages show one seed's
        result.pictures = {name: _copy(made / f, folder, prefix) for name, f in pictures.items()}
    # Should the run be killed here, the row must not be left half old and half new.
    for result, _ in row[1:]:
        result.file(out).unlink(missing_ok=True)
    for result, _ in row:
        write_atomically(result.file(out), _as_text(result).encode())
        _remove_files(folder, result.seed, keep={result.unit_scores, *result.pictures.values()})


def remove(out: Path, row: list[Result]) -> None:
    folder = row[0].folder(out)
    for result in row:
        result.file(out).unlink(missing_ok=True)
        _remove_files(folder, result.seed)
    with suppress(OSError):  # the folder stays if the user keeps other files in it
        folder.rmdir()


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
    name = f"{prefix}{file_digest(content)}{file.suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / name, content)
    return name


def _remove_files(folder: Path, seed: int, keep: Set[str] = frozenset()) -> None:
    for file in folder.glob(f"seed-{seed}.{SHORT_DIGEST}.*"):
        if file.suffix in (".parquet", ".png") and file.name not in keep:
            file.unlink()


def files_of_suite(out: Path, suite: str) -> list[Path]:
    return sorted(out.glob(f"results/{_slug(suite)}-{'[0-9a-f]' * 8}/*/seed-*.json"))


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
                damaged.append(f"{file}: not in result format 1 or 2; is oodbench up to date?")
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
