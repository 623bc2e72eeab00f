"""The commands for writing plugins and suites."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from oodbench.cli.shared import (
    METHOD_FAILED,
    assigned,
    json_option,
    plugin_option,
    warn,
)


@click.command()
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
    warn([*registry.broken, *registry.clashes()])


@click.command()
@click.argument(
    "kind",
    metavar="KIND",
    type=click.Choice(["scorer", "encoder", "calibrator", "dataset", "shift"]),
)
@click.argument("name")
@click.option("--package", is_flag=True, help="Write an installable package, with a test.")
def new(kind: str, name: str, package: bool) -> None:
    """Write a working scorer, encoder, calibrator, dataset or shift to start from."""
    from oodbench.scaffold import create

    files, commands = create(kind, name, package)
    click.echo(f"Wrote {', '.join(map(str, files))}. Put your idea in, and then:\n")
    click.echo("".join(f"    {command}\n" for command in commands), nl=False)


@click.command()
@click.argument("target", metavar="FILE")
@click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Set a parameter. Repeatable."
)
def check(target: str, assignments: tuple[str, ...]) -> None:
    """Check that each component in FILE, or the installed one of that name, keeps its contract.

    Exits with 1 if a check failed.
    """
    from oodbench import terminal
    from oodbench.testing.targets import check_target

    failed, stdout = False, sys.stdout
    with redirect_stdout(sys.stderr):
        for title, outcomes in check_target(target, assigned(assignments)):
            terminal.show_outcomes(title, outcomes, stdout)
            failed |= any(outcome.status == "failed" for outcome in outcomes)
    if failed:
        sys.exit(METHOD_FAILED)


@click.command()
@plugin_option
def schema(plugins: tuple[str, ...]) -> None:
    """Print the JSON Schema of suite files, for an editor to complete and check them."""
    from oodbench.registry import Registry
    from oodbench.schema import suite_schema

    with redirect_stdout(sys.stderr):
        registry = Registry(map(Path, plugins))
    click.echo(json.dumps(suite_schema(registry), indent=1))
