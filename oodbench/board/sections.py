"""All that the pages show of one table. It is cached, so a run recomputes only its own table."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from oodbench import tables
from oodbench.board import markdown
from oodbench.cache import Cache
from oodbench.fingerprint import code_of, digest, files_digest
from oodbench.folders import cache_folder
from oodbench.labels import labelled
from oodbench.quoted import Quoted, read_quoted
from oodbench.report import Report, Row

Section = dict[str, Any]
BY_KIND = ("auroc", "detection_rate")  # the page's choice of metrics by kind


def section_of(report: Report) -> Section:
    """For a report of one protocol: its `markdown`, and its data for the `page`."""
    results = [result for row in report.rows for result in row.results]
    files = {file for result in results for file in result.unit_files(report.out)}
    quoted = read_quoted(results[0].folder(report.out).parent)
    stored = [each.model_dump_json() for each in (*results, *filter(None, [quoted]))]
    key = digest(stored, files_digest(sorted(files)), _code())[:32]

    def compute(folder: Path) -> dict[str, Any]:
        (folder / "section.json").write_text(json.dumps(_section(report, quoted), allow_nan=False))
        return {}

    cache = Cache(cache_folder())
    with cache.in_use():
        entry = cache.make(f"section/{key}", compute)
        section: Section = json.loads((entry.folder / "section.json").read_bytes())
    cache.mark_used([f"section/{key}"])
    return section


def ranked(report: Report) -> Report:
    """The same report, with each row's tier and intervals."""
    rows = [
        replace(row, tier=shown["tier"], intervals=shown["intervals"])
        for part in report.by_protocol()
        for row, shown in zip(part.rows, section_of(part)["page"]["rows"], strict=True)
    ]
    return replace(report, rows=rows)


@cache
def _code() -> str:
    return code_of(Report, also=[__name__]).key


def _section(report: Report, quoted: Quoted | None) -> Section:
    from oodbench.board import figures
    from oodbench.board.evidence import Evidence
    from oodbench.board.inference import tiers

    evidence, alpha = Evidence(report.rows, report.out), tables.usual_alpha(report)
    aurocs, intervals = [], []
    for samples in evidence.rows:
        estimates = evidence.headlines(samples)
        aurocs.append(estimates["auroc"])
        intervals.append(
            {n: [round(x, 6) for x in e.rate_interval()] for n, e in estimates.items()}
        )
    standings = zip(report.rows, tiers(aurocs), intervals, strict=True)
    report = replace(report, rows=[replace(r, tier=t, intervals=i) for r, t, i in standings])
    rows = [
        _row(label, row) | {"figures": figures.of_row(samples, alpha)}
        for (label, row), samples in zip(labelled(report), evidence.rows, strict=True)
    ]
    page = {
        "suite": report.suite,
        "protocol": report.rows[0].protocol,
        "dataset": report.rows[0].results[0].settings["dataset"],
        "about": [tables.units_line(report), tables.classes_line(report)],
        "notes": [*tables.exposure_lines(report), *report.notes],
        "alphas": tables.alphas(report),
        "alpha": alpha,
        "rows": rows,
        "figures": figures.of_table(report, evidence),
        "tables": [vars(table) for table in (tables.spreads(report), *tables.details(report))],
        "quoted": quoted and vars(quoted.table()),
    }
    return {"markdown": markdown.section(report, quoted), "page": page}


def _row(label: str, row: Row) -> dict[str, Any]:
    first = row.results[0]
    shown = (n for n in row.metrics if "/" not in n or n.split("/")[0].split("@")[0] in BY_KIND)
    return {
        "label": label,
        "method": row.method,
        "tier": row.tier,
        "seeds": row.seeds,
        "metrics": {n: round(m, 6) for n in shown if (m := row.metrics[n].mean) is not None},
        "intervals": row.intervals,
        "promises": {alpha: row.promise(alpha) for alpha in first.thresholds},
        "seconds": {step: float(f"{row.seconds(step):.3g}") for step in ("fit", "score")},
        "marks": tables.marks(row),
        "settings": first.settings,
        "paper": first.paper,
        "command": row.command,
        "hardware": first.environment.get("hardware", {}),
        "pictures": {
            n: quote((first.folder(Path()) / f).as_posix()) for n, f in first.pictures.items()
        },
    }
