"""A report as tables of plain text, which the terminal and the leaderboard both draw."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from oodbench.kinds import ERRORS, SEEN, UNSEEN
from oodbench.labels import labelled
from oodbench.report import Report, Row, Summary


class Cell(str):
    """A figure as text, which remembers its unrounded numbers for CSV."""

    numbers: dict[str, float | None]

    @classmethod
    def of(cls, text: str, numbers: dict[str, float | None]) -> "Cell":
        cell = cls(text)
        cell.numbers = numbers
        return cell


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    best: list[int] = field(default_factory=list)  # the rows of the top tier

    def insert_column(self, position: int, name: str, cells: list[str]) -> None:
        self.header.insert(position, name)
        for row, cell in zip(self.rows, cells, strict=True):
            row.insert(position, cell)


RANKING = {
    "AUROC": "auroc",
    "AUPR in": "aupr_in",
    "AUPR out": "aupr_out",
    "FPR95": "fpr95",
    "Accuracy": "accuracy",
    "Macro-F1": "macro_f1",
}
VERDICTS = {"False alarms": "false_alarm_rate", "Detected": "detection_rate"}
ACCEPTED = {"Accuracy, accepted": "accuracy_accepted", "Macro-F1, accepted": "macro_f1_accepted"}
BINARY = {
    "Balanced accuracy": "balanced_accuracy",
    "Precision": "precision",
    "Recall": "recall",
    "F1": "f1",
}
CONFUSION = {
    "True positives": "true_positives",
    "False negatives": "false_negatives",
    "False positives": "false_positives",
    "True negatives": "true_negatives",
}
TIMES = {
    "Median (s)": "time_to_rejection_median",
    "Mean (s)": "time_to_rejection_mean",
    "90th percentile (s)": "time_to_rejection_p90",
}
MISSING = "n/a"


def alphas(report: Report) -> list[str]:
    return sorted({alpha for row in report.rows for alpha in row.results[0].thresholds}, key=float)


def usual_alpha(report: Report) -> str:
    return min(alphas(report), key=lambda alpha: abs(float(alpha) - 0.05))


def overview(report: Report) -> Table:
    """The few columns that fit a terminal."""
    alpha, rows = usual_alpha(report), report.rows
    columns = {name: RANKING[name] for name in ("AUROC", "FPR95")}
    columns |= {name: f"{metric}@{alpha}" for name, metric in VERDICTS.items()}
    table = _table(
        f"{report.suite}, with verdicts at alpha {alpha}", labelled(report), columns, mean_cell
    )
    table.insert_column(1, "Tier", [str(row.tier or MISSING) for row in rows])
    table.insert_column(2, "Rank", [_rank(row) for row in rows])
    table.insert_column(4, "95% interval", [_interval(row, "auroc") for row in rows])
    return table


def by_kind(report: Report) -> list[Table]:
    return [
        _table(
            f"{name}, by kind", labelled(report), {k: f"{RANKING[name]}/{k}" for k in kinds(report)}
        )
        for name in ("AUROC", "FPR95")
    ]


def tuning(report: Report) -> list[Table]:
    """What `tune` picked on each seed."""
    cells = []
    for label, row in labelled(report):
        if tunings := [result.tuning for result in row.results if result.tuning]:
            data = "the pool" if tunings[0].on == "pool" else "withheld classes"
            cells.append([label, data, "; ".join(each.picked for each in tunings)])
    return [Table("Tuning", ["Method", "Tuned on", "Picked, by seed"], cells)] if cells else []


def ranking(report: Report) -> Table:
    alpha, rows = usual_alpha(report), report.rows
    columns = {name: RANKING[name] for name in ("AUROC", "FPR95")}
    columns |= {
        f"{name} at {alpha}": f"{metric}@{alpha}" for name, metric in reversed(VERDICTS.items())
    }
    table = _table("Ranking", labelled(report), columns, _with_interval)
    table.insert_column(1, "Tier", [str(row.tier or MISSING) for row in rows])
    table.insert_column(2, "Seeds", [str(len(row.seeds)) for row in rows])
    table.insert_column(4, "Rank", [_rank(row) for row in rows])
    more = {"Promise": [row.promise(alpha) or MISSING for row in rows]}
    more |= {
        f"{step.title()} (s)": [Cell.of(f"{(s := row.seconds(step)):.1f}", {"": s}) for row in rows]
        for step in ("fit", "score")
    }
    if any(map(marks, rows)):
        more["Other data"] = ["; ".join(marks(row)) for row in rows]
    for name, cells in more.items():
        table.insert_column(len(table.header), name, cells)
    return table


def spreads(report: Report) -> Table:
    return _table("Over seeds", labelled(report), RANKING)


def by_family(report: Report, metric: str, title: str, spread: bool = True) -> list[Table]:
    """A metric on seen and unseen kinds, on the model's errors, and on each family."""
    present = {name for row in report.rows for name in row.results[0].averages}
    present |= {ERRORS} if report.rows[0].results[0].protocol.task == "oms" else set()
    names = [name for name in (SEEN, UNSEEN, ERRORS) if name in present]
    columns = {name: f"{metric}/{name}" for name in (*names, *sorted(present - {*names}))}
    cell = spread_cell if spread else mean_cell
    return [_table(title, labelled(report), columns, cell)] if columns else []


