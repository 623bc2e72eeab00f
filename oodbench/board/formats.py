"""A table as LaTeX, CSV or Markdown. In each, a user's name stays text."""

import csv
import io
from collections.abc import Callable
from unicodedata import lookup

from oodbench.board import markdown
from oodbench.tables import Cell, Table
from oodbench.toolkit.csv_dialect import as_cell

GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"≥": r"$\geq$", "≤": r"$\leq$"}
    | {
        lookup(f"greek small letter {name}".replace("mbd", "md")): f"$\\{name}$"
        for name in GREEK.split()
    }
    # After a line's end, these would be read as its options.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


def as_latex(table: Table) -> str:
    """For booktabs. The best tier is in bold."""

    def line(cells: list[str], bold: bool = False) -> str:
        texts = [" ".join(cell.split()).translate(LATEX).replace("--", "-{}-") for cell in cells]
        return " & ".join(rf"\textbf{{{t}}}" if bold and t else t for t in texts) + r" \\"

    rows = [line(cells, bold=n in table.best) for n, cells in enumerate(table.rows)]
    columns = "l" + "r" * (len(table.header) - 1)
    top = [f"% {' '.join(table.title.split())}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    return "\n".join(
        [*top, line(table.header), r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    )


def as_csv(table: Table) -> str:
    """A figure's mean, deviation or interval each get a column."""
    columns: list[list[object]] = []
    for name, *cells in zip(table.header, *table.rows, strict=True):
        numbers = [cell.numbers if isinstance(cell, Cell) else {} for cell in cells]
        if parts := list(dict.fromkeys(part for each in numbers for part in each)):
            columns += [
                [f"{name} {part}".strip(), *(each.get(part) for each in numbers)] for part in parts
            ]
        else:
            columns.append([name, *cells])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        map(as_cell, row) for row in zip(*columns, strict=True)
    )
    return text.getvalue()


WRITERS: dict[str, Callable[[Table], str]] = {
    ".tex": as_latex,
    ".csv": as_csv,
    ".md": lambda table: markdown.table_of(table) + "\n",
}
