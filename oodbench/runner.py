"""Plans a suite's stages, runs those that the cache lacks, and stores the results."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from oodbench import leaderboard, plugin_files, results
from oodbench.cache import Cache, Entry
from oodbench.errors import PLUGIN_FAULTS, InputError, describe
from oodbench.fingerprint import digest, files_digest
from oodbench.folders import cache_folder
from oodbench.report import Report
from oodbench.results import Protocol, Result
from oodbench.stages import Encode, Evaluate, Load, Score, SplitUnits, Stage, Train, harness_code
from oodbench.suite import Suite, load_suite


def run(
    suite: str | Path,
    *,
    seeds: Sequence[int] | None = None,
    only: Sequence[str] | None = None,
    plugins: str | Path | Iterable[str | Path] = (),
    add: Iterable[str | Mapping[str, Any]] = (),
    set: Mapping[str, Any] | None = None,
    out: str | Path = "leaderboard",
    device: str = "cpu",
    progress: bool = True,
) -> Report:
    """Run a suite file, or a shipped suite by name, as `oodbench run` does.

    Bad input raises InputError. A method that fails is listed in the report's `failures`.
    """
    # One name in place of a list would otherwise be read letter by letter.
    only = [only] if isinstance(only, str) else only
    plugins = [plugins] if isinstance(plugins, str | Path) else plugins
    add = [add] if isinstance(add, str | Mapping) else add
    try:
        plan = load_suite(suite, seeds=seeds, only=only, plugins=plugins, add=add, overrides=set)
        return _run(plan, Path(out), device, progress)
    finally:
        plugin_files.release()


def _run(plan: Suite, out: Path, device: str, progress: bool) -> Report:
    _check_device(device)
    leaderboard.check_folder(out)
    out.mkdir(parents=True, exist_ok=True)
    console = Console(stderr=True, quiet=not progress, markup=False, emoji=False, soft_wrap=True)
    for problem in plan.broken_plugins:
        console.print(f"warning: {problem}")

    job = Job(plan, Cache(cache_folder()), device, console)
    rows = job.execute()
    with job.cache.lock(f"out/{digest(str(out.resolve()))[:32]}"):
        for row in rows.values():
            results.store(out, row)
        for problem in leaderboard.write_page(out)[1] if rows else []:
            console.print(f"warning: {problem}")
    return Report.of(plan.name, (r for row in rows.values() for r, _ in row), job.failures)


def _check_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    try:
        torch.zeros(1, dtype=torch.float64, device=device).cpu()
    except Exception as error:  # torch's exception type differs from one backend to the next
        raise InputError(f"--device: cannot use {device!r}: {describe(error):.200}") from None


def _variants(suite: Suite) -> dict[str, dict[str, Any]]:
    """The settings and the code behind each row."""
    shared = {"dataset": suite.dataset, "encoder": suite.encoder, "calibrator": suite.calibrator}
    settings = {kind: choice.settings() for kind, choice in shared.items()}
    code = {kind: choice.code.source[:12] for kind, choice in shared.items()}
    code["harness"] = harness_code().source[:12]
    return {
        method: {
            "settings": settings | {"scorer": scorer.settings()},
            "code": code | {"scorer": scorer.code.source[:12]},
        }
        for method, scorer in suite.scorers.items()
    }


class Job:
    """One execution of a suite in this process."""

    def __init__(self, suite: Suite, cache: Cache, device: str, console: Console) -> None:
        self.suite, self.cache, self.device, self.console = suite, cache, device, console
        self.failures: dict[str, str] = {}
        self.variants = _variants(suite)  # now, as files that it names may change during the job
        self.bar = Progress(
            SpinnerColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self.task = self.bar.add_task("", total=len(suite.seeds) * len(suite.scorers))

    def execute(self) -> dict[str, list[tuple[Result, Path]]]:
        """Each method's results with their unit scores, for the methods that ran on every seed."""
        suite = self.suite
        loaded, splits, protocol = self._prepare_data()
        rows: dict[str, list[tuple[Result, Path]]] = {method: [] for method in suite.scorers}
        plan = {}
        for seed in suite.seeds:
            encode = Encode(suite.encoder, Train(suite.encoder, splits[seed], self.device))
            for method, scorer in suite.scorers.items():
                plan[seed, method] = Evaluate(suite.calibrator, Score(scorer, encode))
        with self.bar:
            for (seed, method), stage in plan.items():
                if method not in self.failures and (entry := self._evaluate(stage, seed, method)):
                    split = splits[seed].run(self.cache)
                    result = self._result(method, seed, protocol, loaded, split, entry)
                    rows[method].append((result, entry.folder / "units.parquet"))
                self.bar.advance(self.task)
        # Keeping only the seeds on which a method happened to work would flatter it.
        return {method: row for method, row in rows.items() if method not in self.failures}

    def _prepare_data(self) -> tuple[Entry, dict[int, SplitUnits], Protocol]:
        suite, dataset = self.suite, self.suite.dataset
        try:
            load = Load(dataset, files_digest(dataset.create().sources()))
            with self.bar:
                loaded = self._step(load, f"read {dataset.cls.name}")
            content = loaded.facts["content"]
            splits = {s: SplitUnits(dataset, load, content, s) for s in {0, *suite.seeds}}
            digests = {s: split.run(self.cache).facts["digest"] for s, split in splits.items()}
        except InputError as error:
            raise suite.blame("dataset", error) from error
        except PLUGIN_FAULTS as error:
            raise suite.blame("dataset", InputError(describe(error, dataset.file))) from error
        protocol = Protocol(task=suite.task, version=suite.version, data=content, split=digests[0])
        return loaded, splits, protocol

    def _evaluate(self, stage: Evaluate, seed: int, method: str) -> Entry | None:
        if entry := self.cache.get(stage.key):
            return entry
        encoder, calibrator = self.suite.encoder, self.suite.calibrator
        try:
            self._step(stage.score.encode.train, f"seed {seed}: train {encoder.cls.name}")
            self._step(stage.score.encode, f"seed {seed}: encode")
        except InputError as error:
            raise self.suite.blame("encoder", error) from error
        except PLUGIN_FAULTS as error:
            problem = f"seed {seed}: encoder {encoder.cls.name}: {describe(error, encoder.file)}"
            self.failures = dict.fromkeys(self.suite.scorers, problem) | self.failures
            return None
        try:
            self._step(stage.score, f"seed {seed}: score {method}")
        except PLUGIN_FAULTS as error:
            self.failures[method] = f"seed {seed}: {describe(error, stage.score.component.file)}"
            return None
        try:
            return stage.run(self.cache)
        except PLUGIN_FAULTS as error:
            problem = f"calibrator {calibrator.cls.name}: {describe(error, calibrator.file)}"
            self.failures[method] = f"seed {seed}: {problem}"
            return None

    def _step(self, stage: Stage, description: str) -> Entry:
        if entry := self.cache.get(stage.key):
            return entry
        self.bar.update(self.task, description=description)
        entry = stage.run(self.cache)
        self.console.print(f"{description} ({entry.facts['seconds']:.1f} s)", highlight=False)
        return entry

    def _result(
        self, method: str, seed: int, protocol: Protocol, loaded: Entry, split: Entry, entry: Entry
    ) -> Result:
        return Result(
            format=results.FORMAT,
            suite=self.suite.name,
            protocol=protocol,
            method=method,
            seed=seed,
            **self.variants[method],
            notes=loaded.facts["notes"],
            **{name: split.facts[name] for name in ("classes", "units", "groups", "too_short")},
            **{name: value for name, value in entry.facts.items() if name != "seconds"},
        )
