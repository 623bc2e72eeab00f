"""Each figure as plain data, which the page draws as SVG and `extract` draws with matplotlib.

A figure has `series` of points. One with a `row` belongs to that row, and is drawn if it is chosen.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from oodbench import tables
from oodbench.board.evidence import Evidence, Sample
from oodbench.board.resampling import Array
from oodbench.report import Report

Figure = dict[str, Any]
FALSE_ALARMS = np.linspace(0, 1, 41) ** 2  # finer where a detector is used
BINS = 30


def of_table(report: Report, evidence: Evidence) -> list[Figure]:
    alpha = tables.usual_alpha(report)
    figures = [
        _roc(evidence),
        _reliability(report),
        _times(evidence, alpha),
        _cost(report),
        _map(evidence),
        _heat(report),
    ]
    return [figure for figure in figures if figure["series"]]


def of_row(row: Sequence[Sample], alpha: str) -> list[Figure]:
    """From its first seed."""
    sample = row[0]
    alpha = alpha if alpha in sample.result.thresholds else min(sample.result.thresholds)
    levels = sample.result.thresholds[alpha].levels
    mark = (
        {f"threshold at alpha {alpha}": levels[0]}
        if len(levels) == 1 and levels[0] < np.inf
        else {}
    )
    return [figure for figure in (_scores(sample, mark), _traces(sample, mark)) if figure["series"]]


def _figure(
    name: str, title: str, x: str, y: str, kind: str, series: list[Any], **more: Any
) -> Figure:
    return {"name": name, "title": title, "x": x, "y": y, "kind": kind, "series": series, **more}


def _short(values: Iterable[Any], digits: int = 3) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]


def _roc(evidence: Evidence) -> Figure:
    def curve(sample: Sample) -> Array:
        known, unknown = np.sort(sample.known.scores), np.sort(sample.unknown.scores)
        # Just above and just below each known score. Between those, ties make a slope.
        corners = [
            np.stack(
                [
                    len(s) - np.searchsorted(s, np.unique(known)[::-1], side)
                    for side in ("right", "left")
                ],
                1,
            ).ravel()
            / len(s)
            for s in (known, unknown)
        ]
        return np.asarray(
            np.interp(FALSE_ALARMS, np.append(corners[0], 1), np.append(corners[1], 1))
        )

    series = [
        {"row": n, "x": _short(FALSE_ALARMS), "y": _short(np.mean([curve(s) for s in row], axis=0))}
        for n, row in enumerate(evidence.rows)
    ]
    return _figure("roc", "ROC curves", "False alarms", "Detected", "line", series, diagonal=True)


def _reliability(report: Report) -> Figure:
    series = []
    for n, row in enumerate(report.rows):
        alphas = sorted(row.results[0].thresholds, key=float)
        measured = [row.metrics[f"false_alarm_rate@{alpha}"].mean for alpha in alphas]
        series.append({"row": n, "x": list(map(float, alphas)), "y": _short(measured)})
    title = "False alarms, promised and measured"
    return _figure(
        "reliability",
        title,
        "Promised (alpha)",
        "Measured",
        "dots",
        series,
        diagonal=True,
        zero=True,
    )


def _times(evidence: Evidence, alpha: str) -> Figure:
    column = f"rejected_after@{alpha}"
    pooled = {
        n: np.concatenate([sample.own[column][sample.roster.positive] for sample in row])
        for n, row in enumerate(evidence.rows)
        if all(column in sample.own for sample in row)
    }
    last = max((np.nan_to_num(times).max() for times in pooled.values()), default=0)
    series = []
    for n, times in pooled.items() if last else ():
        rejected = np.sort(times[~np.isnan(times)])
        steps = np.unique(rejected[:: len(rejected) // 40 + 1].tolist() + rejected[-1:].tolist())
        seconds = np.concatenate([[0], steps, [last]])
        shares = np.searchsorted(rejected, seconds, side="right") / len(times)
        series.append({"row": n, "x": _short(seconds, 5), "y": _short(shares)})
    title = f"Time to rejection, at alpha {alpha}"
    return _figure(
        "times", title, "Seconds into the run", "Unknown runs rejected", "step", series, zero=True
    )


def _cost(report: Report) -> Figure:
    series = [
        {
            "row": n,
            "x": _short([max(row.seconds("fit") + row.seconds("score"), 1e-3)], 2),
            "y": _short([row.metrics["auroc"].mean]),
        }
        for n, row in enumerate(report.rows)
    ]
    x = "Seconds to fit and score a seed"
    return _figure(
        "cost", "Quality against cost", x, "AUROC", "points", series, log_x=True, others=True
    )


def _map(evidence: Evidence) -> Figure:
    samples = (
        sample for row in evidence.rows for sample in row if "map_x" in sample.roster.columns
    )
    series, sample = [], next(samples, None)
    if sample:
        columns = sample.roster.columns
        mapped = ~np.isnan(columns["map_x"])
        known, groups = columns["label"] >= 0, columns["group"].astype(str)
        names = np.where(known, "known", np.char.add("unknown: ", groups))
        unknown, sizes = np.unique(names[mapped & ~known], return_counts=True)
        names[~known & ~np.isin(names, unknown[(-sizes).argsort(kind="stable")[:6]])] = (
            "unknown: other"
        )
        for name in np.unique(names[mapped]).tolist():
            x, y = (_short(columns[axis][mapped & (names == name)]) for axis in ("map_x", "map_y"))
            series.append({"label": name, "x": x, "y": y, "muted": name == "known"})
    return _figure(
        "map", "Embeddings of test units (t-SNE, seed 0)", "", "", "points", series, bare=True
    )


def _heat(report: Report) -> Figure:
    kinds = list(tables.kinds(report))
    series = []
    for n, row in enumerate(report.rows):
        means = (
            row.metrics[name].mean if (name := f"auroc/{k}") in row.metrics else None for k in kinds
        )
        series.append({"row": n, "y": [None if mean is None else round(mean, 2) for mean in means]})
    return _figure(
        "families", "AUROC on each kind of positive", "", "", "heat", series, columns=kinds
    )


def _scores(sample: Sample, mark: dict[str, float]) -> Figure:
    scores = sample.everyone.scores
    floor = _logarithmic_floor(scores)
    log = floor is not None

    def scaled(values: Any) -> Array:
        return np.asarray(values if floor is None else np.log10(np.maximum(values, floor)))

    ends = [
        *np.quantile(scores, [0.002, 0.998], method="nearest"),
        *(v for v in mark.values() if v > 0 or not log),
    ]
    edges = np.histogram_bin_edges(scaled(ends), BINS)
    series = []
    for label, side in {"known": sample.known, "unknown": sample.unknown}.items():
        counts = np.histogram(scaled(side.scores).clip(edges[0], edges[-1]), edges)[0]
        x = 10**edges if log else edges
        shares = [0, *counts / counts.sum(), 0]
        series.append(
            {"label": label, "x": _precise([x[0], *x]), "y": _short(shares, 2), "filled": True}
        )
    title = f"Scores of test units (seed {sample.result.seed})"
    return _figure(
        "scores",
        title,
        "Score",
        "Share of units",
        "step",
        series,
        log_x=log,
        x_marks=mark,
        zero=True,
    )


def _traces(sample: Sample, mark: dict[str, float]) -> Figure:
    result, series = sample.result, []
    traces = sorted(result.traces.items(), key=lambda item: item[1].group not in result.classes)
    floor = _logarithmic_floor(np.array([s for _, trace in traces for s in trace.scores]))
    for run, trace in traces:
        known = trace.group in result.classes
        scores = _precise([max(score, floor or score) for score in trace.scores])
        label = "known runs" if known else run
        series.append({"label": label, "step": trace.every, "y": scores, "muted": known})
    log = floor is not None and all(level > 0 for level in mark.values())
    title = f"Score against time, for sample runs (seed {result.seed})"
    return _figure(
        "traces", title, "Windows into the run", "Score", "line", series, log_y=log, y_marks=mark
    )


def _logarithmic_floor(scores: Array) -> float | None:
    """For scores that span decades, where any zeros are drawn. None calls for a linear axis."""
    positive = scores[scores > 0]
    if len(positive) and scores.min() >= 0:
        low, high = np.quantile(positive, [0.05, 0.95])
        return float(positive.min()) if high > 100 * low else None
    return None


def _precise(values: Sequence[float]) -> list[float]:
    """With enough digits to draw them, even where they all lie far from zero."""
    size = fmean(map(abs, values)) / ((max(values) - min(values)) or 1)
    return _short(values, 3 + max(int(np.log10(size + 1e-9) + 1), 0))
