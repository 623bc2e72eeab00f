"""Finds channels that give the class away without measuring anything, from their values alone.

They are the label under another name, an id, or a clock. A measurement may separate the classes
just as well, but it scatters: it is not constant in a class, nor evenly spaced, nor in the order
of the file. Large data is judged from an even sample.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

import oodbench as ob
from oodbench.toolkit.arrays import gather

Indices = NDArray[np.int64]
Numbers = NDArray[np.float64]
Tally = dict[float, float]  # for one class, the share of its rows that have each value

SAMPLED_ROWS = 2_000  # of a class or of a run
SAMPLED_UNITS = 20_000
SAMPLED_RUNS = 200
SAMPLED_NUMBERS = 2**24  # so wide rows are sampled more thinly
FEWEST_UNITS = 3  # a smaller class may be constant by chance
FEWEST_RUNS = 6
FEWEST_VALUES = 10  # a column with fewer is no id
MANY_VALUES = 200
CLOSE_TOGETHER = 10  # as a mean gap between whole numbers
MOSTLY = 0.9
SLIPS = 0.02  # the share of the rows in which a label or a clock may be off
STEADY = 0.02  # the share by which a clock's rate may differ from run to run
RANDOM_LOG_GAPS = 1.28  # the deviation of the logarithms of the gaps between random numbers
UNIX_TIMES = (0.95e9, 2.2e9)  # the years 2000 to 2039, in seconds
TICKS_A_SECOND = (1, 1e3, 1e6, 1e9)


def giveaways(units: ob.Units) -> Iterator[tuple[int, str]]:
    """The position of each such channel in a flattened row, and what is wrong with it."""
    if not units.rows.size:
        return
    classes = np.unique(units.groups, return_inverse=True)[1]
    for channel in _functions_of_the_label(units, classes):
        yield channel, "tells the class by its few values, so it is the label under another name"
    if units.rows.ndim != 2:
        return
    candidates = np.arange(units.rows.shape[1])
    if units.lengths is not None:
        clocks, candidates = _channels_that_run_on(units, classes)
        for channel in clocks:
            yield channel, "runs on from one run to the next, as a clock or a counter does"
    sample = _evenly(np.flatnonzero(np.diff(units.bounds)), _that_fit(units, SAMPLED_UNITS))
    first_rows = gather(units.rows, units.bounds[sample])
    for channel in candidates.tolist():
        values = first_rows[:, channel].astype(np.float64)
        if _numbers_the_units(values, classes[sample]):
            yield channel, "counts up class after class, as an id or a clock does"
        elif _is_a_code(values, classes[sample], first_rows):
            yield channel, "has a few values of its own for each class, as a code or an id does"


def _that_fit(units: ob.Units, rows: int) -> int:
    return min(rows, max(SAMPLED_NUMBERS // units.rows[:1].size, 32))


def _evenly(members: NDArray[Any], most: int) -> NDArray[Any]:
    return members[:: len(members) // most + 1]


def _functions_of_the_label(units: ob.Units, classes: Indices) -> list[int]:
    """The channels that take a few values in each class, by which they name it."""
    counted, width = np.diff(units.bounds) > 0, units.rows[:1].size
    tallies: dict[int, list[Tally]] = {channel: [] for channel in range(width)}  # the suspects
    for number in np.flatnonzero(np.bincount(classes[counted]) >= FEWEST_UNITS):
        sample = _evenly(
            units.row_numbers(np.flatnonzero(classes == number)), _that_fit(units, SAMPLED_ROWS)
        )
        rows = gather(units.rows, sample).reshape(len(sample), width)
        columns = np.sort(rows[:, [*tallies]], axis=0).T
        distinct = 1 + (columns[:, 1:] != columns[:, :-1]).sum(axis=1)
        few = distinct <= np.clip(len(sample) // 5, 1, FEWEST_VALUES)
        for channel, column, is_few in zip([*tallies], columns, few, strict=True):
            if is_few:
                values, counts = np.unique(column, return_counts=True)
                tallies[channel].append(
                    dict(zip(values.tolist(), counts / len(column), strict=True))
                )
            else:
                del tallies[channel]
    return [c for c, own in tallies.items() if _flags_classes(own) or _switches_to_a_code(own)]


def _flags_classes(tallies: list[Tally]) -> bool:
    """It is constant in some classes, and the others keep clear of those values.

    That covers a code for each class, a one-hot column, and a flag or a severity for the unknowns.
    """
    steady = [max(t, key=t.__getitem__) for t in tallies if max(t.values()) >= 1 - SLIPS]
    others = [t for t in tallies if max(t.values()) < 1 - SLIPS]
    clear = all(sum(tally.get(value, 0) for value in {*steady}) <= SLIPS for tally in others)
    return len(steady) > 1 and clear and len({*steady}) + len(others) > 1


def _switches_to_a_code(tallies: list[Tally]) -> bool:
    """Each class has a code of its own, beside one value that stands for "not yet" or "missing"."""
    holders = Counter(value for tally in tallies for value in tally)
    shared = {value for value, count in holders.items() if count > 1}
    codes = [tally.keys() - shared for tally in tallies]
    without = sum(not own for own in codes)  # the normal class may never switch
    return len(shared) == 1 and max(map(len, codes)) == 1 and without <= 1 < len(codes) - without


def _channels_that_run_on(units: ob.Units, classes: Indices) -> tuple[list[int], Indices]:
    """The clocks, and the channels that never turn back in a run, which may yet number the runs."""
    sample = _evenly(np.flatnonzero(np.diff(units.bounds) > 1), SAMPLED_RUNS)
    if len(sample) < FEWEST_RUNS:
        return [], np.arange(0)
    runs = [units.rows_of(unit)[:SAMPLED_ROWS] for unit in sample]
    lows = np.array([run.min(axis=0) for run in runs])
    highs = np.array([run.max(axis=0) for run in runs])
    rises = sum((run[1:] > run[:-1]).sum(axis=0) for run in runs)
    falls = sum((run[1:] < run[:-1]).sum(axis=0) for run in runs)
    one_way = np.maximum(rises, falls) >= MOSTLY * (rises + falls)

    clocks, own_classes = [], classes[sample]
    steps = np.array([len(run) - 1 for run in runs])
    for channel in np.flatnonzero((highs > lows).mean(axis=0) >= MOSTLY).tolist():
        low, high = lows[:, channel].astype(np.float64), highs[:, channel].astype(np.float64)
        # A clock may start again for each class, so runs are compared within their class.
        # The middle halves, since jitter can make the ends of two runs overlap.
        start, end = np.array([np.quantile(run[:, channel], [0.25, 0.75]) for run in runs]).T
        order = np.lexsort((start, own_classes))
        apart = (start[order[1:]] >= end[order[:-1]])[np.diff(own_classes[order]) == 0]
        if len(apart) >= FEWEST_RUNS // 2 and apart.mean() >= MOSTLY:
            gaps = np.concatenate([np.diff(np.sort(run[:, channel])) for run in runs])
            is_clock = one_way[channel] or _are_regular(gaps) or _are_unix_times(low)
            is_clock = is_clock or all(_rises_steadily(run[:, channel]) for run in runs)
        else:  # the runs of one class may have been recorded side by side
            rates = (high - low) / steps
            steady = one_way[channel] and rates.std() < STEADY * rates.mean()
            is_clock = steady and _classes_follow_one_another(low, high, own_classes)
        if is_clock:
            clocks.append(channel)
    return clocks, np.setdiff1d(np.flatnonzero(one_way), clocks)


def _rises_steadily(values: NDArray[Any]) -> bool:
    """Though single steps may go back."""
    return bool(np.ptp(values) and np.corrcoef(values, np.arange(len(values)))[0, 1] > 0.8)


def _classes_follow_one_another(low: Numbers, high: Numbers, classes: Indices) -> bool:
    spans = sorted((low[classes == n].min(), high[classes == n].max()) for n in np.unique(classes))
    return len(spans) > 1 and all(before[1] <= after[0] for before, after in pairwise(spans))


def _numbers_the_units(values: Numbers, classes: Indices) -> bool:
    """Whether a column, given in the file's order, sorts the classes and is spaced as an id is."""
    order = np.argsort(values, kind="stable")
    sizes, starts_block = np.bincount(classes), np.diff(classes[order], prepend=-1) != 0
    blocks = np.bincount(classes[order][starts_block])  # the unbroken stretches of each class
    blocks_by_chance = sizes * (1 - (sizes - 1) / len(values))
    if not ((sizes > 0) & (3 * blocks <= blocks_by_chance)).any():
        return False
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < FEWEST_VALUES:
        return False
    in_order, class_count = _is_in_order(values, classes), np.count_nonzero(sizes)
    if (
        _are_unix_times(distinct)
        or _are_dates(distinct)
        or (in_order and blocks.sum() <= 2 * class_count)
    ):
        return True
    if _classes_abut(values, classes):
        return True

    # An id repeats only for the rows of one subject, whereas a measurement repeats by chance.
    steps, at_border = np.diff(values[order]), starts_block[1:]
    gaps = steps[steps > 0]
    # Values that a measurement takes often lie side by side, but ids leave holes.
    repeated_ids = np.median(counts) >= 3 and np.quantile(gaps, 0.75) >= 3 * gaps.min()
    if (at_border & (steps == 0)).sum() >= class_count:
        return False
    if not (in_order or repeated_ids or counts.min() == counts.max()):
        return False
    if _are_regular(steps[(steps > 0) & ~at_border]):
        return True
    # Ids drawn at random leave no gap much wider than the others. A measurement has tails, which
    # show among many values, and if its whole numbers lie close together, some are equal.
    no_tails = gaps.max() <= gaps.mean() * (np.log(len(gaps)) + 4)
    whole = (distinct == distinct.round()).all()
    telling = len(gaps) >= MANY_VALUES or gaps.mean() <= CLOSE_TOGETHER
    return bool(no_tails and (in_order or (whole and telling and blocks.sum() == class_count)))


