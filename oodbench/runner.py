"""Runs a suite and stores its results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oodbench import plugin_files, results
from oodbench.board import pages
from oodbench.board.sections import ranked
from oodbench.cache import Cache
from oodbench.components import Component
from oodbench.devices import AUTO
from oodbench.execution.jobs import execute
from oodbench.filing import NewRow, Shelves
from oodbench.folders import cache_folder
from oodbench.grids import joined
from oodbench.job import Job
from oodbench.progress import Progress
from oodbench.report import Report
from oodbench.suite import Suite, load_suites

# A component's name, its class, an object of it, or a mapping with one of those as its `name`.
Named = str | Component | type[Component] | Mapping[str, Any]


def run(
    suite: str | Path | Mapping[str, Any] | None = None,
    *,
    dataset: Named | None = None,
    encoder: Named | None = None,
    scorers: Named | Iterable[Named] | None = None,
    calibrator: Named | None = None,
    shifts: Named | Iterable[Named] | None = None,
    seeds: Sequence[int] | None = None,
    only: Sequence[str] | None = None,
    plugins: str | Path | Iterable[str | Path] = (),
    add: Named | Iterable[Named] = (),
    set: Mapping[str, Any] | None = None,
    out: str | Path = "leaderboard",
    device: str = AUTO,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
) -> Report:
    """Run a suite as `oodbench run` does: a file, a shipped suite's name, or a mapping.

    `dataset` to `shifts` override the suite's, or with no suite make one up. Bad input raises
    InputError. A method that fails is listed in the report's `failures`.
    """
    given: dict[str, Any] = {"dataset": dataset, "encoder": encoder, "calibrator": calibrator}
    given |= {"scorers": _listed(scorers), "shifts": _listed(shifts)}
    given = {key: value for key, value in given.items() if value is not None}
    try:
        suites = load_suites(
            given if suite is None else suite,
            seeds=[seeds] if isinstance(seeds, int) else seeds,
            only=_listed(only),
            plugins=_listed(plugins),
            add=_listed(add),
            overrides=set,
            keywords={} if suite is None else given,
        )
        out, cache, shown = Path(out), Cache(cache_folder()), Progress(progress)
        pages.check_folder(out)
        out.mkdir(parents=True, exist_ok=True)
        for problem in suites[0].broken_plugins:
            shown.say(f"warning: {problem}")

        def compute(some: list[Suite]) -> list[Job]:
            return execute(some, cache, shown, str(device), jobs, scheduler)

        with cache.in_use():
            done, stored = compute(suites), Shelves(out)
            rows = [row for job in done for row in _with_witnesses(job, stored, compute)]
            return _store(done, rows, out, shown)
    finally:
        plugin_files.release()


def audit(
    suite: str | Path, seed: int | None, plugins: Iterable[str], overrides: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """The faults of the suite's data, for each setting of a grid on the dataset."""
    try:
        seeds, found, seen = None if seed is None else [seed], {}, []
        for each in load_suites(suite, seeds=seeds, plugins=plugins, overrides=overrides):
            if each.dataset not in seen:
                seen.append(each.dataset)
                job = Job(each, Cache(cache_folder()), Progress(True))
                with job.cache.in_use(), job.progress.bar:
                    job.read_data()
                faults = {name: value for name, value in job.faults.items() if name != "seconds"}
                found[joined([each.name, each.label])] = faults
        return found
    finally:
        plugin_files.release()


def _listed(value: Any) -> Any:
    """One name in place of a list would otherwise be read letter by letter."""
    if isinstance(value, str | Path | Mapping | Component | type):
        return [value]
    return None if value is None else list(value)


def _with_witnesses(
    job: Job, stored: Shelves, compute: Callable[[list[Suite]], list[Job]]
) -> list[NewRow]:
    """The job's rows. Where it is unclear if one fits a stored row, a stored seed is run again."""
    rows = job.new_rows()
    wanted = {name: stored.shelf_for(row).witness_for(row) for name, row in rows.items()}
    for seed in sorted({seed for seed in wanted.values() if seed is not None}):
        methods = {name: job.suite.methods[name] for name in rows if wanted[name] == seed}
        job.progress.say(f"repeating stored seed {seed}, to see whether the new seeds may join it")
        (again,) = compute([replace(job.suite, seeds=[seed], methods=methods)])
        rows |= {n: replace(rows[n], witness=row.seeds) for n, row in again.new_rows().items()}
    return list(rows.values())


def _store(jobs: Sequence[Job], rows: Sequence[NewRow], out: Path, progress: Progress) -> Report:
    suite = jobs[0].suite
    failures = {method: problem for job in jobs for method, problem in job.failures.items()}
    with results.changing(out):
        stored = Shelves(out)  # read again, since another run may have written meanwhile
        found = [result for row in rows for result in stored.shelf_for(row).file(row)]
        for table in {result.folder(out).parent for result in found}:
            results.tidy(table)
            if suite.quoted:
                suite.quoted.store(table)
        for problem in pages.write_pages(out).damaged if found else []:
            progress.say(f"warning: {problem}")
        return ranked(Report.of(suite.name, found, failures, out.absolute()))
