"""Draws reports and plugin lists in the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from oodbench import summary, tables
from oodbench.board.pages import INDEX
from oodbench.report import Report

if TYPE_CHECKING:
    from oodbench.testing import Outcome

WIDEST_UNBROKEN = 16  # characters


def _console(file: TextIO | None = None) -> Console:
    # Names come from users, and must stay text.
    return Console(file=file, markup=False, emoji=False, highlight=False)


def show_report(report: Report, out: Path) -> None:
    console = _console()
    for block in summary.blocks(report):
        if isinstance(block, tables.Table):
            _show_table(console, block)
        else:
            console.print("\n".join(block), soft_wrap=True)
    seeds = ", ".join(map(str, report.rows[0].seeds))
    console.print(f"Seeds: {seeds}. Every alpha, group and figure: {out / INDEX}", soft_wrap=True)


def show_tables(shown: list[tables.Table], closing: str) -> None:
    console = _console()
    for table in shown:
        _show_table(console, table)
    console.print(closing, soft_wrap=True)


def _show_table(console: Console, shown: tables.Table) -> None:
    columns = [Column(name, overflow="fold") for name in shown.header]
    for position, column in enumerate(columns):
        # Short cells stay whole, and their headers wrap instead. A narrow window would crop them.
        widest = max((len(row[position]) for row in shown.rows), default=0)
        is_short = len(shown.header[position]) <= widest <= WIDEST_UNBROKEN
        column.no_wrap = is_short and console.width >= 10 * len(columns)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in shown.rows:
        table.add_row(*row)
    console.print(shown.title, style="bold")
    console.print(table)


def show_outcomes(title: str, outcomes: list["Outcome"], file: TextIO) -> None:
    console = _console(file)
    marks = {
        "passed": ("ok  ", "green"),
        "failed": ("FAIL", "bold red"),
        "skipped": ("skip", "dim"),
    }
    console.print(title, style="bold")
    for outcome in outcomes:
        detail = f": {outcome.detail}" if outcome.detail else ""
        line = Text.assemble("  ", marks[outcome.status], f"  {outcome.check}{detail}")
        console.print(line, soft_wrap=True)


def show_plugins(listing: dict[str, list[dict[str, Any]]]) -> None:
    console = _console()
    for kind, components in listing.items():
        console.print(kind.capitalize(), style="bold underline")
        for component in components:
            console.print(Text.assemble((component["name"], "bold"), "  ", component["summary"]))
            console.print(Padding.indent(_details(component), 4))
        console.print()


def _details(component: dict[str, Any]) -> Table:
    parameters = {name: f"{name}={value}" for name, value in component["parameters"].items()}
    parameters |= {name: f"{name} (required)" for name in component["required"]}
    facts = {
        "parameters": ", ".join(parameters.values()),
        "needs": ", ".join(component.get("needs", [])),
        "provides": ", ".join(component.get("provides", [])),
        "paper": component["paper"],
        "from": component["origin"],
    }
    grid = Table.grid(Column(style="dim", min_width=10), Column(overflow="fold"), padding=(0, 2))
    for name, fact in facts.items():
        if fact:
            grid.add_row(name, fact)
    return grid
