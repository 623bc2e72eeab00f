"""All that the pages show of one table. It is cached, so a run recomputes only its own table."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from oodbench import summary, tables
from oodbench.board import markdown
from oodbench.cache import Cache
from oodbench.digests import digest, files_digest
from oodbench.fingerprint import code_of
from oodbench.folders import cache_folder
from oodbench.labels import labelled
from oodbench.quoted import Quoted, read_quoted
from oodbench.report import Report, Row

Section = dict[str, Any]
BY_KIND = ("auroc", "detection_rate")  # the page's choice of metrics by kind
STANDING = ("tier", "rank_interval", "intervals")  # what a row gains from its table


def section_of(report: Report) -> Section:
    """For a report of one protocol: its `markdown`, its data for the `page`, and its `wins`.

    Each row has a text in `wins`, with a "1" in the place of each row that it significantly beats.
    """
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
    rows = []
    for part in report.by_protocol():
        for row, shown in zip(part.rows, section_of(part)["page"]["rows"], strict=True):
            rows.append(replace(row, **{name: shown[name] for name in STANDING}))
    return replace(report, rows=rows)


@cache
def _code() -> str:
    return code_of(Report, also=[__name__]).key


def _section(report: Report, quoted: Quoted | None) -> Section:
    from oodbench.board import evidence, figures, ranks

    samples, alpha = evidence.samples_of(report.rows, report.out), tables.usual_alpha(report)
    aurocs, intervals = [], []
    for own in samples:
        estimates = evidence.headlines(own)
        aurocs.append(estimates["auroc"])
        intervals.append(
            {n: [round(x, 6) for x in e.rate_interval()] for n, e in estimates.items()}
        )
    wins = ranks.beats(aurocs)
    standings = zip(ranks.tiers(aurocs, wins), ranks.rank_intervals(wins), intervals, strict=True)
    placed = [
        replace(row, tier=tier, rank_interval=rank, intervals=ends)
        for row, (tier, rank, ends) in zip(report.rows, standings, strict=True)
    ]
    report = replace(report, rows=placed)
    rows = [
        _row(label, row) | {"figures": figures.of_row(own, alpha)}
        for (label, row), own in zip(labelled(report), samples, strict=True)
    ]
    page = {
        "suite": report.suite,
        "protocol": report.rows[0].protocol,
        "dataset": report.rows[0].results[0].settings["dataset"],
        "about": summary.about(report),
        "notes": summary.notes(report),
        "alphas": tables.alphas(report),
        "alpha": alpha,
        "rows": rows,
        "figures": figures.of_table(report, samples),
        "tables": [vars(table) for table in (tables.spreads(report), *tables.details(report))],
        "quoted": quoted and vars(quoted.table()),
    }
    texts = ["".join("01"[won] for won in line) for line in wins.tolist()]
    return {"markdown": markdown.section(report, quoted), "page": page, "wins": texts}


def _row(label: str, row: Row) -> dict[str, Any]:
    first = row.results[0]
    shown = [n for n in row.metrics if "/" not in n or n.split("/")[0].split("@")[0] in BY_KIND]
    return {
        "label": label,
        "method": first.name_without_grid,
        "tier": row.tier,
        "rank_interval": row.rank_interval,
        "seeds": row.seeds,
        "metrics": {n: round(m, 6) for n in shown if (m := row.metrics[n].mean) is not None},
        "partial": {n: row.metrics[n].partial for n in shown if row.metrics[n].partial},
        "intervals": row.intervals,
        "promises": {alpha: row.promise(alpha) for alpha in first.thresholds},
        "seconds": {step: float(f"{row.seconds(step):.3g}") for step in ("fit", "score")},
        "marks": tables.marks(row),
        "settings": first.settings,
        "paper": first.paper,
        "command": row.command,
        "code": {kind: code[:12] for kind, code in first.code.items()},
        "versions": first.environment.get("versions", {}),
        "hardware": first.environment.get("hardware", {}),
        "pictures": {
            n: quote((first.folder(Path()) / f).as_posix()) for n, f in first.pictures.items()
        },
    }
