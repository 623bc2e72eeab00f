"""What one suite needs to have run, row by row, and the results that come of it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from oodbench import results
from oodbench.agreement import Held
from oodbench.audit import Audit, summary
from oodbench.cache import Cache, Entry
from oodbench.choice import Choice
from oodbench.digests import digest, files_digest
from oodbench.errors import PLUGIN_FAULTS, DiskFull, InputError, describe, writing_to
from oodbench.execution.executor import Failure
from oodbench.execution.scheduler import Step, Task
from oodbench.filing import NewRow
from oodbench.folders import data_folder
from oodbench.grids import joined
from oodbench.noting import ask
from oodbench.plan import Plan
from oodbench.progress import Progress
from oodbench.provenance import provenances
from oodbench.reads import Reads, changed_between
from oodbench.results import Protocol, Result, Tuning
from oodbench.stage import Stage
from oodbench.stages import Encode, Load, Score, SplitUnits
from oodbench.suite import Suite
from oodbench.tuning import Trial


@dataclass(frozen=True)
class _Need(Step):
    blame: str = ""  # what a failure's message starts with
    shared: bool = False  # true if every row needs it


class _Failed(Exception):
    def __init__(self, need: _Need, failure: Failure) -> None:
        super().__init__(need.blame + failure.text)
        self.shared, self.refusal = need.shared, failure.refusal


class Job:
    """One execution of a suite."""

    def __init__(self, suite: Suite, cache: Cache, progress: Progress) -> None:
        self.suite, self.cache, self.progress = suite, cache, progress
        self.provenances = provenances(suite)
        self._made: dict[tuple[str, int], tuple[Result, Path]] = {}
        self._started = time.time_ns()
        self._reads: dict[str, Reads] = {}  # by row, on all its seeds
        self._failed: dict[str, dict[int, str]] = {}  # by row, and by the seed's position

    def read_data(self) -> None:
        suite, dataset = self.suite, self.suite.dataset
        try:
            with writing_to(data_folder()):
                load = Load(dataset, files_digest(ask(dataset, lambda each: each.sources())))
            if not (loaded := self.cache.peek(load.key)):
                self.progress.show([f"read {dataset.cls.name}"])
                loaded = load.run(self.cache)
                self.progress.say(f"read {dataset.cls.name} ({loaded.facts['seconds']:.1f} s)")
            content, raw = loaded.facts["content"], suite.encoder.cls.external
            splits = {
                seed: SplitUnits(dataset, load, content, seed, raw, loaded.facts["names"])
                for seed in {0, *suite.seeds}
            }
            digests = {s: split.run(self.cache).facts["digest"] for s, split in splits.items()}
        except DiskFull:
            raise
        except InputError as error:
            raise suite.blame("dataset", error) from error
        except PLUGIN_FAULTS as error:
            raise suite.blame("dataset", InputError(describe(error, dataset.file))) from error
        rule, model = digests[0], ""
        if suite.task == "oms":  # these decide which units are positives, as the split does
            shifts = {name: shift.settings() for name, shift in suite.shifts.items()}
            rule = digest(rule, shifts, suite.encoder.settings())
            model = digest([each.source for each in (suite.encoder, *suite.shifts.values())])[:12]
        self.protocol = Protocol(
            task=suite.task, version=suite.version, data=content, split=rule, model=model
        )
        self.loaded, self.splits = loaded, splits
        self.audit = Audit(dataset, splits[suite.seeds[0]])
        self.faults = self.audit.run(self.cache).facts

    def plan(self, device: str) -> None:
        self.plans = [
            Plan(self.suite, self.splits[seed], device, lambda split: split.run(self.cache).facts)
            for seed in self.suite.seeds
        ]

    def pending(self) -> list[str]:
        """The rows that the cache cannot give on some seed."""
        found: set[str] = set()
        for plan in self.plans:
            lasts = [*((row, last) for (row, _), last in plan.last.items()), *plan.alone.items()]
            found |= self.suite.methods.keys() - {row for row, last in lasts if self._has(last)}
            for row, trials in plan.trials.items():
                if not all(self._has(trial) for own in trials.values() for trial in own):
                    found.add(row)
        return [name for name in self.suite.methods if name in found]

    def preflight(self, rows: Sequence[str]) -> None:
        """Refuse all that can be refused before training. A check may import heavy libraries."""
        for key, choice in self.choices(rows):
            try:
                ask(choice, lambda each: each.preflight())
            except InputError as error:
                raise self.suite.blame(key, error) from error
            except PLUGIN_FAULTS:
                continue  # its own stage meets the same fault, and then fails only its own rows

    def choices(self, rows: Sequence[str]) -> Iterator[tuple[str, Choice[Any]]]:
        """The components that these rows use, apart from the dataset, each with its key."""
        for name in rows:
            method = self.suite.methods[name]
            for scorer in method.candidates.values() or [method.scorer]:
                yield from ((f"scorers.{name}", each) for each in scorer.family())
        if rows:
            yield from [("encoder", self.suite.encoder), ("calibrator", self.suite.calibrator)]
            yield from ((f"shifts.{name}", shift) for name, shift in self.suite.shifts.items())

    def stage_keys(self) -> set[str]:
        """Of all the stages that the suite stands on."""
        found: set[str] = set()
        stages: list[Stage] = [self.audit, *self.splits.values()]
        stages += [stage for plan in self.plans for stage in plan.ends()]
        for stage in stages:
            if stage.key not in found:
                found.add(stage.key)
                stages += stage.inputs
        scored = (self.cache.peek(key) for key in found if key.startswith(Score.kind))
        parts = [name for entry in scored if entry for name in entry.facts["part_seconds"]]
        return found | {f"part/{name}" for name in parts}

    def tasks(self) -> list[Task[None]]:
        places = product(range(len(self.plans)), self.suite.methods)
        return [self._row(position, method) for position, method in places]

    @property
    def rows(self) -> dict[str, list[tuple[Result, Path]]]:
        """Each method's results with their folders, for the methods that ran on every seed."""
        # Keeping only the seeds on which a method happened to work would flatter it.
        names = [name for name in self.suite.methods if name not in self._failed]
        return {name: [self._made[name, n] for n in range(len(self.plans))] for name in names}

    def new_rows(self) -> dict[str, NewRow]:
        """The same, ready to be stored."""
        found = {}
        for name, row in self.rows.items():
            made_from, names = self.provenances[name], self.loaded.facts["names"]
            for result, _ in row:
                stated = result.environment
                result.environment = made_from.environment(stated, self._reads[name], names)
            seeds = {result.seed: Held.in_cache(result, folder) for result, folder in row}
            found[name] = NewRow(seeds, made_from.defaults)
        return found

    @property
    def failures(self) -> dict[str, str]:
        """Each on the first seed that failed, whichever was first to finish."""
        failed = {name: self._failed[name] for name in self.suite.methods if name in self._failed}
        return {name: by_seed[min(by_seed)] for name, by_seed in failed.items()}

    def _has(self, stage: Stage) -> bool:
        return self.cache.peek(stage.key) is not None

    def _row(self, position: int, method: str) -> Task[None]:
        plan = self.plans[position]
        task, outcomes = self._result(plan, method), None
        try:
            while all(position < failed for failed in self._failed.get(method, ())):
                outcomes = yield task.send(outcomes)  # type: ignore[arg-type]
        except StopIteration as end:
            self._made[method, position] = end.value
        except _Failed as failure:
            for name in self.suite.methods if failure.shared else [method]:
                problem = f"seed {plan.split.seed}: {failure}"
                self._failed.setdefault(name, {}).setdefault(position, problem)
        self.progress.advance()

    def _result(self, plan: Plan, method: str) -> Task[tuple[Result, Path]]:
        tuning, seconds = None, dict[str, float]()
        if method in plan.trials:
            tuning, seconds["tune"] = yield from self._tune(plan, method)
        stage = plan.last[method, tuning.picked if tuning else ""]
        if method in plan.alone and not self._has(stage):
            try:
                yield from self._score({stage.score: f"score {method} and the rest of its grid"})
            except _Failed as failure:
                if failure.shared:
                    raise
                stage = plan.alone[method]
        if not (entry := self.cache.get(stage.key)):
            yield from self._score({stage.score: f"score {method}"})
            (entry,) = yield from _get(
                [_Need(stage, "", f"calibrator {stage.component.cls.name}: ")]
            )
        reads = self._reads.setdefault(method, {})
        for name in changed_between(reads, entry.reads, self._started):
            problem = Failure(f"{name} changed while the row was reading it; run it again")
            raise _Failed(_Need(stage), problem)
        reads |= entry.reads
        facts = {name: value for name, value in entry.facts.items() if name != "seconds"}
        result = Result(
            format=results.FORMAT,
            suite=self.suite.name,
            protocol=self.protocol,
            method=method,
            seed=plan.split.seed,
            settings=self.provenances[method].settings,
            code=self.provenances[method].code,
            notes=[*self.loaded.facts["notes"], *plan.facts["notes"], *summary(self.faults)],
            **{name: plan.facts[name] for name in ("classes", "too_short")},
            pretrained=self._pretrained,
            tuning=tuning,
            paper=self.suite.methods[method].scorer.cls.paper,
            command=self.suite.commands.get(method, ""),
            **facts | {"timings": facts["timings"] | seconds},
        )
        return result, entry.folder

    def _tune(self, plan: Plan, name: str) -> Task[tuple[Tuning, float]]:
        """The candidate with the best mean AUROC on validation data, or the first of equals."""
        method, trials = self.suite.methods[name], plan.trials[name]
        wanted = {t: f"try {label} for {name}" for label, own in trials.items() for t in own}
        facts = dict(zip(wanted, (e.facts for e in (yield from self._score(wanted))), strict=True))
        auroc = {label: fmean(facts[t]["auroc"] for t in own) for label, own in trials.items()}
        picked = max(auroc, key=auroc.__getitem__)
        settings = {
            n: v for n, v in method.candidates[picked].settings().items() if n in method.tuned
        }
        tuning = Tuning(on=plan.tunes_on(method), picked=picked, settings=settings, auroc=auroc)
        return tuning, sum(each["seconds"] for each in facts.values())

    def _score(self, stages: Mapping[Any, str]) -> Task[list[Entry]]:
        """Ask for these Score stages and for those before them, to know which of them fails."""
        absent = [stage for stage in stages if not self._has(stage)]
        encodes, encoder = [stage.encode for stage in absent], self.suite.encoder.cls.name
        blame = f"encoder {encoder}: "
        try:
            yield from _get(
                [self._encoding(e, e.train, f"train {encoder}", blame) for e in encodes]
            )
            yield from _get([self._encoding(e, e, "encode", blame) for e in encodes])
        except _Failed as failure:
            if failure.shared and failure.refusal:
                raise self.suite.blame("encoder", failure.refusal) from None
            raise
        yield from _get([need for stage in absent for need in self._shifts(stage)])
        needs = []
        for stage, what in stages.items():
            shown = f"{self._place(stage.encode)}: {what.removesuffix(' ' + self.suite.label)}"
            needs.append(_Need(stage, shown, f"{what}: " if isinstance(stage, Trial) else ""))
        return (yield from _get(needs))

    def _encoding(self, encode: Encode, stage: Stage, what: str, blame: str) -> _Need:
        return _Need(stage, f"{self._place(encode)}: {what}", blame, shared=not _withheld(encode))

    def _shifts(self, stage: Score) -> Iterator[_Need]:
        for purpose, shifts in {"test": stage.tested, "pool": stage.pooled}.items():
            for name, shift in shifts.items():
                shown = f"{self._place(stage.encode)}: shift {name} for the {purpose}"
                yield _Need(shift, shown, f"shift {name}: ", shared=purpose == "test")

    def _place(self, encode: Encode) -> str:
        place = joined([f"seed {encode.seed}", self.suite.label])
        return f"{place}, without {', '.join(_withheld(encode))}" if _withheld(encode) else place

    @cached_property
    def _pretrained(self) -> bool:
        return bool(self.suite.encoder.create().pretrained)


def _withheld(encode: Encode) -> Sequence[str]:
    return getattr(encode.train.split, "classes", ())


def _get(needs: Sequence[_Need]) -> Task[list[Entry]]:
    entries = []
    for need, outcome in zip(needs, (yield needs), strict=True):
        if isinstance(outcome, Failure):
            raise _Failed(need, outcome)
        entries.append(outcome)
    return entries
