"""Every metric, computed from a table of units. Unknown or out-of-scope units are the positives.

A metric that has no value, such as the time to rejection when nothing is rejected, is None.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc, average_precision_score, roc_curve

from oodbench.kinds import clean_and_known, kinds_of, rejections
from oodbench.toolkit.statistics import macro_f1, wilson_interval

Array = NDArray[Any]
Metrics = dict[str, float | None]


def compute_metrics(
    table: Mapping[str, Array],
    thresholds: Mapping[float, Sequence[float]],
    averages: Mapping[str, Sequence[str]] = {},
) -> Metrics:
    """Each alpha has one threshold, or one for each predicted class.

    `averages` names sets of kinds, such as "far". Each gets the mean of its kinds' figures.
    """
    test = {name: column[table["role"] == "test"] for name, column in table.items()}
    scores, kinds = test["score"], kinds_of(test).astype(str)
    positive = kinds != ""
    negative = ~positive
    clean = clean_and_known(test["label"], kinds)

    metrics = ranking_metrics(scores[negative], scores[positive])
    metrics |= _classification(test["label"][clean], test["prediction"][clean], "")
    verdicts = {a: rejections(scores, test["prediction"], each) for a, each in thresholds.items()}
    for alpha, rejected in verdicts.items():
        metrics |= _verdicts(rejected[negative], rejected[positive], f"@{alpha}")
        accepted = clean & ~rejected
        metrics |= _classification(
            test["label"][accepted], test["prediction"][accepted], f"_accepted@{alpha}"
        )
        if (times := test.get(f"rejected_after@{alpha}")) is not None:
            metrics |= _time_to_rejection(times[positive & rejected], f"@{alpha}")
            for kind in np.unique(kinds[positive]):
                metrics |= _time_to_rejection(times[(kinds == kind) & rejected], f"@{alpha}/{kind}")

    by_kind = {
        str(kind): _separation(scores, verdicts, negative, kinds == kind)
        for kind in np.unique(kinds[positive])
    }
    for name, members in ({kind: [kind] for kind in by_kind} | dict(averages)).items():
        if figures := [by_kind[kind] for kind in members if kind in by_kind]:
            metrics |= {f"{m}/{name}": fmean(each[m] for each in figures) for m in figures[0]}
    return metrics


def _separation(
    scores: Array, verdicts: Mapping[float, Array], negative: Array, positive: Array
) -> dict[str, float]:
    figures = {
        "auroc": auroc(scores[negative], scores[positive]),
        "fpr95": _false_positives_at_95(*_pooled(scores[negative], scores[positive])),
    }
    for alpha, rejected in verdicts.items():
        detected, passed = float(np.mean(rejected[positive])), float(np.mean(~rejected[negative]))
        figures[f"detection_rate@{alpha}"] = detected
        figures[f"balanced_accuracy@{alpha}"] = (detected + passed) / 2
    return figures


def _verdicts(negatives: Array, positives: Array, suffix: str) -> Metrics:
    """From whether each negative and each positive was rejected."""
    alarms, detections = int(negatives.sum()), int(positives.sum())
    false_alarm_rate, recall = alarms / len(negatives), detections / len(positives)
    low, high = wilson_interval(alarms, len(negatives))
    figures = {
        "false_alarm_rate": false_alarm_rate,
        "false_alarm_rate_low": low,
        "false_alarm_rate_high": high,
        "detection_rate": recall,
        "recall": recall,
        "precision": detections / (detections + alarms) if detections + alarms else None,
        "f1": 2 * detections / (detections + alarms + len(positives)),
        "balanced_accuracy": (recall + 1 - false_alarm_rate) / 2,
        "true_positives": detections,
        "false_negatives": len(positives) - detections,
        "false_positives": alarms,
        "true_negatives": len(negatives) - alarms,
    }
    return {name + suffix: value for name, value in figures.items()}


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
