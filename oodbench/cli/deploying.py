"""The commands that make a bundle and run it."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import BinaryIO

import click

from oodbench.cli.shared import (
    assigned,
    plugin_option,
    seed_option,
    set_option,
)


@click.command()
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
            suite, method, file, seed=seed, alpha=alpha, plugins=plugins, set=assigned(assignments)
        )
    click.echo(
        f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB): {about.method} on seed {about.seed}, "
        f"which at alpha {about.alpha} rejects a score above {about.threshold:.6g}."
    )
    if about.sources:
        options = " ".join(f"--plugin {name}" for name in about.sources)
        click.echo(f"It holds no code, so give `oodbench monitor` your files: {options}")


@click.command()
@click.argument("bundle", type=click.Path(path_type=Path))
@click.argument("run", metavar="[RUN.csv]", default="-", type=click.File("rb"))
@plugin_option
@click.option("--encoding", help="The text's encoding, if it is not Unicode.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if in doubt.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a row, and not CSV.")
@click.option("--stretch-column", is_flag=True, help="Add the number of each row's stretch to CSV.")
def monitor(
    bundle: Path,
    run: BinaryIO,
    plugins: tuple[str, ...],
    encoding: str | None,
    decimal: str | None,
    as_json: bool,
    stretch_column: bool,
) -> None:
    """Print a verdict for each row of a run, from a file or standard input, as it arrives.

    Past the length of the calibration runs, it judges stretch after stretch, each afresh.
    Exits with 2 at a bad row, or if the run ends before a window is full.
    """
    from oodbench.watching import watch

    stdout = sys.stdout
    with redirect_stdout(sys.stderr):
        watch(bundle, run, stdout, plugins, encoding, decimal, as_json, stretch_column)
