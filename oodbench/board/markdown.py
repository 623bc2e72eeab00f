"""The leaderboard as Markdown."""

import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from tabulate import tabulate

from oodbench import summary, tables
from oodbench.quoted import Quoted
from oodbench.report import Report
from oodbench.results import Result


def section(report: Report, quoted: Quoted | None) -> str:
    """The verdicts are those at the usual alpha. The HTML page has the others."""
    blocks = list(map(escape, summary.about(report)))
    blocks.append(table_of(tables.ranking(report)))
    blocks.append("\n".join(f"- {escape(note)}" for note in summary.notes(report)))
    shown = [quoted.table()] if quoted else []
    shown += [
        tables.spreads(report),
        *tables.by_family(report, "auroc", "AUROC, as the mean over kinds"),
    ]
    shown += [*tables.details(report), *tables.at_alpha(report, tables.usual_alpha(report))]
    return "\n\n".join([*blocks, *map(titled, shown), *_pictures(report)])


def titled(table: tables.Table) -> str:
    return f"{escape(table.title)}:\n\n{table_of(table)}"


def table_of(table: tables.Table) -> str:
    rows = [[escape(cell) for cell in row] for row in table.rows]
    text = tabulate(rows, list(map(escape, table.header)), "github", disable_numparse=True)
    return re.sub(r"(?<= ) +|(?<=\|---)-+(?=\|)", "", text)  # padding would double the page


def escape(text: str) -> str:
    """Names come from users, and must stay text."""
    text = re.sub(r"([\\`*_\[\]|~$#]|(?<=www)\.|:(?=//)|@)", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _pictures(report: Report) -> list[str]:
    """Each row's pictures from its first seed. One that several rows share is shown once."""
    shown: dict[str, list[tuple[Result, str]]] = defaultdict(list)
    for row in report.rows:
        for name, file in row.results[0].pictures.items():
            shown[file].append((row.results[0], name))
    blocks = []
    for file, users in shown.items():
        (first, name), methods = users[0], ", ".join(result.method for result, _ in users)
        link = quote((first.folder(Path()) / file).as_posix())
        blocks += [f"{escape(name)} ({escape(methods)}):", f"![{escape(name)}]({link})"]
    return blocks
