"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import io
import sys
from typing import Any

import click

from oodbench.cli.authoring import check, new, plugins, schema
from oodbench.cli.caching import cache
from oodbench.cli.deploying import export, monitor
from oodbench.cli.reading import compare, extract, leaderboard
from oodbench.cli.running import data, run
from oodbench.cli.shared import BAD_INPUT, INTERRUPTED
from oodbench.errors import InputError, one_line

COMMANDS = [run, data, cache, new, check, plugins, schema]
COMMANDS += [leaderboard, compare, extract, export, monitor]
HELP = {"help_option_names": ["-h", "--help"]}


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a pager closes the pipe
        except (InputError, OSError) as error:
            click.echo(f"error: {one_line(error)}", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:  # click would exit with 1, as if a method had failed
            kept = " What was finished is kept, and the same command goes on from there."
            click.echo("\nStopped." + kept * (ctx.invoked_subcommand == "run"), err=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=Commands, commands=COMMANDS, context_settings=HELP)
@click.version_option(package_name="oodbench")
def main() -> None:
    """Benchmark out-of-distribution detectors."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has ± or a user's letters
