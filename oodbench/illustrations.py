"""What a result keeps for the page's figures, since the page is built without the data.

One seed is enough to look at, so only seed 0 keeps them.
"""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodbench.toolkit import arrays
from oodbench.units import Indices, Split, Units

SEED = 0
MAP = "map.npy"
MAPPED_UNITS = 320
TRACED_RUNS = 10
TRACE_POINTS = 64


def write_map(units: Units, split: Split, encoded: Path) -> None:
    """Store t-SNE coordinates for each test unit: NaN but for a sample, even across the groups."""
    from sklearn.manifold import TSNE

    counts = split.sample_counts(units)[split.test]
    points = np.full((len(counts), 2), np.nan, np.float32)
    stored = [np.load(file, mmap_mode="r") for file in sorted(encoded.glob("test.[fl]*.npy"))]
    outputs = next((array for array in stored if array.size), None)  # the features, or the logits
    if outputs is not None and len(counts) > 10:
        groups = np.array(units.groups)[split.test]
        order = np.random.default_rng(0).permutation(len(groups))
        turns = np.empty(len(groups))
        for group in np.unique(groups):
            members = order[groups[order] == group]
            turns[members] = np.arange(len(members))
        chosen, starts = turns.argsort(kind="stable")[:MAPPED_UNITS], np.cumsum(counts) - counts
        means = [outputs[starts[u] : starts[u] + counts[u]].mean(axis=0).ravel() for u in chosen]
        perplexity = min(30, len(chosen) // 4)
        tsne = TSNE(
            perplexity=perplexity, init="random", method="exact", max_iter=500, random_state=0
        )
        points[chosen] = tsne.fit_transform(np.array(means, np.float64)).round(2)
    arrays.save(encoded / MAP, points)


def traces(units: Units, split: Split, scores: NDArray[Any]) -> dict[str, dict[str, Any]]:
    """By id, the window scores of the middle test run of each of the larger groups.

    A point is the highest score of `every` windows, so a run's peak is kept.
    """
    counts: Indices = split.sample_counts(units)[split.test]
    runs, groups = np.split(scores, np.cumsum(counts)[:-1]), np.array(units.groups)[split.test]
    found = {}
    for group, size in Counter(groups.tolist()).most_common(TRACED_RUNS):
        run = np.flatnonzero(groups == group)[size // 2]
        every = math.ceil(counts[run] / TRACE_POINTS)
        peaks = np.maximum.reduceat(runs[run], np.arange(0, counts[run], every))
        found[units.ids[split.test[run]]] = {
            "group": group,
            "every": every,
            "scores": [float(f"{peak:.5g}") for peak in peaks],
        }
    return found
