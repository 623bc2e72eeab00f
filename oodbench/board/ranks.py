"""Which rows significantly beat which by AUROC, and the tiers and ranks that follow from that.

Every pair of rows gets an interval for its difference, and Bonferroni's correction makes all of
them hold at once. So a third row matters to a pair only by being counted.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import ndtri

from oodbench.board.inference import LEVEL, Estimate, combined, student
from oodbench.board.resampling import Array

# The standard error that two seeds which agree by luck may hide, for an AUROC near 0.5.
HIDDEN_ERROR = 0.14
GAIN_FROM_PAIRING = math.sqrt(2)  # if half of a row's variance over seeds is common to all rows
Seeds = tuple[int, ...]


def beats(aurocs: Sequence[Estimate]) -> Array:
    """Whether the row of each line significantly beats the row of each column."""
    seeds = np.array([len(each.seeds) for each in aurocs])
    # One seed may be a lucky one, so it is no evidence against a row that has several.
    return np.asarray((least_leads(aurocs) > 1e-12) & ((seeds[:, None] > 1) | (seeds == 1)))


def tiers(aurocs: Sequence[Estimate], wins: Array) -> list[int]:
    """Tier 1 is the rows that no row beats, tier 2 is the same among the rest, and so on."""
    found = np.zeros(len(aurocs), int)
    # A row is only ever beaten by one with a higher mean, which by then has its tier.
    for row in sorted(range(len(aurocs)), key=lambda row: -aurocs[row].mean):
        found[row] = 1 + found[wins[:, row]].max(initial=0)
    return list(map(int, found))


def rank_intervals(wins: Array) -> list[list[int]]:
    """A row's true rank is below all the rows that beat it, and above all that it beats."""
    best, worst = 1 + wins.sum(axis=0), len(wins) - wins.sum(axis=1)
    return [[int(one), int(other)] for one, other in zip(best, worst, strict=True)]


def least_leads(aurocs: Sequence[Estimate]) -> Array:
    """The lower end of the interval for each line's row less each column's."""
    rows = len(aurocs)
    level = LEVEL / max(math.comb(rows, 2), 1)
    alike: dict[Seeds, list[int]] = defaultdict(list)
    for row, each in enumerate(aurocs):
        alike[each.seeds].append(row)

    critical = student(np.array([each.freedom for each in aurocs]), level)
    critical = np.maximum.outer(critical, critical)
    means = np.array([each.values.mean(axis=1) for each in aurocs]).T
    # Even if every cluster shows the same lead, the next one might not.
    few = np.array([each.clusters for each in aurocs])
    floor = np.square(np.subtract.outer(means[0], means[0]) / np.minimum.outer(few, few))
    by_unit = np.maximum(_squared_gaps([each.influence.mean(axis=0) for each in aurocs]), floor)
    unshared = np.zeros((rows, rows))
    for members in alike.values():
        deviations = [aurocs[n].scaled_deviations(aurocs[n].influence).ravel() for n in members]
        unshared[np.ix_(members, members)] = _squared_gaps(deviations)

    least = np.full((rows, rows), np.inf)
    for case, mean in enumerate(means):  # a lead must hold however much a dominant cluster weighs
        by_seed = _seed_margins(aurocs, alike, case, level)
        margins = combined(by_seed, critical, by_unit, unshared)
        least = np.minimum(least, np.subtract.outer(mean, mean) - margins)
    return least


def _seed_margins(
    aurocs: Sequence[Estimate], alike: Mapping[Seeds, list[int]], case: int, pair_level: float
) -> Array:
    """From each row's own spread over its seeds, or from that of each pair's differences.

    Pairing removes what a seed does to both rows. But with few seeds, some of the many pairs agree
    by luck. Rows are far fewer than pairs, so their own spreads need a milder correction. The
    numbers of seeds and rows alone decide which is used.
    """
    row_level = LEVEL / len(aurocs)
    seeds = np.array([len(each.seeds) for each in aurocs])
    # A row with one seed is taken to vary as much as the row that it is compared with.
    borrowed = np.where(seeds == 1, np.sqrt(1 + seeds[:, None]), 1)
    errors = np.array([[each.seed_errors()[case]] for each in aurocs]) * borrowed
    own = errors * student(np.maximum(seeds - 1, 1), row_level)[:, None]
    margins = np.hypot(own, own.T)
    for shared, members in alike.items():
        paired, unpaired = (student(max(len(shared) - 1, 1), p) for p in (pair_level, row_level))
        if paired <= GAIN_FROM_PAIRING * unpaired:
            values = [aurocs[n].scaled_deviations(aurocs[n].values[case]) for n in members]
            margins[np.ix_(members, members)] = paired * np.sqrt(_squared_gaps(values))
    return np.asarray(np.minimum(margins, _widest_margins(aurocs, case, errors, row_level)))


def _widest_margins(aurocs: Sequence[Estimate], case: int, errors: Array, level: float) -> Array:
    """With two seeds, Student's t allows for a true deviation hundreds of times the one seen.

    An AUROC has no room for that, and has less the nearer it is to 0 or 1. So the allowance stops
    at the error seen, enlarged, plus a hidden one. Both additions fade as seeds grow in number.
    benchmarks/verdicts.py shows how noisy a row may be before this costs false positives.
    """
    counts = np.array([len(each.seeds) for each in aurocs])
    seeds = np.minimum.outer(counts, counts)
    means = np.array([each.values[case].mean() for each in aurocs])
    middle = np.add.outer(means, means) / 2
    seen = np.hypot(errors, errors.T) * seeds / np.maximum(seeds - 1, 1)
    hidden = HIDDEN_ERROR * 2 / seeds * 4 * middle * (1 - middle)
    return np.asarray(-ndtri(level / 2) * (seen + hidden))


def _squared_gaps(vectors: Sequence[Array]) -> Array:
    return np.asarray(squareform(pdist(np.array(vectors), "sqeuclidean")))
