"""Finds the stored tables and rows that a command names."""

from collections.abc import Sequence
from pathlib import Path

from oodbench.board.pages import stored, usable
from oodbench.errors import InputError
from oodbench.folders import shipped_suites
from oodbench.labels import labelled
from oodbench.report import Report
from oodbench.suite_file import Draft


def tables_of(suite: str, out: Path, protocol: str | None) -> tuple[list[Report], list[str]]:
    """`suite` is a table's title, or a suite as `run` takes it. Damaged results come second."""
    reports, damaged = stored(out)
    names = {report.suite for report in reports}
    if suite not in names and (Path(suite).is_file() or suite in shipped_suites()):
        suite = str(Draft(suite).plain.values["name"])
    if suite not in names:
        unread = (
            f" (results that cannot be read: {len(damaged)}, such as {damaged[0]})"
            if damaged
            else ""
        )
        raise InputError(f"{out}: {InputError.unknown('stored suite', suite, names)}{unread}")
    shown, unusable = usable([report for report in reports if report.suite == suite])
    reports, damaged = [report for report, _ in shown], damaged + unusable
    if not reports:
        raise InputError(unusable[0])
    protocols = {report.rows[0].protocol: report for report in reports}
    if protocol and protocol not in protocols:
        raise InputError.unknown("protocol", protocol, protocols)
    return [protocols[protocol]] if protocol else reports, damaged


def positions(report: Report, name: str) -> list[int]:
    """The rows with this label or, if there is none, with this name or from this grid."""
    named = labelled(report)
    exact = [n for n, (label, _) in enumerate(named) if label == name]
    return exact or [n for n, (label, _) in enumerate(named) if label.startswith(f"{name} ")]


def position(report: Report, name: str) -> int:
    found, labels = positions(report, name), [label for label, _ in labelled(report)]
    if not found:
        raise InputError.unknown("row", name, labels)
    if len(found) > 1:
        raise InputError(f"{name!r} could mean {' or '.join(repr(labels[n]) for n in found[:5])}")
    return found[0]


def only_one(reports: Sequence[Report]) -> Report:
    if len(reports) > 1:
        choices = ", ".join(f"{r.rows[0].protocol} ({r.rows[0].method})" for r in reports)
        raise InputError(
            f"{reports[0].suite} has several tables; choose with --protocol: {choices}"
        )
    return reports[0]
