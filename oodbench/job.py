"""Runs those of a suite's stages that the cache lacks, and shows how far it is."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from oodbench import results
from oodbench.audit import Audit, summary
from oodbench.cache import Cache, Entry
from oodbench.choice import Choice
from oodbench.errors import PLUGIN_FAULTS, InputError, describe
from oodbench.fingerprint import digest, files_digest
from oodbench.grids import joined
from oodbench.plan import Plan, variants
from oodbench.results import Protocol, Result, Tuning
from oodbench.stage import Stage
from oodbench.stages import Load, Score, SplitUnits
from oodbench.suite import Suite
from oodbench.toolkit.checkpoints import log
from oodbench.tuning import Trial


def console_for(progress: bool) -> Console:
    return Console(stderr=True, quiet=not progress, markup=False, emoji=False, soft_wrap=True)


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
        self.task = self.bar.add_task("", total=len(suite.seeds) * len(suite.methods))

    def prepare(self) -> None:
        """Read and split the data, and refuse all that can be refused before any training."""
        self.read_data()
        self.plans = [
            Plan(
                self.suite,
                self.splits[seed],
                self.device,
                lambda split: split.run(self.cache).facts,
            )
            for seed in self.suite.seeds
        ]
        self._preflight()

    def execute(self) -> dict[str, list[tuple[Result, Path]]]:
        """Each method's results with their folders, for the methods that ran on every seed."""
        rows: dict[str, list[tuple[Result, Path]]] = {method: [] for method in self.suite.methods}
        with self.bar:
            for plan, method in product(self.plans, rows):
                if method not in self.failures:
                    try:
                        rows[method].append(self._run(plan, method))
                    except _Failed as failure:
                        affected = rows if failure.shared else [method]
                        problem = f"seed {plan.split.seed}: {failure}"
                        self.failures = dict.fromkeys(affected, problem) | self.failures
                self.bar.advance(self.task)
        # Keeping only the seeds on which a method happened to work would flatter it.
        return {method: row for method, row in rows.items() if method not in self.failures}

    def read_data(self) -> None:
        suite, dataset = self.suite, self.suite.dataset
        try:
            load = Load(dataset, files_digest(dataset.create().sources()))
            with self.bar:
                loaded = self._step(load, f"read {dataset.cls.name}")
            content, raw = loaded.facts["content"], suite.encoder.cls.external
            splits = {s: SplitUnits(dataset, load, content, s, raw) for s in {0, *suite.seeds}}
            digests = {s: split.run(self.cache).facts["digest"] for s, split in splits.items()}
        except InputError as error:
            raise suite.blame("dataset", error) from error
        except PLUGIN_FAULTS as error:
            raise suite.blame("dataset", InputError(describe(error, dataset.file))) from error
        rule = digests[0]
        if suite.task == "oms":  # these decide which units are positives, as the split does
            shifts = {name: shift.settings() for name, shift in suite.shifts.items()}
            rule = digest(rule, shifts, suite.encoder.settings())
        self.protocol = Protocol(task=suite.task, version=suite.version, data=content, split=rule)
        self.loaded, self.splits = loaded, splits
        self.faults = Audit(dataset, splits[suite.seeds[0]]).run(self.cache).facts

    def _preflight(self) -> None:
        """Only for what must be computed, since a check may import heavy libraries."""
        done = {
            row for plan in self.plans for (row, _), last in plan.last.items() if self._has(last)
        }
        pending: list[tuple[str, Choice[Any]]] = []
        for name, method in self.suite.methods.items():
            scorers = [] if name in done else method.candidates.values() or [method.scorer]
            pending += [(f"scorers.{name}", each) for scorer in scorers for each in scorer.family()]
        if pending:
            pending += [("encoder", self.suite.encoder), ("calibrator", self.suite.calibrator)]
            pending += [(f"shifts.{name}", shift) for name, shift in self.suite.shifts.items()]
        for key, choice in pending:
            try:
                choice.create().preflight()
            except InputError as error:
                raise self.suite.blame(key, error) from error
            except PLUGIN_FAULTS:
                continue  # its own stage meets the same fault, and then fails only its own rows

    def _has(self, stage: Stage) -> bool:
        return self.cache.get(stage.key) is not None

    def _run(self, plan: Plan, method: str) -> tuple[Result, Path]:
        tuning, seconds = self._tune(plan, method) if method in plan.trials else (None, {})
        stage = plan.last[method, tuning.picked if tuning else ""]
        if method in plan.alone and not self._has(stage):
            try:
                self._score(stage.score, f"score {method} and the rest of its grid")
            except _Failed as failure:
                if failure.shared:
                    raise
                stage = plan.alone[method]
        if not (entry := self.cache.get(stage.key)):
            self._score(stage.score, f"score {method}")
            with _failing(stage, f"calibrator {stage.component.cls.name}: "):
                entry = stage.run(self.cache)
        facts = {name: value for name, value in entry.facts.items() if name != "seconds"}
        result = Result(
            format=results.FORMAT,
            suite=self.suite.name,
            protocol=self.protocol,
            method=method,
            seed=plan.split.seed,
            **self.variants[method],
            notes=[*self.loaded.facts["notes"], *summary(self.faults)],
            **{name: plan.facts[name] for name in ("classes", "too_short")},
            pretrained=self._pretrained,
            tuning=tuning,
            paper=self.suite.methods[method].scorer.cls.paper,
            command=self.suite.commands.get(method, ""),
            **facts | {"timings": facts["timings"] | seconds},
        )
        return result, entry.folder

    def _tune(self, plan: Plan, name: str) -> tuple[Tuning, dict[str, float]]:
        """The candidate with the best mean AUROC on validation data, or the first of equals."""
        method, auroc, seconds = self.suite.methods[name], {}, 0.0
        for label, trials in plan.trials[name].items():
            facts = [self._score(trial, f"try {label} for {name}").facts for trial in trials]
            auroc[label] = fmean(each["auroc"] for each in facts)
            seconds += sum(each["seconds"] for each in facts)
        picked = max(auroc, key=auroc.__getitem__)
        settings = {
            n: v for n, v in method.candidates[picked].settings().items() if n in method.tuned
        }
        tuning = Tuning(on=plan.tunes_on(method), picked=picked, settings=settings, auroc=auroc)
        return tuning, {"tune": seconds}

    def _score(self, stage: Score, description: str) -> Entry:
        """Run the stage and those before it one by one, to know which of them fails."""
        if entry := self.cache.get(stage.key):
            return entry
        encode, encoder = stage.encode, self.suite.encoder.cls.name
        prefix = joined([f"seed {encode.seed}", self.suite.label])
        if withheld := getattr(encode.train.split, "classes", None):
            prefix += f", without {', '.join(withheld)}"
        try:
            with _failing(encode, f"encoder {encoder}: ", shared=not withheld):
                self._step(encode.train, f"{prefix}: train {encoder}")
                self._step(encode, f"{prefix}: encode")
        except _Failed as failure:
            if failure.shared and isinstance(failure.__cause__, InputError):
                raise self.suite.blame("encoder", failure.__cause__) from failure.__cause__
            raise
        for purpose, shifts in {"test": stage.tested, "pool": stage.pooled}.items():
            for name, shift in shifts.items():
                with _failing(shift, f"shift {name}: ", shared=purpose == "test"):
                    self._step(shift, f"{prefix}: shift {name} for the {purpose}")
        with _failing(stage, f"{description}: " if isinstance(stage, Trial) else ""):
            return self._step(
                stage, f"{prefix}: {description.removesuffix(' ' + self.suite.label)}"
            )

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


class _Failed(Exception):
    shared = False  # true if every row needs the stage that failed


@contextmanager
def _failing(stage: Stage, prefix: str, shared: bool = False) -> Iterator[None]:
    try:
        yield
    except PLUGIN_FAULTS as error:
        failure = _Failed(prefix + describe(error, stage.component.file))
        failure.shared = shared
        raise failure from error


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
