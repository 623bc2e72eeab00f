"""Tells a table's time and row-number columns from its measurements.

Read as a channel, a clock would give away which recording, and so which class, a row is from.
"""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

import oodbench as ob
from oodbench_datasets.table_files import Table

# These names always mean a clock. The others do if the column also rises on every row.
SURE = re.compile(r"(time|date|date.?time|time.?stamp|__index_level_\d+__)([ _]*[(\[].*|_m?s)?")
LIKELY = re.compile(r"time|date|stamp|step|epoch|index|elapsed|unnamed|^(t|ts|id|row|sample)\b")
DATE_OR_TIME = (
    r"\d[-/.]\w+[-/.]\d|\d:\d\d|(?i)\b(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*\b.*\d{4}"
)
Indices = NDArray[np.int64]


def is_clock(table: Table, name: str) -> bool:
    if SURE.fullmatch(name) or pa.types.is_temporal(table.cells[name].type):
        return True
    first = table.cells[name].slice(0, 8)
    if not (len(first) and first.type in (pa.string(), pa.large_string())):
        return False
    return bool(pc.all(pc.match_substring_regex(first, DATE_OR_TIME)).as_py())


def readings(table: Table, name: str) -> list[NDArray[np.float64]]:
    """The times that a column may mean: none if it is unreadable, two if day and month may swap."""
    with suppress(ob.InputError):
        return [table.numbers([name])[:, 0]]
    from pandas import to_datetime

    found = []
    cells = table.cells[name].cast(pa.string()).to_pandas().str.strip()
    for options in ({"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True}):
        with warnings.catch_warnings(action="ignore"):
            times = to_datetime(cells, errors="coerce", utc=True, **options)
        if times.notna().all():
            found.append((times - times.min()).dt.total_seconds().to_numpy())
            if "format" in options:
                break
    return found


def ordered(table: Table, name: str, runs: Sequence[Indices], sort: bool) -> list[Indices]:
    """The rows of each run in order of time. Without `sort`, they must be so already."""
    possible = readings(table, name)
    if sort and not possible:
        table.texts(name)  # which names a missing value
        raise table.fault(0, name, "the column should hold numbers, or dates and times")
    falls = [[run[1:][np.diff(times[run]) < 0] for run in runs] for times in possible]
    if not falls or any(not any(map(len, each)) for each in falls):
        return list(runs)
    orders = [[run[np.argsort(times[run], kind="stable")] for run in runs] for times in possible]
    if sort and all(map(np.array_equal, orders[0], orders[-1])):
        return orders[0]
    advice = f"write `time: {name}` to sort by it, or list it under `ignore` to keep this order"
    if sort:
        advice = "day and month could be either way round, so write dates as 2024-12-31"
    raise table.fault(int(np.concatenate(falls[0])[0]), name, f"time goes back; {advice}")


def counters(rows: NDArray[np.float64], lengths: Sequence[int], names: Sequence[str]) -> list[str]:
    """The numeric columns that are clocks. One that only behaves like a clock is an error."""
    within = np.ones(max(len(rows) - 1, 0), dtype=bool)
    ends = np.cumsum(lengths) - 1
    within[ends[(ends >= 0) & (ends < len(within))]] = False
    found = []
    for position, name in enumerate(names) if within.sum() > 2 else []:
        if not (np.diff(rows[:64, position])[within[:63]] > 0).all():  # most end here, cheaply
            continue
        steps = np.diff(rows[:, position])[within]
        if (steps > 0).all() and LIKELY.search(name.replace("_", " ")):
            found.append(name)
        elif steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-6, atol=0):
            raise ob.InputError(
                f"column {name!r:.40} rises by the same step on every row, as a clock does; list "
                "it under `ignore`, or if it is a measurement, list all those under `channels`"
            )
    return found
