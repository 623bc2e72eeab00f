"""Writes README.md and index.html from the stored results."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oodbench.board import markdown, selection
from oodbench.board.overview import overview
from oodbench.board.sections import Section, section_of
from oodbench.errors import InputError, describe
from oodbench.report import Report
from oodbench.results import Result, read_all, write_atomically

README, INDEX = "README.md", "index.html"
# What the figures of a result raise if it reads well, but holds what no run would write.
RESULT_FAULTS = (ArithmeticError, LookupError, TypeError, ValueError)
ASSETS = Path(__file__).parent / "assets"
MARKER = "<!-- Written by `oodbench leaderboard`. Edits here are overwritten. -->"
INTRODUCTION = (
    "Unknown or out-of-scope units are the positives. An interval is 95%, over both seeds and test "
    "units, and ± is the standard deviation over seeds. Tier 1 is the rows that no other row "
    "significantly beats by AUROC, tier 2 is the same among the rest, and so on. Rank is the range "
    "of places that those tests leave open. They are corrected for the number of rows."
)


@dataclass(frozen=True)
class Pages:
    texts: dict[str, str]  # by file name
    damaged: list[str]  # a line about each result that could not be read


def check_folder(out: Path) -> None:
    """Refuse a folder where a page would replace something of the user's."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    for page in (out / README, out / INDEX):
        if page.exists() and MARKER.encode() not in page.read_bytes()[:200]:
            raise InputError(
                f"{page}: not written by oodbench, so it is kept; choose another folder"
            )


def write_pages(out: Path) -> Pages:
    check_folder(out)
    pages = build(out)
    for name, text in pages.texts.items():
        write_atomically(out / name, text.encode())
    return pages


def stored(out: Path) -> tuple[list[Report], list[str]]:
    """A report for each table, and a line about each result that could not be read."""
    results, damaged = read_all(out)
    if not results and not damaged:
        raise InputError(f"{out}: no stored results here; `oodbench run SUITE` makes some")
    protocols: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        if problem := result.damaged_file(out):
            damaged.append(problem)
        else:
            protocols[result.suite, result.protocol.id].append(result)
    reports = [
        Report.of(suite, members, {}, out.absolute()) for (suite, _), members in protocols.items()
    ]
    return sorted(reports, key=_place), damaged


def _place(report: Report) -> tuple[str, str, str]:
    first = report.rows[0].results[0]
    return report.suite, json.dumps(first.settings["dataset"]), first.protocol.id


def usable(reports: Sequence[Report]) -> tuple[list[tuple[Report, Section]], list[str]]:
    """Each table with its section, and a line about each result that had to be left out of it."""
    found, damaged = [], []
    for report in reports:
        try:
            found.append((report, section_of(report)))
        except RESULT_FAULTS:
            sound = []
            for result in (result for row in report.rows for result in row.results):
                try:
                    section_of(Report.of(report.suite, [result], {}, report.out))
                    sound.append(result)
                except RESULT_FAULTS as error:
                    damaged.append(f"{result.file(report.out)}: damaged: {describe(error)}")
            if sound:
                report = Report.of(report.suite, sound, {}, report.out)
                found.append((report, section_of(report)))
    return found, damaged


def titled(sections: list[Section]) -> list[Section]:
    """Tables of one suite are told apart by their datasets' settings, or else by protocol."""
    for page in (section["page"] for section in sections):
        others = [
            s["page"]
            for s in sections
            if s["page"]["suite"] == page["suite"] and s["page"] is not page
        ]
        apart = [
            f"{name} {', '.join(map(str, value)) if isinstance(value, list) else value}"[:60]
            for name, value in page["dataset"].items()
            if any(other["dataset"].get(name) != value for other in others)
        ]
        if any(other["dataset"] == page["dataset"] for other in others):
            apart.append(f"protocol {page['protocol']}")
        page["title"] = f"{page['suite']} ({'; '.join(apart)})" if apart else page["suite"]
    return sections


def build(out: Path) -> Pages:
    reports, damaged = stored(out)
    shown, unusable = usable(reports)
    reports, damaged = [report for report, _ in shown], damaged + unusable
    sections = titled([section for _, section in shown])
    boards = [section["page"] for section in sections]
    across = overview(boards)
    blocks = [
        MARKER,
        "# Leaderboard",
        f"{INTRODUCTION} [index.html](index.html) has figures, and every alpha.",
    ]
    if across:
        blocks += ["## Overview", markdown.titled(across)]
    for position, (report, section) in enumerate(zip(reports, sections, strict=True)):
        blocks += [f"## {markdown.escape(section['page']['title'])}", section["markdown"]]
        if all(earlier.suite != report.suite for earlier in reports[:position]):
            compared = selection.tables(
                selection.results_of(r for r in reports if r.suite == report.suite)
            )
            blocks += map(markdown.titled, compared)
            section["page"]["tables"] += map(vars, compared)
    data = {
        "introduction": INTRODUCTION,
        "overview": across and vars(across),
        "boards": boards,
        "damaged": len(damaged),
    }
    return Pages({README: "\n\n".join(blocks) + "\n", INDEX: _html(data)}, damaged)


def _html(data: dict[str, Any]) -> str:
    def asset(name: str) -> str:
        return (ASSETS / name).read_text(encoding="utf-8")

    # No "<" is left, so no name can end the element. A line a row keeps git's diffs small.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    text = text.replace('{"label":', '\n{"label":')
    page = (
        asset("index.html")
        .replace("<!-- marker -->", MARKER)
        .replace("/* style */", asset("style.css"))
    )
    page = page.replace("/* script */", "".join(map(asset, ("dom.js", "charts.js", "board.js"))))
    return page.replace("/* data */", text)
