"""Draws reports and plugin lists in the terminal."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from oodbench import tables
from oodbench.leaderboard import PAGE
from oodbench.report import Report


def _console() -> Console:
    # Names come from users, and must stay text.
    return Console(markup=False, emoji=False, highlight=False)


def _draw(console: Console, table: tables.Table, **style: Any) -> None:
    columns = [Column(name, overflow="fold") for name in table.header]
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, **style)
    for row in table.rows:
        drawn.add_row(*row)
    console.print(table.title, style="bold")
    console.print(drawn)
    console.print()


def show_report(report: Report, out: Path) -> None:
    console = _console()
    _draw(console, tables.overview(report), collapse_padding=True)
    seeds = ", ".join(map(str, report.rows[0].seeds))
    closing = f"Seeds: {seeds}. Every alpha, group and metric: {out / PAGE}"
    for line in [tables.units_line(report), tables.accuracy_line(report), *report.notes, closing]:
        console.print(line, soft_wrap=True)


def show_plugins(listing: dict[str, list[dict[str, Any]]]) -> None:
    console = _console()
    for kind, components in listing.items():
        rows = [[c["name"], _details(c)] for c in components]
        _draw(console, tables.Table(kind.capitalize(), ["", ""], rows), show_header=False)


def _details(component: dict[str, Any]) -> str:
    facts = {
        "parameters": ", ".join(f"{n}={value}" for n, value in component["parameters"].items()),
        "needs": ", ".join(component.get("needs", [])),
        "provides": ", ".join(component.get("provides", [])),
        "paper": component["paper"],
        "from": component["origin"],
    }
    lines = [f"  {name}: {fact}" for name, fact in facts.items() if fact]
    return "\n".join([component["summary"], *lines]).strip("\n")
