"""Exit statuses, options and helpers that several commands use."""

from pathlib import Path
from typing import Any

import click

from oodbench.errors import InputError

METHOD_FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130
plugin_option = click.option(
    "--plugin", "plugins", multiple=True, metavar="FILE.py", help="Load a plugin file. Repeatable."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
set_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a value, such as encoder.dim=64 or scorers.scope.k=10. Repeatable.",
)
stored_option = click.option(
    "--out",
    default="leaderboard",
    show_default=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Where the results are.",
)
protocol_option = click.option("--protocol", metavar="ID", help="Which of the suite's tables.")
seed_option = click.option("--seed", type=int, help="By default, the suite's first.")


def names_in(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def warn(problems: list[str]) -> None:
    for problem in problems:
        click.echo(f"warning: {problem}", err=True)


def assigned(assignments: tuple[str, ...]) -> dict[str, Any]:
    from oodbench.suite_yaml import parse_yaml

    values = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set: {assignment}: write KEY=VALUE, such as encoder.dim=64")
        values[key.strip()] = parse_yaml(value, f"--set {key}")
    return values
