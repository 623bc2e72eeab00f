"""Reads a CSV file of numbers with a header, and says where any other cell is."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

import oodbench as ob


def read_numeric_csv(file: Path, required: str) -> tuple[list[str], NDArray[np.float64]]:
    """The column names in upper case, one of which is `required`, and a row of values a line."""
    try:
        table = csv.read_csv(
            file,
            csv.ReadOptions(use_threads=False),  # which also puts row numbers in its errors
            # Otherwise "true" in a column of ones and zeros would pass for a number.
            convert_options=csv.ConvertOptions(true_values=[], false_values=[]),
        )
        header = [name.strip().upper() for name in table.column_names]
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        raise ob.InputError(f"{file}: not comma-separated UTF-8 text: {error!s:.120}") from None
    if required not in header:
        raise ob.InputError(f"{file}: line 1 must be a comma-separated header with {required}")
    if "" in header:
        raise ob.InputError(f"{file}: column {header.index('') + 1} has no name in line 1")
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise ob.InputError(f"{file}: two columns are named {repeated[0]!r}")
    values = np.empty((len(header), table.num_rows))
    for position, column in enumerate(table.columns):
        numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        values[position] = column.to_numpy() if numeric else _numbers(column)
    if (bad := np.argwhere(~np.isfinite(values.T))).size:
        row, position = map(int, bad[0])
        cell = table.column(position)[row].as_py()
        problem = "a value is missing" if cell in (None, "") else f"{cell!r:.40} is not a number"
        raise ob.InputError(
            f"{file}, data row {row + 1}, column {header[position]!r:.40}: {problem}"
        )
    return header, values.T


def _numbers(column: pa.ChunkedArray) -> list[float]:
    """A column that holds text, with NaN marking the cells at fault."""
    numbers = []
    for cell in column.to_pylist():
        try:
            numbers.append(float(cell))
        except (TypeError, ValueError):
            numbers.append(np.nan)
    return numbers
