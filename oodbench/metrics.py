"""Every metric, computed from a table of units. Unknown units are the positives.

A metric that has no value, such as the time to rejection when nothing is rejected, is None.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc, average_precision_score, roc_curve

from oodbench.toolkit.statistics import macro_f1, wilson_interval
from oodbench.units import UNKNOWN

Array = NDArray[Any]
Metrics = dict[str, float | None]


def compute_metrics(table: Mapping[str, Array], thresholds: Mapping[float, float]) -> Metrics:
    test = {name: column[table["role"] == "test"] for name, column in table.items()}
    scores, unknown = test["score"], test["label"] == UNKNOWN
    known = ~unknown
    groups = {g: unknown & (test["group"] == g) for g in np.unique(test["group"][unknown])}

    metrics = ranking_metrics(scores[known], scores[unknown])
    metrics |= _classification(test["label"][known], test["prediction"][known], "")
    metrics |= {f"auroc/{g}": auroc(scores[known], scores[rows]) for g, rows in groups.items()}
    for alpha, threshold in thresholds.items():
        rejected = scores > threshold
        alarms, trials = int(rejected[known].sum()), int(known.sum())
        low, high = wilson_interval(alarms, trials)
        metrics[f"false_alarm_rate@{alpha}"] = alarms / trials
        metrics[f"false_alarm_rate_low@{alpha}"] = low
        metrics[f"false_alarm_rate_high@{alpha}"] = high
        accepted = known & ~rejected
        metrics |= _classification(
            test["label"][accepted], test["prediction"][accepted], f"_accepted@{alpha}"
        )
        times = test.get(f"rejected_after@{alpha}")
        for suffix, rows in {"": unknown, **{f"/{g}": r for g, r in groups.items()}}.items():
            metrics[f"detection_rate@{alpha}{suffix}"] = float(rejected[rows].mean())
            if times is not None:
                metrics |= _time_to_rejection(times[rows & rejected], f"@{alpha}{suffix}")
    return metrics


def ranking_metrics(known: Array, unknown: Array) -> Metrics:
    truth, scores = _pooled(known, unknown)
    return {
        "auroc": auroc(known, unknown),
        "aupr_in": float(average_precision_score(~truth, -scores)),
        "aupr_out": float(average_precision_score(truth, scores)),
        "fpr95": _false_positives_at_95(truth, scores),
        "fpr95_known_positive": _false_positives_at_95(~truth, -scores),
    }


def auroc(known: Array, unknown: Array) -> float:
    false_positives, true_positives, _ = roc_curve(*_pooled(known, unknown))
    return float(auc(false_positives, true_positives))


def _pooled(known: Array, unknown: Array) -> tuple[Array, Array]:
    return np.repeat([False, True], [len(known), len(unknown)]), np.concatenate([known, unknown])


def _false_positives_at_95(truth: Array, scores: Array) -> float:
    false_positives, true_positives, _ = roc_curve(truth, scores, drop_intermediate=False)
    return float(false_positives[np.searchsorted(true_positives, 0.95)])


def _classification(labels: Array, predictions: Array, suffix: str) -> Metrics:
    defined = len(labels) > 0
    return {
        f"accuracy{suffix}": float((labels == predictions).mean()) if defined else None,
        f"macro_f1{suffix}": macro_f1(labels, predictions) if defined else None,
    }


def _time_to_rejection(seconds: Array, suffix: str) -> Metrics:
    defined = len(seconds) > 0
    return {
        f"time_to_rejection_median{suffix}": float(np.median(seconds)) if defined else None,
        f"time_to_rejection_mean{suffix}": float(np.mean(seconds)) if defined else None,
        f"time_to_rejection_p90{suffix}": float(np.percentile(seconds, 90)) if defined else None,
    }
