"""The leaderboard page, made from stored results alone."""

import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from tabulate import tabulate

from oodbench import selection, tables
from oodbench.errors import InputError
from oodbench.report import Report
from oodbench.results import Result, read_all, write_atomically

PAGE = "README.md"
MARKER = "<!-- Written by `oodbench leaderboard`. Edits here are overwritten. -->"
INTRODUCTION = (
    "Each figure is the mean and standard deviation over seeds. Unknown or out-of-scope units are "
    "the positives. Each Wilson interval is the mean of the seeds' own intervals. Rows are in "
    "order of mean AUROC, which is no test that one method beats another."
)


def check_folder(out: Path) -> None:
    """Refuse a folder where the page would replace something of the user's."""
    page = out / PAGE
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    if page.exists() and not page.read_bytes().startswith(MARKER.encode()):
        raise InputError(f"{page}: not written by oodbench, so it is kept; choose another folder")


def write_page(out: Path) -> tuple[str, list[str]]:
    """Write the page. Returns its text, and a line about each result that could not be read."""
    check_folder(out)
    results, damaged = read_all(out)
    if not results and not damaged:
        raise InputError(f"{out}: no stored results here; `oodbench run SUITE` makes some")
    protocols: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        protocols[result.suite, result.protocol.id].append(result)
    blocks = [MARKER, "# Leaderboard", INTRODUCTION]
    for suite in sorted({suite for suite, _ in protocols}):
        own = [members for (name, _), members in sorted(protocols.items()) if name == suite]
        if compared := selection.tables([result for members in own for result in members]):
            blocks.append(f"## The encoders of {_escape(suite)}")
            blocks += [text for t in compared for text in (f"{_escape(t.title)}:", _markdown(t))]
        for members in own:
            blocks += _section(Report.of(suite, members, {}))
    text = "\n\n".join(blocks) + "\n"
    write_atomically(out / PAGE, text.encode())
    return text, damaged


def _section(report: Report) -> list[str]:
    blocks = [f"## {_escape(report.suite)}", tables.units_line(report)]
    blocks.append(_escape(tables.classes_line(report)))
    blocks.append(_markdown(tables.ranking(report)))
    if notes := [*tables.exposure_lines(report), *report.notes]:
        blocks.append("\n".join(f"- {_escape(note)}" for note in notes))
    for table in (
        *tables.by_family(report, "auroc", "AUROC, as the mean over kinds"),
        *tables.by_family(report, "fpr95", "FPR95, as the mean over kinds"),
        *tables.details(report),
    ):
        blocks += [f"{table.title}:", _markdown(table)]
    blocks += _pictures(report)
    for alpha in tables.alphas(report):
        blocks.append(f"### At alpha {alpha}")
        for table in tables.at_alpha(report, alpha):
            blocks += [f"{table.title}:", _markdown(table)]
    return blocks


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
        blocks += [f"{_escape(name)} ({_escape(methods)}):", f"![{_escape(name)}]({link})"]
    return blocks


def _markdown(table: tables.Table) -> str:
    rows = [[_escape(cell) for cell in row] for row in table.rows]
    header = [_escape(name) for name in table.header]
    return tabulate(rows, header, tablefmt="github", disable_numparse=True)


def _escape(text: str) -> str:
    """Names come from users, and must stay text."""
    text = re.sub(r"([\\`*_\[\]|~$#]|(?<=www)\.|:(?=//)|@)", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
