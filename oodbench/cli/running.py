"""The commands that run a suite, or look at its data."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from oodbench.cli.shared import (
    METHOD_FAILED,
    assigned,
    json_option,
    names_in,
    plugin_option,
    seed_option,
    set_option,
)


@click.command()
@click.argument("suite")
@click.option("--seeds", metavar="0,1", help="Use these seeds in place of the suite's.")
@click.option("--only", metavar="ROW,ROW", help="Run only these of the suite's rows.")
@plugin_option
@click.option(
    "--add",
    multiple=True,
    metavar="SCORER",
    help="Add a row, by name or as '{name: knn, k: 1, as: nearest}'. Repeatable.",
)
@set_option
@click.option(
    "--out", default="leaderboard", show_default=True, metavar="DIR", help="Where results go."
)
@click.option("--device", default="auto", help="cpu, cuda or mps. By default, the best present.")
@click.option("--jobs", default=1, metavar="N", help="Run independent stages in N processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the stages on this Dask cluster.")
@json_option
def run(
    suite: str,
    seeds: str | None,
    only: str | None,
    plugins: tuple[str, ...],
    add: tuple[str, ...],
    assignments: tuple[str, ...],
    out: str,
    device: str,
    jobs: int,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Run SUITE, a YAML file or a shipped suite such as quickstart, nppad or cifar10-oms.

    Exits with 1 if a method failed, and with 2 for bad input.
    """
    from oodbench import runner, terminal
    from oodbench.suite_yaml import parse_yaml

    overrides = assigned(assignments)
    with redirect_stdout(sys.stderr):  # a plugin's print() must not end up in the JSON
        report = runner.run(
            suite,
            seeds=None if seeds is None else parse_yaml(f"[{seeds}]", "--seeds"),
            only=None if only is None else names_in(only),
            plugins=plugins,
            add=[parse_yaml(s, "--add") if s.lstrip().startswith("{") else s for s in add],
            set=overrides,
            out=out,
            device=device,
            jobs=jobs,
            scheduler=scheduler,
        )
    if as_json:
        click.echo(json.dumps(report.to_json(), indent=1, allow_nan=False))
    elif report.rows:
        terminal.show_report(report, Path(out))
    for method, error in report.failures.items():
        click.echo(f"error: {method} failed: {error}", err=True)
    if report.failures:
        sys.exit(METHOD_FAILED)


@click.group()
def data() -> None:
    """Look at a suite's data."""


@data.command()
@click.argument("suite")
@seed_option
@plugin_option
@set_option
@json_option
def audit(
    suite: str,
    seed: int | None,
    plugins: tuple[str, ...],
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """List copies among SUITE's units, constant channels, and units too short to score."""
    from oodbench import runner
    from oodbench.audit import lines

    with redirect_stdout(sys.stderr):
        found = runner.audit(suite, seed, plugins, assigned(assignments))
    if as_json:
        click.echo(
            json.dumps({"audits": [{"suite": n, **each} for n, each in found.items()]}, indent=1)
        )
        return
    for name, faults in found.items():
        click.echo("\n  ".join([f"{name}: {faults['units']:,} units", *lines(faults)]))
