"""From sample scores to unit scores, thresholds, verdicts and metrics."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodbench import unit_tables
from oodbench.components import Calibrator, Threshold
from oodbench.errors import InputError
from oodbench.illustrations import MAP
from oodbench.kinds import ERRORS, kinds_of
from oodbench.metrics import compute_metrics
from oodbench.toolkit.statistics import majority_vote
from oodbench.unit_tables import Columns, calibration_scores
from oodbench.units import UNKNOWN, Indices, Split, Units


@dataclass(frozen=True)
class Scored:
    """The units of one role, clean or shifted, with each sample's score."""

    units: Units
    split: Split
    role: str
    encoded: Path  # the folder of the encoder's outputs
    scores: NDArray[Any]
    shift: str = ""
    predicted: Path | None = None  # the folder of the predictions, if they are not the encoder's

    @property
    def counts(self) -> Indices:
        counts: Indices = self.split.sample_counts(self.units)[self.split.role(self.role)]
        return counts

    def columns(self, task: str, mapped: bool) -> Columns:
        members, counts = self.split.role(self.role), self.counts
        columns: Columns = {
            "id": np.array(self.units.ids)[members],
            "role": np.repeat(self.role, len(members)),
            "group": np.array(self.units.groups)[members],
            "label": self.split.labels(self.units)[members],
            "prediction": majority_vote(
                np.load((self.predicted or self.encoded) / f"{self.role}.predictions.npy"), counts
            ),
            "score": np.maximum.reduceat(self.scores, np.cumsum(counts) - counts),
        }
        if self.units.subjects is not None:
            columns["subject"] = np.array(self.units.subjects)[members]
        if mapped:
            unmapped = self.role != "test" or self.shift
            points = np.full((len(members), 2), np.nan) if unmapped else np.load(self.encoded / MAP)
            columns["map_x"], columns["map_y"] = points.astype(np.float32).T
        if task == "oms":
            wrong = np.where(columns["prediction"] != columns["label"], self.shift or ERRORS, "")
            columns["kind"] = np.where(columns["label"] == UNKNOWN, columns["group"], wrong)
        return columns


def evaluate(
    calibrator: Calibrator,
    task: str,
    pieces: Sequence[Scored],
    averages: Mapping[str, Sequence[str]],
    copies: Mapping[str, str],
    folder: Path,
) -> dict[str, Any]:
    """Write the table of units, and return the thresholds and the metrics made from it.

    `copies` gives, by id, the unit that stands for each copy of another.
    """
    tables = [piece.columns(task, (pieces[0].encoded / MAP).exists()) for piece in pieces]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    columns["copy_of"] = np.array([copies.get(unit, "") for unit in columns["id"].tolist()])
    counted, test = count_units(columns), columns["role"] == "test"
    if not counted["units"]["unknown"]:
        raise InputError("no test unit is out of scope; add shifts or unknown units")
    if not (counted["units"]["calibration"] and counted["units"]["test"]):
        raise InputError("the model gets every calibration unit or every test unit wrong")
    classes = pieces[0].split.classes if calibrator.by_class else None
    calibration = calibration_scores(columns, len(classes) if classes else None)
    for number, scores in enumerate(calibration):
        stratum = test & (columns["prediction"] == number) if classes else test
        p_values = calibrator.p_values(scores.copy(), columns["score"][stratum])
        if p_values is not None:
            columns.setdefault("p_value", np.full(len(test), np.nan))[stratum] = p_values

    found = {a: [threshold_of(calibrator, s, a) for s in calibration] for a in calibrator.alpha}
    levels = {alpha: [threshold.value for threshold in each] for alpha, each in found.items()}
    window, step_seconds = pieces[0].split.window, pieces[0].units.step_seconds
    # A run's class is known only at its end, so a threshold by class has no time to rejection.
    if window and step_seconds and not calibrator.by_class:
        for alpha, (level,) in levels.items():
            first = [first_alarms(piece.scores > level, piece.counts) for piece in pieces]
            # A window's verdict comes with its last row.
            columns[f"rejected_after@{alpha}"] = (np.concatenate(first) + window - 1) * step_seconds
    return {
        **unit_tables.write(columns, [v for each in levels.values() for v in each], folder),
        **counted,
        "metrics": compute_metrics(columns, levels, averages),
        "thresholds": {str(alpha): _as_stored(each, classes) for alpha, each in found.items()},
    }


def count_units(table: Columns) -> dict[str, dict[str, int]]:
    kinds, test = kinds_of(table), table["role"] == "test"
    negative = kinds == ""
    roles = {"calibration": ~test & negative, "test": test & negative, "unknown": test & ~negative}
    return {
        "units": {role: int(rows.sum()) for role, rows in roles.items()},
        "groups": dict(sorted(Counter(kinds[roles["unknown"]].tolist()).items())),
    }


def _as_stored(thresholds: list[Threshold], classes: Sequence[str] | None) -> dict[str, Any]:
    if classes is None:
        (only,) = thresholds
        details = {name: _json_number(value) for name, value in only.details.items()}
        return {"value": _json_number(only.value), "note": str(only.note), "details": details}
    named = list(zip(classes, thresholds, strict=True))
    return {
        "value": None,
        "by_class": [_json_number(threshold.value) for threshold in thresholds],
        "note": next((f"for class {name}, {t.note}" for name, t in named if t.note), ""),
        "details": {f"{n}/{c}": _json_number(v) for c, t in named for n, v in t.details.items()},
    }


def _json_number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def first_alarms(alarms: NDArray[np.bool_], counts: Indices) -> NDArray[np.float64]:
    """The position in each unit of its first sample that raises an alarm, or NaN."""
    starts = np.cumsum(counts) - counts
    positions = np.where(alarms, np.arange(len(alarms)), np.nan)
    first: NDArray[np.float64] = np.fmin.reduceat(positions, starts) - starts
    return first


def threshold_of(calibrator: Calibrator, calibration: NDArray[Any], alpha: float) -> Threshold:
    threshold = calibrator.threshold(calibration.copy(), alpha)
    if not isinstance(threshold, Threshold) or not threshold.value > -math.inf:
        raise InputError(f"threshold() must return an ob.Threshold of a number, not {threshold!r}")
    return threshold
