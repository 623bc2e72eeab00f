"""Writes one table, one figure or the unit scores of a leaderboard to a file."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from oodbench import tables
from oodbench.board import finding, selection
from oodbench.board.formats import WRITERS
from oodbench.board.overview import overview
from oodbench.board.pages import stored, titled, usable
from oodbench.board.sections import ranked, section_of
from oodbench.errors import InputError
from oodbench.labels import labelled
from oodbench.quoted import read_quoted
from oodbench.report import Report
from oodbench.results import write_atomically

FIGURE_FORMATS = (".pdf", ".svg", ".png")
ROWS_DRAWN = 6
UNITS, OVERVIEW, QUOTED = "units", "overview", "quoted"


class Extractor:
    def __init__(self, suite: str, out: Path, protocol: str | None, only: Sequence[str]) -> None:
        reports, self.damaged = finding.tables_of(suite, out, protocol)
        self.out, self.only, self.reports = out, only, reports
        compared = selection.tables(selection.results_of(reports))
        self.of_suite = dict(zip(["encoders", "encoder-parameters"], compared, strict=False))

    def names(self) -> dict[str, list[str]]:
        """What can be extracted, by the endings that it takes."""
        report = ranked(self.reports[0])
        page = section_of(self.reports[0])["page"]
        figures = [*page["figures"], *page["rows"][0]["figures"]]
        return {
            " ".join(WRITERS): [
                *_tables(report),
                *self.of_suite,
                *([OVERVIEW] if self._overview else []),
            ],
            " ".join(FIGURE_FORMATS): [figure["name"] for figure in figures],
            ".parquet": [UNITS],
        }

    def write(self, name: str, file: Path, columns: Sequence[str]) -> None:
        names, ending = self.names(), file.suffix.lower()
        endings = next((key for key, listed in names.items() if name in listed), None)
        if endings is None:
            raise InputError.unknown(
                "table or figure", name, (n for each in names.values() for n in each)
            )
        if ending not in endings.split():
            raise InputError(f"{file}: {name} can be written as {endings}")
        if not file.parent.is_dir():
            raise InputError(f"{file.parent}: no such folder")
        if name == UNITS:
            content = self._units()
        elif ending in WRITERS:
            content = WRITERS[ending](_with_columns(self._table(name), columns)).encode()
        else:
            content = self._figure(name, ending[1:])
        write_atomically(file, content)

    def _chosen(self, report: Report) -> list[int]:
        for name in self.only:
            if not finding.positions(report, name):
                finding.position(report, name)  # which says what there is
        chosen = {n for name in self.only for n in finding.positions(report, name)}
        return sorted(chosen) or list(range(len(report.rows)))

    @cached_property
    def _overview(self) -> tables.Table | None:
        sections = titled([section for _, section in usable(stored(self.out)[0])[0]])
        return overview([section["page"] for section in sections])

    def _table(self, name: str) -> tables.Table:
        if name == OVERVIEW and self._overview:
            return self._overview
        if name in self.of_suite:
            return self.of_suite[name]
        # Rows are taken from the whole table, so that labels, tiers and alpha stay the same.
        report = ranked(finding.only_one(self.reports))
        table, labels = _tables(report)[name], [label for label, _ in labelled(report)]
        dropped = set(labels) - {labels[n] for n in self._chosen(report)}
        kept = [n for n, row in enumerate(table.rows) if name == QUOTED or row[0] not in dropped]
        best = [place for place, n in enumerate(kept) if n in table.best]
        return replace(table, rows=[table.rows[n] for n in kept], best=best)

    def _figure(self, name: str, format: str) -> bytes:
        from oodbench.board.drawing import draw

        report = finding.only_one(self.reports)
        page, chosen = section_of(report)["page"], self._chosen(report)
        figures: list[dict[str, Any]] = [*page["figures"], *page["rows"][chosen[0]]["figures"]]
        if not (figure := next((each for each in figures if each["name"] == name), None)):
            raise InputError(f"this row has no figure {name!r}; it is kept for seed 0 alone")
        if not self.only and figure["kind"] != "heat":
            chosen = chosen[:ROWS_DRAWN]
        return draw(figure, {n: page["rows"][n]["label"] for n in chosen}, format)

    def _units(self) -> bytes:
        import pandas

        report, file = finding.only_one(self.reports), io.BytesIO()
        named = labelled(report)
        chosen = [named[n] for n in self._chosen(report)]
        frames = {
            label: replace(report, rows=[row]).unit_frame(row.method) for label, row in chosen
        }
        pandas.concat(frames, names=["method"]).reset_index(0).to_parquet(file, index=False)
        return file.getvalue()


def _with_columns(table: tables.Table, columns: Sequence[str]) -> tables.Table:
    """The first column, and then these."""
    for name in (name for name in columns if name not in table.header):
        raise InputError(f"--columns: {InputError.unknown('column', name, table.header)}")
    kept = [0, *map(table.header.index, columns)] if columns else range(len(table.header))
    header, *rows = ([cells[n] for n in kept] for cells in (table.header, *table.rows))
    return replace(table, header=header, rows=rows)


def _tables(report: Report) -> dict[str, tables.Table]:
    found = [
        tables.ranking(report),
        tables.spreads(report),
        *tables.by_kind(report),
        *tables.details(report),
    ]
    for metric, title in {"auroc": "AUROC", "fpr95": "FPR95"}.items():
        found += tables.by_family(report, metric, f"{title}, by family")
    found += [table for alpha in tables.alphas(report) for table in tables.at_alpha(report, alpha)]
    named = {"-".join(re.findall(r"[\w.]+", table.title.lower())): table for table in found}
    quoted = read_quoted(report.rows[0].results[0].folder(report.out).parent)
    return (
        {"summary": tables.overview(report)} | named | ({QUOTED: quoted.table()} if quoted else {})
    )
