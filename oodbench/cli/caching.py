"""The commands that show and prune the cache."""

import json

import click

from oodbench.cli.shared import json_option
from oodbench.errors import InputError

DEFAULT_DAYS = 30


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def cache(context: click.Context, as_json: bool) -> None:
    """Show how much the cache holds of each kind. `cache prune` deletes from it."""
    if context.invoked_subcommand:
        return
    from rich.filesize import decimal
    from tabulate import tabulate

    from oodbench import pruning
    from oodbench.cache import Cache
    from oodbench.folders import cache_folder

    items = pruning.items(Cache(cache_folder()))
    sizes = {kind: [item.size for item in items if item.kind == kind] for kind in pruning.KINDS}
    kinds = {kind: {"entries": len(s), "bytes": sum(s)} for kind, s in sizes.items() if s}
    total = sum(item.size for item in items)
    if as_json:
        summary = {"folder": str(cache_folder()), "bytes": total, "kinds": kinds}
        click.echo(json.dumps(summary, indent=1))
        return
    rows = [[k, pruning.KINDS[k], n["entries"], decimal(n["bytes"])] for k, n in kinds.items()]
    rows.append(["total", "", len(items), decimal(total)])
    click.echo(cache_folder())
    click.echo(
        tabulate(
            rows, ["Kind", "Holds", "Entries", "Size"], colalign=("left",) * 2 + ("right",) * 2
        )
    )


@cache.command()
@click.option(
    "--older-than",
    "days",
    type=click.FloatRange(min=0),
    metavar="DAYS",
    help="Delete what no run has needed for this long.",
)
@click.option(
    "--max-size", metavar="SIZE", help="Delete the least recently needed, down to 10GB, say."
)
@click.option("--all", "everything", is_flag=True, help="Delete every entry.")
@click.option("--kind", "kinds", multiple=True, help="Delete only this kind. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Only say how much would go.")
def prune(
    days: float | None,
    max_size: str | None,
    everything: bool,
    kinds: tuple[str, ...],
    dry_run: bool,
) -> None:
    """Delete what killed runs left and, by default, what no run has needed for 30 days.

    It never touches stored results, data sets, or files that the cache did not write.
    """
    from pydantic import ByteSize, TypeAdapter, ValidationError
    from rich.filesize import decimal

    from oodbench import pruning
    from oodbench.cache import Cache
    from oodbench.folders import cache_folder

    for kind in kinds:
        if kind not in pruning.KINDS:
            raise InputError(f"--kind: {InputError.unknown('kind', kind, pruning.KINDS)}")
    if everything and (days, max_size) != (None, None):
        raise InputError("--all leaves nothing for --older-than or --max-size to choose")
    try:
        most = None if max_size is None else TypeAdapter(ByteSize).validate_python(max_size)
    except ValidationError:
        most = None
    # With no unit, 10 would be ten bytes, and empty the cache.
    if max_size is not None and (
        most is None or not max_size.lower().endswith("b") or "," in max_size
    ):
        raise InputError(f"--max-size: write a size such as 500MB or 2.5GB, not {max_size!r}")
    if (days, max_size) == (None, None):
        days = 0 if everything else DEFAULT_DAYS
    gone = pruning.prune(Cache(cache_folder()), days, most, kinds or [*pruning.KINDS], dry_run)
    size = decimal(sum(item.size for item in gone))
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {len(gone):,} entries, {size}.")
