"""The commands that read stored results."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from oodbench.cli.shared import (
    METHOD_FAILED,
    json_option,
    names_in,
    protocol_option,
    stored_option,
    warn,
)
from oodbench.errors import InputError, one_line


@click.command()
@click.argument("folder", metavar="[DIR]", default="leaderboard", type=click.Path(path_type=Path))
@click.option(
    "--verify", is_flag=True, help="Write nothing. Recompute every figure, and check the pages."
)
def leaderboard(folder: Path, verify: bool) -> None:
    """Write DIR/README.md and DIR/index.html from the results stored in DIR.

    Exits with 1 if a result could not be read, or was not verified.
    """
    if verify:
        from oodbench.board.verify import verify as verified

        count, problems = verified(folder)
        click.echo(f"{count:,} results, {len(problems):,} faults.")
    else:
        from oodbench.board.pages import write_pages
        from oodbench.results import changing

        with changing(folder) if (folder / "results").is_dir() else nullcontext():
            pages = write_pages(folder)
        problems = pages.damaged
        click.echo(f"Wrote {' and '.join(str(folder / name) for name in pages.texts)}.")
    for problem in problems:
        click.echo(f"error: {one_line(problem)}", err=True)
    if problems:
        sys.exit(METHOD_FAILED)


@click.command()
@click.argument("suite")
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@stored_option
@protocol_option
@json_option
def compare(
    suite: str, first: str, second: str, out: Path, protocol: str | None, as_json: bool
) -> None:
    """Say whether row A of SUITE's stored results really differs from row B, and where."""
    from oodbench import terminal
    from oodbench.board import compare as comparing
    from oodbench.board import finding

    reports, damaged = finding.tables_of(suite, out, protocol)
    warn(damaged)
    both = [r for r in reports if finding.positions(r, first) and finding.positions(r, second)]
    found = comparing.compare(finding.only_one(both or reports[:1]), first, second)
    if as_json:
        click.echo(json.dumps(found, indent=1, allow_nan=False))
    else:
        terminal.show_tables(comparing.tables_of(found), comparing.verdict(found))


@click.command()
@click.argument("suite")
@click.argument("name", required=False)
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--only", default="", metavar="ROW,ROW", help="Take only these rows.")
@click.option("--columns", default="", metavar="NAME,NAME", help="Take only these columns.")
@stored_option
@protocol_option
def extract(
    suite: str,
    name: str | None,
    file: Path | None,
    only: str,
    columns: str,
    out: Path,
    protocol: str | None,
) -> None:
    """Write a table, a figure or the unit scores of SUITE's stored results, for a paper.

    FILE's ending gives the format. With no NAME, it lists what there is.
    """
    from oodbench.board.extract import Extractor

    extractor = Extractor(suite, out, protocol, names_in(only))
    warn(extractor.damaged)
    if name is None:
        for endings, names in extractor.names().items():
            click.echo("\n    ".join([endings, *names]))
    elif file is None:
        raise InputError(f"name a file to write {name} to; its ending gives the format")
    else:
        extractor.write(name, file, names_in(columns))
        click.echo(f"Wrote {file}.")
