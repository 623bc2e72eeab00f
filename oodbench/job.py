"""Runs those of a suite's stages that the cache lacks, and shows how far it is."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from oodbench import results
from oodbench.cache import Cache, Entry
from oodbench.errors import PLUGIN_FAULTS, InputError, describe
from oodbench.fingerprint import digest, files_digest
from oodbench.plan import plan_seed, variants
from oodbench.results import Protocol, Result
from oodbench.stage import Stage
from oodbench.stages import Evaluate, Load, SplitUnits
from oodbench.suite import Suite
from oodbench.toolkit.checkpoints import log


class Job:
    """One execution of a suite in this process."""

    def __init__(self, suite: Suite, cache: Cache, device: str, console: Console) -> None:
        self.suite, self.cache, self.device, self.console = suite, cache, device, console
        self.failures: dict[str, str] = {}
        self.variants = variants(suite)  # now, as files that it names may change during the job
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
        """Each method's results with their folders, for the methods that ran on every seed."""
        suite = self.suite
        loaded, splits, protocol = self._prepare_data()
        rows: dict[str, list[tuple[Result, Path]]] = {method: [] for method in suite.scorers}
        plan: dict[tuple[int, str], Evaluate] = {}
        for seed in suite.seeds:
            facts = splits[seed].run(self.cache).facts
            stages = plan_seed(suite, splits[seed], facts, self.device)
            plan |= {(seed, method): stage for method, stage in stages.items()}
        with self.bar:
            for (seed, method), stage in plan.items():
                if method not in self.failures and (entry := self._evaluate(stage, seed, method)):
                    result = self._result(method, stage, protocol, loaded, entry)
                    rows[method].append((result, entry.folder))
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
        rule = digests[0]
        if suite.task == "oms":  # these decide which units are positives, as the split does
            shifts = {name: shift.settings() for name, shift in suite.shifts.items()}
            rule = digest(rule, shifts, suite.encoder.settings())
        protocol = Protocol(task=suite.task, version=suite.version, data=content, split=rule)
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
        for purpose, shifts in {"test": stage.score.tested, "pool": stage.score.pooled}.items():
            for name, shift in shifts.items():
                try:
                    self._step(shift, f"seed {seed}: shift {name} for the {purpose}")
                except PLUGIN_FAULTS as error:
                    problem = f"seed {seed}: shift {name}: {describe(error, shift.component.file)}"
                    affected = self.suite.scorers if purpose == "test" else [method]
                    self.failures = dict.fromkeys(affected, problem) | self.failures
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
        with _log_to(self.console, description):
            entry = stage.run(self.cache)
        self.console.print(f"{description} ({entry.facts['seconds']:.1f} s)", highlight=False)
        return entry

    @cached_property
    def _pretrained(self) -> bool:
        return bool(self.suite.encoder.create().pretrained)

    def _result(
        self, method: str, stage: Evaluate, protocol: Protocol, loaded: Entry, entry: Entry
    ) -> Result:
        split = stage.score.encode.train.split.run(self.cache)
        return Result(
            format=results.FORMAT,
            suite=self.suite.name,
            protocol=protocol,
            method=method,
            seed=stage.score.encode.seed,
            **self.variants[method],
            notes=loaded.facts["notes"],
            **{name: split.facts[name] for name in ("classes", "too_short")},
            pretrained=self._pretrained,
            **{name: value for name, value in entry.facts.items() if name != "seconds"},
        )


@contextmanager
def _log_to(console: Console, prefix: str) -> Iterator[None]:
    """Show the progress of long training loops."""

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(f"{prefix}: {record.getMessage()}", highlight=False)

    printer = Printer()
    log.setLevel(logging.INFO)
    log.addHandler(printer)
    try:
        yield
    finally:
        log.removeHandler(printer)
