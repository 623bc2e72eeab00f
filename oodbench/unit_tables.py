"""The table of units behind a result, in files that are small enough to commit.

The columns that describe the units are the same for every method, so they are stored once.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from oodbench.kinds import kinds_of
from oodbench.toolkit.statistics import conformal_p_values

if TYPE_CHECKING:
    from oodbench.results import Result

Columns = dict[str, NDArray[Any]]
DESCRIPTIVE = (
    "id",
    "role",
    "group",
    "label",
    "prediction",
    "kind",
    "copy_of",
    "subject",
    "map_x",
    "map_y",
)
EXACT_UP_TO = 10_000  # units; the scores of a longer table are shortened
FEWEST_BITS = 12  # of a shortened score's mantissa


def write(columns: Columns, thresholds: Sequence[float], folder: Path) -> dict[str, Any]:
    """Returns the fields that a result needs for `read`."""
    own = {name: column for name, column in columns.items() if name not in DESCRIPTIVE}
    derived = np.array_equal(own.get("p_value", []), _p_values(columns), equal_nan=True)
    if derived:
        del own["p_value"]
    if len(own["score"]) > EXACT_UP_TO:
        own["score"] = shortened(own["score"], thresholds)
    files = {"unit_list": "list.parquet", "unit_scores": "scores.parquet"}
    _write({n: columns[n] for n in DESCRIPTIVE if n in columns}, folder / files["unit_list"])
    _write(own, folder / files["unit_scores"])
    return {**files, "conformal_p_values": derived}


def read_own(result: "Result", out: Path) -> Columns:
    """Only the columns that are not shared."""
    return _read(result.unit_files(out)[-1])


def read_files(files: Iterable[Path]) -> Columns:
    """The columns that are stored in a result's files."""
    return {name: each for file in files for name, each in _read(file).items()}


def read(result: "Result", out: Path) -> Columns:
    columns = read_files(result.unit_files(out))
    return columns | ({"p_value": _p_values(columns)} if result.conformal_p_values else {})


def shortened(scores: NDArray[np.float64], thresholds: Sequence[float]) -> NDArray[np.float64]:
    """Cut each to the fewest bits that keep every order, tie and verdict."""
    values, place = np.unique(np.concatenate([scores, thresholds]), return_inverse=True)
    stored = values.copy()
    for bits in range(32, FEWEST_BITS - 1, -1):
        cut = (values.view(np.int64) & -(1 << 52 - bits)).view(np.float64)
        apart = cut[1:] != cut[:-1]
        alone = np.append(apart, True) & np.insert(apart, 0, True)
        stored[alone] = cut[alone]
    stored[place[len(scores) :]] = thresholds
    return stored[place[: len(scores)]]


def calibration_scores(table: Columns, classes: int | None) -> list[NDArray[Any]]:
    """All of them, or those of each predicted class.

    The guarantee is about negatives, so a unit that the model gets wrong does not calibrate.
    """
    usable = (table["role"] != "test") & (kinds_of(table) == "")
    strata = [table["prediction"] == number for number in range(classes)] if classes else [usable]
    return [table["score"][usable & stratum] for stratum in strata]


def _p_values(table: Columns) -> NDArray[np.float64]:
    test = table["role"] == "test"
    (calibration,) = calibration_scores(table, None)
    return np.where(test, conformal_p_values(calibration, table["score"]), np.nan)


def _read(file: Path) -> Columns:
    table = pq.ParquetFile(file).read(use_threads=False)
    return {name: table[name].to_numpy() for name in table.column_names}


def _write(columns: Columns, file: Path) -> None:
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    unique = {"id": "DELTA_BYTE_ARRAY", "score": "BYTE_STREAM_SPLIT"}  # these hardly ever repeat
    pq.write_table(
        table,
        file,
        compression="brotli",
        compression_level=11 if len(table) < 100_000 else 4,  # the best is slow
        store_schema=False,
        write_statistics=False,
        use_dictionary=[name for name in columns if name not in unique],
        column_encoding={name: encoding for name, encoding in unique.items() if name in columns},
    )
