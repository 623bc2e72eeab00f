"""Neighbour search for one query at a time, as in a monitor.

For so little work the cost is in the calls, so this makes few, and to NumPy, where they are cheap.
It works in float64, which needs no bounds on rounding.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
SLACK = 1e-6  # of the bank's radius: far above the rounding of a distance
GIVE_UP = 0.5  # the share of the cells beyond which one product with the whole bank is quicker


class SingleSearch:
    def __init__(self, bank: Tensor, cells: Iterable[Tensor], k: int) -> None:
        self.bank, self.k = bank.numpy(), k
        self.middle = self.bank.mean(axis=0, dtype=np.float64)
        self.members = [cell.numpy() for cell in cells]
        self.weights, centres, radii = [], [], []
        for members in self.members:
            rows = self.bank[members] - self.middle
            self.weights.append(_weights(rows))
            centres.append(rows.mean(axis=0))
            radii.append(np.linalg.norm(rows - centres[-1], axis=1).max())
        self.centres = _weights(np.array(centres))
        self.radii = np.array(radii) + SLACK * np.linalg.norm(centres, axis=1).max()
        self.too_small = np.where([len(members) < k for members in self.members], np.inf, 0)

    def search(self, query: Array) -> tuple[Array, Array] | None:
        """Squared distances and positions, nearest first, unless too few cells can be ruled out."""
        offset = np.ones(len(query) + 1)
        centred = np.subtract(query, self.middle, out=offset[:-1])
        if not math.isfinite(square := centred.dot(centred)):
            return None
        # offset . weights + square is a squared distance. The nearest cell sets a ceiling on it.
        to_centres = offset.dot(self.centres)
        at_home = offset.dot(self.weights[(to_centres + self.too_small).argmin()])
        at_home.partition(self.k - 1)
        ceiling = math.sqrt(abs(at_home[self.k - 1] + square)) * (1 + SLACK)
        cells = (to_centres + square <= (self.radii + ceiling) ** 2).nonzero()[0].tolist()
        if not 0 < len(cells) <= GIVE_UP * len(self.members):
            return None
        found = np.concatenate([offset.dot(self.weights[cell]) for cell in cells])
        nearest = found.argpartition(self.k - 1)[: self.k]
        positions = np.concatenate([self.members[cell] for cell in cells])[nearest]
        squares = np.square(self.bank.take(positions, axis=0) - query).sum(axis=1)
        order = squares.argsort()
        return squares[None, order], positions[None, order]


def _weights(rows: Array) -> Array:
    """A column [-2 x, |x|^2] for each row x."""
    return np.ascontiguousarray(np.vstack([-2 * rows.T, np.square(rows).sum(axis=1)]))
