"""A report as tables of plain text, which the terminal and the leaderboard both draw."""

import json
from dataclasses import dataclass

from oodbench.report import Report, Row


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


RANKING = {
    "AUROC": "auroc",
    "AUPR in": "aupr_in",
    "AUPR out": "aupr_out",
    "FPR95": "fpr95",
    "Accuracy": "accuracy",
    "Macro-F1": "macro_f1",
}
ACCEPTED = {"Accuracy, accepted": "accuracy_accepted", "Macro-F1, accepted": "macro_f1_accepted"}
TIMES = {
    "Median (s)": "time_to_rejection_median",
    "Mean (s)": "time_to_rejection_mean",
    "90th percentile (s)": "time_to_rejection_p90",
}
MISSING = "n/a"


def alphas(report: Report) -> list[str]:
    return sorted({alpha for row in report.rows for alpha in row.results[0].thresholds}, key=float)


def headline_alpha(report: Report) -> str:
    return min(alphas(report), key=lambda alpha: abs(float(alpha) - 0.05))


def units_line(report: Report) -> str:
    first = report.rows[0].results[0]
    counts = "{train} train, {validation} validation, {calibration} calibration, {test} known test"
    units = counts.format(**first.units)
    return f"Protocol {first.protocol.id}: {units} and {first.units['unknown']} unknown units."


def overview(report: Report) -> Table:
    """The few columns that fit a terminal."""
    alpha = headline_alpha(report)
    columns = {name: RANKING[name] for name in ("AUROC", "FPR95")} | {
        f"False alarms at {alpha}": f"false_alarm_rate@{alpha}",
        f"Detected at {alpha}": f"detection_rate@{alpha}",
    }
    rows = [[label, *(_cell(row, m) for m in columns.values())] for label, row in _labelled(report)]
    return Table(report.suite, ["Method", *columns], rows)


def ranking(report: Report) -> Table:
    rows = [
        [label, str(len(row.seeds)), *(_cell(row, metric) for metric in RANKING.values())]
        for label, row in _labelled(report)
    ]
    return Table("Ranking", ["Method", "Seeds", *RANKING], rows)


def at_alpha(report: Report, alpha: str) -> list[Table]:
    """The verdicts at one level: overall, by group, and how soon they came."""
    rows = [(label, row) for label, row in _labelled(report) if alpha in row.results[0].thresholds]
    names = rows[0][1].metrics

    def table(title: str, columns: dict[str, str], digits: int = 3) -> Table:
        cells = [[label, *(_cell(row, m, digits) for m in columns.values())] for label, row in rows]
        return Table(title, ["Method", *columns], cells)

    verdicts = {"False alarms": "false_alarm_rate", "Detected": "detection_rate"} | ACCEPTED
    overall = table("Verdicts", {name: f"{metric}@{alpha}" for name, metric in verdicts.items()})
    overall.header.insert(2, "95% Wilson interval")
    for cells, (_, row) in zip(overall.rows, rows, strict=True):
        low, high = (row.metrics[f"false_alarm_rate_{end}@{alpha}"].mean for end in ("low", "high"))
        cells.insert(2, f"{low:.3f} to {high:.3f}")
    prefix = f"detection_rate@{alpha}/"
    groups = {name.removeprefix(prefix): name for name in names if name.startswith(prefix)}
    tables = [overall, table("Detected, by group", groups, digits=2)]
    if f"time_to_rejection_median@{alpha}" in names:
        times = {name: f"{metric}@{alpha}" for name, metric in TIMES.items()}
        tables.append(table("Time to rejection, of the unknown runs rejected", times, digits=0))
    return tables


def _cell(row: Row, metric: str, digits: int = 3) -> str:
    summary = row.metrics.get(metric)
    if summary is None or summary.mean is None:
        return MISSING
    cell = f"{summary.mean:.{digits}f}"
    if summary.std is not None:
        cell += f" ± {summary.std:.{digits}f}"
    if undefined := summary.per_seed.count(None):
        cell += f" ({len(row.seeds) - undefined} of {len(row.seeds)} seeds)"
    return cell


def _labelled(report: Report) -> list[tuple[str, Row]]:
    """Each row's name, with whatever sets it apart from the others."""
    settings = [_flat_settings(row) for row in report.rows]
    labelled = []
    for row, own in zip(report.rows, settings, strict=True):
        namesakes = [
            s for r, s in zip(report.rows, settings, strict=True) if r.method == row.method
        ]
        # Rows are expected to differ in their scorer, but a different encoder must never hide.
        apart = [
            f"{key}={value}"
            for key, value in own.items()
            if any(
                other.get(key, value) != value
                for other in (namesakes if key.startswith("scorer.") else settings)
            )
        ]
        if namesakes.count(own) > 1:
            apart.append(f"code {row.results[0].code[:6]}")
        labelled.append((f"{row.method} ({', '.join(apart)})" if apart else row.method, row))
    return labelled


def _flat_settings(row: Row) -> dict[str, str]:
    return {
        f"{kind}.{name}": value if isinstance(value, str) else json.dumps(value)
        for kind, parameters in row.results[0].settings.items()
        for name, value in parameters.items()
    }