def _classes_abut(values: Numbers, classes: Indices) -> bool:
    """Whether each class takes up where the last left off, with values as dense there as anywhere.

    A measurement that separates two classes thins out between them.
    """
    own = sorted((np.sort(values[classes == n]) for n in np.unique(classes)), key=np.median)
    if len(own) < 3 or min(len(np.unique(each)) for each in own) < FEWEST_VALUES:
        return False
    for lower, upper in pairwise(own):
        overlap = (lower > upper[0]).sum() + (upper < lower[-1]).sum()
        border = np.quantile(upper, 0.15) - np.quantile(lower, 0.85)
        # In each class, 15% of evenly spread values span 0.3 of the distance between its quartiles.
        even = 0.3 * sum(np.ptp(np.quantile(each, [0.25, 0.75])) for each in (lower, upper))
        if overlap > SLIPS * (len(lower) + len(upper)) or border > 2 * even:
            return False
    return True


def _is_a_code(values: Numbers, classes: Indices, rows: NDArray[Any]) -> bool:
    """Whether each value belongs to one class, and is about as common as that class's others.

    A coarse measurement may also have values of its own in each class, but its extremes are rare.
    """
    distinct, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    if counts.min() < 2 or len(distinct) < 2:
        return False
    pairs, sizes = np.unique(np.stack([place, classes]), axis=1, return_counts=True)
    owned = 2 * sizes > counts[pairs[0]]
    owners, sizes = pairs[1, owned], sizes[owned]
    if sizes.sum() < (1 - SLIPS) * len(values) or len(set(owners)) < len(np.unique(classes)):
        return False
    even = all(sizes[owners == n].max() <= 6 * sizes[owners == n].min() for n in set(owners))
    # Any value repeats in copies of a row.
    return even and 2 * len(distinct) <= len(np.unique(rows, axis=0))


def _is_in_order(values: Numbers, classes: Indices) -> bool:
    """Whether it rises, or falls, through the units of each class."""
    by_class = np.argsort(classes, kind="stable")
    steps = np.diff(values[by_class])[np.diff(classes[by_class]) == 0]
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    return bool(max(rises, falls) >= max(MOSTLY * (rises + falls), FEWEST_VALUES // 2))


def _are_unix_times(values: Numbers) -> bool:
    first, last = UNIX_TIMES
    return any(first < values.min() / per and values.max() / per < last for per in TICKS_A_SECOND)


def _are_dates(values: Numbers) -> bool:
    """Such as 20240115."""
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    in_range = (year >= 1970) & (year < 2100) & (month >= 1) & (month <= 12) & (day <= 31)
    return bool((in_range & (values == values.round())).all())


def _are_regular(gaps: Numbers) -> bool:
    """Whether the gaps between sorted values are far more alike than chance would make them."""
    if len(gaps) < FEWEST_VALUES:
        return False
    limit = min(RANDOM_LOG_GAPS - 4.5 / np.sqrt(len(gaps)), 1.0)
    return bool((gaps > 0).all() and np.log(gaps.astype(np.float64)).std() < limit)
