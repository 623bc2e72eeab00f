"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, BinaryIO

import click

from oodbench.errors import InputError, one_line

METHOD_FAILED = 1
BAD_INPUT = 2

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


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def _warn(problems: list[str]) -> None:
    for problem in problems:
        click.echo(f"warning: {problem}", err=True)


def _assigned(assignments: tuple[str, ...]) -> dict[str, Any]:
    from oodbench.suite_file import parse_yaml

    values = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set: {assignment}: write KEY=VALUE, such as encoder.dim=64")
        values[key.strip()] = parse_yaml(value, f"--set {key}")
    return values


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
@set_option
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

    overrides = _assigned(assignments)
    with redirect_stdout(sys.stderr):  # a plugin's print() must not end up in the JSON
        report = runner.run(
            suite,
            seeds=None if seeds is None else parse_yaml(f"[{seeds}]", "--seeds"),
            only=None if only is None else _names(only),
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
    _warn([*registry.broken, *registry.clashes()])


@main.command()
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


@main.command()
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
        for title, outcomes in check_target(target, _assigned(assignments)):
            terminal.show_outcomes(title, outcomes, stdout)
            failed |= any(outcome.status == "failed" for outcome in outcomes)
    if failed:
        sys.exit(METHOD_FAILED)


@main.command()
@plugin_option
def schema(plugins: tuple[str, ...]) -> None:
    """Print the JSON Schema of suite files, for an editor to complete and check them."""
    from oodbench.registry import Registry
    from oodbench.schema import suite_schema

    with redirect_stdout(sys.stderr):
        registry = Registry(map(Path, plugins))
    click.echo(json.dumps(suite_schema(registry), indent=1))


@main.command()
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

        pages = write_pages(folder)
        problems = pages.damaged
        click.echo(f"Wrote {' and '.join(str(folder / name) for name in pages.texts)}.")
    for problem in problems:
        click.echo(f"error: {one_line(problem)}", err=True)
    if problems:
        sys.exit(METHOD_FAILED)


@main.command()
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
    _warn(damaged)
    both = [r for r in reports if finding.positions(r, first) and finding.positions(r, second)]
    found = comparing.compare(finding.only_one(both or reports[:1]), first, second)
    if as_json:
        click.echo(json.dumps(found, indent=1, allow_nan=False))
    else:
        terminal.show_tables(comparing.tables_of(found), comparing.verdict(found))


@main.command()
@click.argument("suite")
@click.argument("name", required=False)
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--only", default="", metavar="ROW,ROW", help="Take only these rows.")
@stored_option
@protocol_option
def extract(
    suite: str, name: str | None, file: Path | None, only: str, out: Path, protocol: str | None
) -> None:
    """Write a table, a figure or the unit scores of SUITE's stored results, for a paper.

    FILE's ending gives the format. With no NAME, it lists what there is.
    """
    from oodbench.board.extract import Extractor

    extractor = Extractor(suite, out, protocol, _names(only))
    _warn(extractor.damaged)
    if name is None:
        for endings, names in extractor.names().items():
            click.echo("\n    ".join([endings, *names]))
    elif file is None:
        raise InputError(f"name a file to write {name} to; its ending gives the format")
    else:
        extractor.write(name, file)
        click.echo(f"Wrote {file}.")


@main.group()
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
        found = runner.audit(suite, seed, plugins, _assigned(assignments))
    if as_json:
        click.echo(
            json.dumps({"audits": [{"suite": n, **each} for n, each in found.items()]}, indent=1)
        )
        return
    for name, faults in found.items():
        click.echo("\n  ".join([f"{name}: {faults['units']:,} units", *lines(faults)]))


@main.command()
@click.argument("suite")
@click.argument("method", metavar="ROW")
@click.argument("file", metavar="BUNDLE", type=click.Path(path_type=Path))
@seed_option
@click.option(
    "--alpha", default=0.05, show_default=True, help="The false-alarm rate to keep within."
)
@plugin_option
@set_option
def export(
    suite: str,
    method: str,
    file: Path,
    seed: int | None,
    alpha: float,
    plugins: tuple[str, ...],
    assignments: tuple[str, ...],
) -> None:
    """Write one ROW of SUITE, with its encoder and threshold, as the file BUNDLE for `monitor`."""
    from oodbench import exporting

    with redirect_stdout(sys.stderr):
        about = exporting.export(
            suite, method, file, seed=seed, alpha=alpha, plugins=plugins, set=_assigned(assignments)
        )
    click.echo(
        f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB): {about.method} on seed {about.seed}, "
        f"which at alpha {about.alpha} rejects a score above {about.threshold:.6g}."
    )


@main.command()
@click.argument("bundle", type=click.Path(path_type=Path))
@click.argument("run", metavar="[RUN.csv]", default="-", type=click.File("rb"))
@plugin_option
@click.option("--encoding", help="The text's encoding, if it is not Unicode.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if in doubt.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a row, and not CSV.")
def monitor(
    bundle: Path,
    run: BinaryIO,
    plugins: tuple[str, ...],
    encoding: str | None,
    decimal: str | None,
    as_json: bool,
) -> None:
    """Print a verdict for each row of a run, from a file or standard input, as it arrives.

    Exits with 2 at a bad row, or if the run ends before a window is full.
    """
    from oodbench.watching import watch

    stdout = sys.stdout
    with redirect_stdout(sys.stderr):
        watch(bundle, run, stdout, plugins, encoding, decimal, as_json)
