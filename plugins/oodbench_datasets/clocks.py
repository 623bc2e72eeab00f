"""Tells a table's time and row-number columns from its measurements.

Read as a channel, a clock would give away which recording, and so which class, a row is from.
"""

import re
import warnings
from collections.abc import Sequence, Set
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

import oodbench as ob
from oodbench_datasets.table_files import Table

UNIT = r"([ _]*[(\[].*|[ _](m?s|sec|min|h))?"
# These names always mean a clock. The next do if the column also behaves as one.
SURE = re.compile(rf"(time|date|date.?time|time.?stamp){UNIT}")
LIKELY = re.compile(
    r"(t|ts|zeit|sec(ond)?s?|minutes|hours|epoch|elapsed.*|(time.?)?step|\w+.(time|timestamp)|"
    rf"cycle|frame|index|idx|row|sample|((row|sample).?)?id){UNIT}"
)
MONTH = r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*"
# No number can match it, not even 1.5e-3.
DATE_OR_TIME = rf"(?i)\d[-/.](\d\d?|{MONTH})[-/.]\d|\d:\d\d|\b{MONTH}\b.*\d{{4}}"
Indices = NDArray[np.int64]
Numbers = NDArray[np.float64]


def is_clock(table: Table, name: str) -> bool:
    if SURE.fullmatch(name) or pa.types.is_temporal(table.cells[name].type):
        return True
    first = table.cells[name].slice(0, 8)
    if not (len(first) and first.type in (pa.string(), pa.large_string())):
        return False
    return bool(
        2 * pc.sum(pc.match_substring_regex(first, DATE_OR_TIME), min_count=0).as_py() > len(first)
    )


def ordered(
    table: Table, names: Sequence[str], runs: Sequence[Indices], sort: bool
) -> list[Indices]:
    """The rows of each run in order of time. Without `sort`, they must be so already.

    Of two columns, one may be the date and the other the time of day.
    """
    possible = _dates(table, names) or _dates(table, names[::-1]) if len(names) == 2 else []
    name = names[-1]
    if not possible:
        for other in names[:-1]:
            ordered(table, [other], runs, sort=False)
        possible = _readings(table, name)
    if sort and not possible:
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


def _readings(table: Table, name: str) -> list[Numbers]:
    """The times that a column may mean. There are none if its format is unknown."""
    with suppress(ob.InputError):
        return [table.numbers([name])[:, 0]]
    if found := _dates(table, [name]):
        return found
    # A cell unlike the others, such as "Total", marks a row that is no time step.
    cells = pa.array(table.texts(name))
    timely = np.asarray(pc.match_substring_regex(cells, r"\d"))
    if timely.any() and not timely.all():
        row = int(timely.argmin())
        raise table.fault(row, name, f"{cells[row].as_py()!r:.40} is not a time")
    return []


def _dates(table: Table, names: Sequence[str]) -> list[Numbers]:
    """Two readings if the day and the month may be either way round."""
    from pandas import Series, to_datetime

    first, *others = (Series(table.texts(name)) for name in names)
    cells, found = first.str.cat(others, sep=" ") if others else first, []
    for options in ({"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True}):
        with warnings.catch_warnings(action="ignore"):
            times = to_datetime(cells, errors="coerce", utc=True, **options)
        if times.notna().all():
            found.append((times - times.min()).dt.total_seconds().to_numpy())
            if "format" in options:
                break
    return found


def counters(
    rows: Numbers, lengths: Sequence[int] | None, names: Sequence[str], measured: Set[str]
) -> list[str]:
    """The numeric columns that count time in runs, or number the rows of a table without runs.

    One that might do so, or that is out of order, is an error.
    """
    runs = [run for run in np.split(rows, np.cumsum(lengths or [])) if len(run) > 3]
    found = []
    for position, name in enumerate(names) if runs else []:
        if name in measured:
            continue
        columns, likely = [run[:, position] for run in runs], LIKELY.fullmatch(name)
        rises, falls = (
            likely and all(c[0] != c[-1] and (sign * np.diff(c) >= 0).all() for c in columns)
            for sign in (1, -1)
        )
        numbers_rows = likely and not lengths and _distinct_and_whole(columns[0])
        if rises or numbers_rows:
            found.append(name)
        elif falls or all(map(_evenly_spaced, columns)):
            sort = f"write `time: {name}` to sort by it, " if lengths else ""
            raise ob.InputError(
                f"column {name!r:.40} counts as a clock or an index does; {sort}list it under "
                f"`ignore`, or if it is a real measurement, write `measured: {[name]}`"
            )
    return found


def _distinct_and_whole(values: Numbers) -> bool:
    return bool((values == values.round()).all()) and len(np.unique(values)) == len(values)


def _evenly_spaced(values: Numbers) -> bool:
    """In any order."""
    steps = np.diff(np.sort(values))
    return bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-6, atol=0))
