"""Each figure as plain data, which the page draws as SVG and `extract` draws with matplotlib.

A figure has `series` of points. One with a `row` belongs to that row, and is drawn if it is chosen.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from oodbench import tables
from oodbench.board.evidence import Sample
from oodbench.board.resampling import Array
from oodbench.report import Report, Summary

Figure = dict[str, Any]
Evidence = Sequence[Sequence[Sample]]  # each row's units, on each of its seeds
FALSE_ALARMS = np.linspace(0, 1, 41) ** 2  # finer where a detector is used
BINS = 30
DRAWABLE = 1e100  # an axis can show sizes up to this, and down to its inverse
FINEST = 1e-9  # the smallest span that an axis can show, as a share of its values' size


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
        {f"threshold at alpha {alpha}": float(_drawable(levels[0]))}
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
        known, unknown = np.sort(sample.known), np.sort(sample.unknown)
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
        for n, row in enumerate(evidence)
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
        n: np.concatenate([sample.own[column][sample.roster.unknown.rows] for sample in row])
        for n, row in enumerate(evidence)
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
    mapping = [sample for row in evidence for sample in row if "map_x" in sample.roster.columns]
    # Rows may have different encoders. The one shown is chosen by name, and not by its AUROC.
    series, sample = [], min(mapping, key=lambda each: each.result.method, default=None)
    title = "Embeddings of test units (t-SNE, seed 0)"
    if sample:
        if any(s.result.settings["encoder"] != sample.result.settings["encoder"] for s in mapping):
            title += f", from the encoder of {sample.result.method}"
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
    return _figure("map", title, "", "", "points", series, bare=True)


def _heat(report: Report) -> Figure:
    kinds = list(tables.kinds(report))
    series = []
    for n, row in enumerate(report.rows):
        found = [row.metrics.get(f"auroc/{kind}", Summary.of([])) for kind in kinds]
        series.append({"row": n, "y": [each.mean and round(each.mean, 2) for each in found]})
        if any(each.partial for each in found):
            series[-1]["partial"] = [each.partial for each in found]
    return _figure(
        "families", "AUROC on each kind of positive", "", "", "heat", series, columns=kinds
    )


def _scores(sample: Sample, mark: dict[str, float]) -> Figure:
    scores = _drawable(sample.own["score"][sample.roster.tested])
    floor = _logarithmic_floor(scores)
    log = floor is not None

    def scaled(values: Any) -> Array:
        return np.asarray(values if floor is None else np.log10(np.maximum(values, floor)))

    ends = [
        *np.quantile(scores, [0.002, 0.998], method="nearest"),
        *(v for v in mark.values() if v > 0 or not log),
    ]
    low, high = scaled(ends).min(), scaled(ends).max()
    if high - low <= FINEST * abs(high):  # the scores are equal, or differ only by rounding
        low, high = low - max(abs(low), 1) / 2, high + max(abs(high), 1) / 2
    edges = np.linspace(low, high, BINS + 1)
    series = []
    for label, side in {"known": sample.known, "unknown": sample.unknown}.items():
        counts = np.histogram(scaled(_drawable(side)).clip(low, high), edges)[0]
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
    floor = _logarithmic_floor(_drawable([s for _, trace in traces for s in trace.scores]))
    for run, trace in traces:
        known = trace.group in result.classes
        scores = _precise([max(score, floor or score) for score in _drawable(trace.scores)])
        label = "known runs" if known else run
        series.append({"label": label, "step": trace.every, "y": scores, "muted": known})
    log = floor is not None and all(level > 0 for level in mark.values())
    title = f"Score against time, for sample runs (seed {result.seed})"
    return _figure(
        "traces", title, "Windows into the run", "Score", "line", series, log_y=log, y_marks=mark
    )


def _drawable(scores: Any) -> Array:
    """Scores beyond what an axis can show are drawn at its end, or at zero."""
    scores = np.clip(np.nan_to_num(np.asarray(scores, float)), -DRAWABLE, DRAWABLE)
    return np.where(np.abs(scores) < 1 / DRAWABLE, 0, scores)


def _logarithmic_floor(scores: Array) -> float | None:
    """For scores that span decades, where any zeros are drawn. None calls for a linear axis."""
    positive = scores[scores > 0]
    if len(positive) and scores.min() >= 0:
        low, high = np.quantile(positive, [0.05, 0.95])
        return float(positive.min()) if high > 100 * low else None
    return None


def _precise(values: Sequence[float]) -> list[float]:
    """With enough digits to draw them, even where they all lie far from zero."""
    size = np.abs(values).mean() / (np.ptp(values) or 1)
    return _short(values, 3 + int(np.log10(np.clip(size, 0.1, 1 / FINEST)) + 1))
