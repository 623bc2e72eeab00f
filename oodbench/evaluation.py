"""From sample scores to unit scores, thresholds, verdicts and metrics."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from oodbench.components import Calibrator, Threshold
from oodbench.errors import InputError
from oodbench.metrics import compute_metrics
from oodbench.toolkit.statistics import majority_vote
from oodbench.units import Indices, Split, Units

SCORED_ROLES = ("calibration", "test")


def evaluate(
    calibrator: Calibrator, units: Units, split: Split, encoded: Path, scored: Path, folder: Path
) -> dict[str, Any]:
    """Write the table of units, and return the thresholds and the metrics made from it."""
    members = np.concatenate([split.role(role) for role in SCORED_ROLES])
    counts = split.sample_counts(units)[members]
    sample_scores = np.concatenate([np.load(scored / f"{role}.npy") for role in SCORED_ROLES])
    predictions = [np.load(encoded / f"{role}.predictions.npy") for role in SCORED_ROLES]
    scores = np.maximum.reduceat(sample_scores, np.cumsum(counts) - counts)
    calibration = scores[: len(split.calibration)]
    columns: dict[str, NDArray[Any]] = {
        "id": np.array(units.ids)[members],
        "role": np.repeat(SCORED_ROLES, [len(split.calibration), len(split.test)]),
        "group": np.array(units.groups)[members],
        "label": split.labels(units)[members],
        "prediction": majority_vote(np.concatenate(predictions), counts),
        "score": scores,
    }
    p_values = calibrator.p_values(calibration.copy(), scores[len(calibration) :].copy())
    if p_values is not None:
        columns["p_value"] = np.concatenate([np.full(len(calibration), np.nan), p_values])

    thresholds = {alpha: _threshold(calibrator, calibration, alpha) for alpha in calibrator.alpha}
    if split.window and units.step_seconds:
        for alpha, threshold in thresholds.items():
            # A window's verdict comes with its last row.
            row = first_alarms(sample_scores > threshold.value, counts) + split.window - 1
            columns[f"rejected_after@{alpha}"] = row * units.step_seconds
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    pq.write_table(table, folder / "units.parquet", compression="zstd", store_schema=False)
    return {
        "metrics": compute_metrics(columns, {a: t.value for a, t in thresholds.items()}),
        "thresholds": {
            str(alpha): {
                "value": _json_number(t.value),
                "note": str(t.note),
                "details": {name: _json_number(value) for name, value in t.details.items()},
            }
            for alpha, t in thresholds.items()
        },
    }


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
