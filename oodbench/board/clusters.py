"""Which units are not independent of each other: the copies of one unit, and those of a subject."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from oodbench.board.resampling import BUNDLES, Array
from oodbench.unit_tables import Columns

# A cluster dominates if it has this share of the units, and is this many times any other's size.
DOMINANT_SHARE, DOMINANT_RATIO = 0.05, 5


def clusters_of(table: Columns) -> Array:
    """A name for each unit's cluster. A shifted unit has its source's id, and so its cluster."""
    ids = table["id"].astype(str)
    copy_of = table.get("copy_of", ids).astype(str)
    originals = np.where(copy_of == "", ids, copy_of)
    if "subject" not in table:
        return originals
    subjects = table["subject"].astype(str)
    # Each unit links its original to its subject. Subjects sort first, so they name the clusters.
    units = np.char.add("unit ", originals)
    owners = np.where(subjects == "", units, np.char.add("subject ", subjects))
    names, places = np.unique(np.concatenate([units, owners]), return_inverse=True)
    links = coo_array((np.ones(len(units)), tuple(places.reshape(2, -1))), (len(names),) * 2)
    _, joined = connected_components(links, directed=False)
    first = np.unique(joined, return_index=True)[1]
    return np.asarray(names[first[joined[places[: len(units)]]]])


def dominant(clusters: Array) -> Array:
    """Which of these units are in a cluster that dwarfs all the others, if there is one."""
    names, sizes = np.unique(clusters, return_counts=True)
    if len(sizes) > 2:
        second, largest = np.sort(sizes)[-2:]
        if largest >= max(DOMINANT_SHARE * len(clusters), DOMINANT_RATIO * second):
            return np.asarray(clusters == names[sizes.argmax()])
    return np.zeros(len(clusters), bool)


def bundles_of(tables: Iterable[Array]) -> list[Array]:
    """Deal the clusters of all these tables into bundles, each cluster into the same one in all."""
    tables = list(tables)
    names = np.unique(np.concatenate(tables))
    return [np.searchsorted(names, clusters) % BUNDLES for clusters in tables]