def details(report: Report) -> list[Table]:
    """What tuning picked, each shift's success, and the figures that scorers recorded."""
    rows, tables = labelled(report), tuning(report)
    fullest = max(report.rows, key=lambda row: len(row.seeds)).results
    if shifts := fullest[0].shifts:
        cells = []
        for name in shifts:
            counts = [result.shifts[name] for result in fullest]
            tried = Summary.of([count.tried for count in counts])
            fooled = Summary.of([c.kept / c.tried if c.tried else None for c in counts])
            cells.append([name, _text(tried, 0), _text(fooled, 3)])
        tables.append(Table("Shifts", ["Shift", "Units altered", "Success rate"], cells))
    recorded = [
        [label, name, _text(Summary.of([r.scorer_report.get(name) for r in row.results]), 3)]
        for label, row in rows
        for name in row.results[0].scorer_report
    ]
    if recorded:
        tables.append(Table("Recorded while fitting", ["Method", "Figure", "Value"], recorded))
    return tables


def kinds(report: Report) -> dict[str, int]:
    """The units of each kind, in the first result that has any."""
    results = [result for row in report.rows for result in row.results]
    return dict(sorted({k: n for r in reversed(results) for k, n in r.groups.items()}.items()))


def marks(row: Row) -> list[str]:
    """What the row learnt from, beyond the known training units."""
    first = row.results[0]
    chosen = first.settings["scorer"].get("trains_on") or ["outliers"]
    found = {
        f"trained on {', '.join(chosen)}": first.trained_on,
        "tuned on the pool": first.tuning and first.tuning.on == "pool",
        "pretrained": first.pretrained,
    }
    return [mark for mark, applies in found.items() if applies]


def at_alpha(report: Report, alpha: str) -> list[Table]:
    """The verdicts at one level: overall, by group, and how soon they came."""
    rows = [(label, row) for label, row in labelled(report) if alpha in row.results[0].thresholds]
    first = rows[0][1].results[0]

    def overall(metrics: dict[str, str]) -> dict[str, str]:
        return {name: f"{metric}@{alpha}" for name, metric in metrics.items()}

    def by_group(metric: str) -> dict[str, str]:
        return {f"{g} ({units})": f"{metric}@{alpha}/{g}" for g, units in kinds(report).items()}

    def table(title: str, columns: dict[str, str], digits: int = 3) -> Table:
        return _table(f"{title} at {alpha}", rows, columns, partial(spread_cell, digits=digits))

    tables = [table("Verdicts", overall(VERDICTS | ACCEPTED))]
    tables.append(table("Detected by group", by_group("detection_rate"), 2))
    if first.averages or first.protocol.task == "oms":
        tables += [
            table("As a binary classifier", overall(BINARY)),
            table("Confusion matrix", overall(CONFUSION), 0),
            *by_family(report, f"balanced_accuracy@{alpha}", f"Balanced accuracy at {alpha}"),
        ]
    if f"time_to_rejection_median@{alpha}" in first.metrics:
        medians = by_group("time_to_rejection_median")
        tables += [
            table("Time to rejection", overall(TIMES), 0),
            table("Median seconds to rejection", medians, 0),
        ]
    return tables


def spread_cell(row: Row, metric: str, digits: int = 3) -> str:
    return _text(row.metrics.get(metric), digits)


def _table(
    title: str,
    rows: list[tuple[str, Row]],
    columns: dict[str, str],
    cell: Callable[[Row, str], str] = spread_cell,
) -> Table:
    cells = [[label, *(cell(row, m) for m in columns.values())] for label, row in rows]
    best = [position for position, (_, row) in enumerate(rows) if row.tier == 1]
    return Table(title, ["Method", *columns], cells, best)


def mean_cell(row: Row, metric: str) -> str:
    return _text(row.metrics.get(metric), 3, spread=False)


def _interval(row: Row, metric: str) -> str:
    if metric not in row.intervals:
        return MISSING
    low, high = row.intervals[metric]
    return Cell.of(f"{low:.3f} to {high:.3f}", {"low": low, "high": high})


def _rank(row: Row) -> str:
    if row.rank_interval is None:
        return MISSING
    best, worst = row.rank_interval
    return Cell.of(f"{best}-{worst}" if best < worst else str(best), {"best": best, "worst": worst})


def _with_interval(row: Row, metric: str) -> str:
    if metric not in row.intervals:
        return spread_cell(row, metric)
    (low, high), mean = row.intervals[metric], row.metrics[metric].mean
    return Cell.of(f"{mean:.3f} ({low:.3f} to {high:.3f})", {"": mean, "low": low, "high": high})


def _text(summary: Summary | None, digits: int, spread: bool = True) -> str:
    if summary is None or summary.mean is None:
        return Cell.of(MISSING, {"": None})
    cell = f"{summary.mean:.{digits}f}"
    if spread and summary.std is not None:
        cell += f" ± {summary.std:.{digits}f}"
    numbers = {"": summary.mean} | ({"std": summary.std} if spread else {})
    if summary.partial:
        cell += f" ({summary.partial})"
        numbers["seeds if not all"] = len(summary.per_seed) - summary.per_seed.count(None)
    return Cell.of(cell, numbers)
