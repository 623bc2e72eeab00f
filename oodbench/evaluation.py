"""From sample scores to unit scores, thresholds, verdicts and metrics."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from oodbench.components import Calibrator, Threshold
from oodbench.errors import InputError
from oodbench.kinds import ERRORS
from oodbench.metrics import compute_metrics, kinds_of
from oodbench.toolkit.statistics import majority_vote
from oodbench.units import UNKNOWN, Indices, Split, Units

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Scored:
    """The units of one role, clean or shifted, with each sample's score."""

    units: Units
    split: Split
    role: str
    encoded: Path  # the folder of the encoder's outputs
    scores: NDArray[Any]
    shift: str = ""

    @property
    def counts(self) -> Indices:
        counts: Indices = self.split.sample_counts(self.units)[self.split.role(self.role)]
        return counts

    def columns(self, task: str) -> Columns:
        members, counts = self.split.role(self.role), self.counts
        columns: Columns = {
            "id": np.array(self.units.ids)[members],
            "role": np.repeat(self.role, len(members)),
            "group": np.array(self.units.groups)[members],
            "label": self.split.labels(self.units)[members],
            "prediction": majority_vote(
                np.load(self.encoded / f"{self.role}.predictions.npy"), counts
            ),
            "score": np.maximum.reduceat(self.scores, np.cumsum(counts) - counts),
        }
        if task == "oms":
            wrong = np.where(columns["prediction"] != columns["label"], self.shift or ERRORS, "")
            columns["kind"] = np.where(columns["label"] == UNKNOWN, columns["group"], wrong)
        return columns


def evaluate(
    calibrator: Calibrator,
    task: str,
    pieces: Sequence[Scored],
    averages: Mapping[str, Sequence[str]],
    folder: Path,
) -> dict[str, Any]:
    """Write the table of units, and return the thresholds and the metrics made from it."""
    tables = [piece.columns(task) for piece in pieces]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    kinds, test = kinds_of(columns), columns["role"] == "test"
    negative = kinds == ""
    # The guarantee is about negatives, so a unit that the model gets wrong does not calibrate.
    roles = {"calibration": ~test & negative, "test": test & negative, "unknown": test & ~negative}
    if not roles["unknown"].any():
        raise InputError("no test unit is out of scope; add shifts or unknown units")
    if not (roles["calibration"].any() and roles["test"].any()):
        raise InputError("the model gets every calibration unit or every test unit wrong")
    calibration = columns["score"][roles["calibration"]]
    p_values = calibrator.p_values(calibration.copy(), columns["score"][test])
    if p_values is not None:
        columns["p_value"] = np.full(len(test), np.nan)
        columns["p_value"][test] = p_values

    thresholds = {alpha: _threshold(calibrator, calibration, alpha) for alpha in calibrator.alpha}
    window, step_seconds = pieces[0].split.window, pieces[0].units.step_seconds
    if window and step_seconds:
        for alpha, threshold in thresholds.items():
            first = [first_alarms(piece.scores > threshold.value, piece.counts) for piece in pieces]
            # A window's verdict comes with its last row.
            columns[f"rejected_after@{alpha}"] = (np.concatenate(first) + window - 1) * step_seconds
    _write_table(columns, folder / "units.parquet")
    return {
        "units": {role: int(rows.sum()) for role, rows in roles.items()},
        "groups": dict(sorted(Counter(kinds[roles["unknown"]].tolist()).items())),
        "metrics": compute_metrics(columns, {a: t.value for a, t in thresholds.items()}, averages),
        "thresholds": {
            str(alpha): {
                "value": _json_number(t.value),
                "note": str(t.note),
                "details": {name: _json_number(value) for name, value in t.details.items()},
            }
            for alpha, t in thresholds.items()
        },
    }


def _write_table(columns: Columns, file: Path) -> None:
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    # Results are committed, so they should be small. Ids and scores hardly ever repeat.
    unique = {"id": "DELTA_BYTE_ARRAY", "score": "BYTE_STREAM_SPLIT"}
    pq.write_table(
        table,
        file,
        compression="zstd",
        store_schema=False,
        use_dictionary=[name for name in columns if name not in unique],
        column_encoding=unique,
    )


def _json_number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def first_alarms(alarms: NDArray[np.bool_], counts: Indices) -> NDArray[np.float64]:
    """The position in each unit of its first sample that raises an alarm, or NaN."""
    starts = np.cumsum(counts) - counts
    positions = np.where(alarms, np.arange(len(alarms)), np.nan)
    first: NDArray[np.float64] = np.fmin.reduceat(positions, starts) - starts
    return first


def _threshold(calibrator: Calibrator, calibration: NDArray[Any], alpha: float) -> Threshold:
    threshold = calibrator.threshold(calibration.copy(), alpha)
    if not isinstance(threshold, Threshold) or not threshold.value > -math.inf:
        raise InputError(f"threshold() must return an ob.Threshold of a number, not {threshold!r}")
    return threshold
