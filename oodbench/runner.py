"""Runs a suite and stores its results."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from oodbench import leaderboard, plugin_files, results
from oodbench.cache import Cache
from oodbench.errors import InputError, describe
from oodbench.fingerprint import digest
from oodbench.folders import cache_folder
from oodbench.job import Job
from oodbench.report import Report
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
