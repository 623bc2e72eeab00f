"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from oodbench.errors import InputError, one_line

METHOD_FAILED = 1
BAD_INPUT = 2

plugin_option = click.option(
    "--plugin", "plugins", multiple=True, metavar="FILE.py", help="Load a plugin file. Repeatable."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a pager closes the pipe
        except (InputError, OSError) as error:
            click.echo(f"error: {one_line(error)}", err=True)
            ctx.exit(BAD_INPUT)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="oodbench")
def main() -> None:
    """Benchmark out-of-distribution detectors."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has ± or a user's letters


@main.command()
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
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a value, such as encoder.dim=64 or scorers.scope.k=10. Repeatable.",
)
@click.option(
    "--out", default="leaderboard", show_default=True, metavar="DIR", help="Where results go."
)
@click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda.")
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
    as_json: bool,
) -> None:
    """Run SUITE, a YAML file or a shipped suite such as quickstart, nppad or cifar10-oms.

    Exits with 1 if a method failed, and with 2 for bad input.
    """
    from oodbench import runner, terminal
    from oodbench.suite_file import parse_yaml

    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set: {assignment}: write KEY=VALUE, such as encoder.dim=64")
        overrides[key.strip()] = parse_yaml(value, f"--set {key}")
    with redirect_stdout(sys.stderr):  # a plugin's print() must not end up in the JSON
        report = runner.run(
            suite,
            seeds=None if seeds is None else parse_yaml(f"[{seeds}]", "--seeds"),
            only=None if only is None else [row.strip() for row in only.split(",")],
            plugins=plugins,
            add=[parse_yaml(s, "--add") if s.lstrip().startswith("{") else s for s in add],
            set=overrides,
            out=out,
            device=device,
        )
    if as_json:
        click.echo(json.dumps(report.to_json(), indent=1, allow_nan=False))
    elif report.rows:
        terminal.show_report(report, Path(out))
    for method, error in report.failures.items():
        click.echo(f"error: {method} failed: {error}", err=True)
    if report.failures:
        sys.exit(METHOD_FAILED)


@main.command()
@plugin_option
@json_option
def plugins(plugins: tuple[str, ...], as_json: bool) -> None:
    """List the datasets, encoders, scorers, calibrators and shifts that can be used."""
    from pydantic_core import to_json

    from oodbench import terminal
    from oodbench.components import KINDS
    from oodbench.registry import Registry

    with redirect_stdout(sys.stderr):
        registry = Registry(map(Path, plugins))
    listing = {kind: [found.summary() for found in registry.of_kind(kind)] for kind in KINDS}
    if as_json:
        click.echo(to_json(listing, indent=1, inf_nan_mode="strings"))
    else:
        terminal.show_plugins(listing)
    for problem in [*registry.broken, *registry.clashes()]:
        click.echo(f"warning: {problem}", err=True)


@main.command()
@click.argument("folder", metavar="[DIR]", default="leaderboard", type=click.Path(path_type=Path))
def leaderboard(folder: Path) -> None:
    """Write DIR/README.md from the results stored in DIR, and print it.

    Exits with 1 if a result could not be read.
    """
    from oodbench.leaderboard import write_page

    page, damaged = write_page(folder)
    click.echo(page, nl=False)
    for problem in damaged:
        click.echo(f"error: {problem}", err=True)
    if damaged:
        sys.exit(METHOD_FAILED)
