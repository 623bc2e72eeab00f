"""The k-th neighbour score (Sun et al. 2022), in SCOPE's form.

    score = (1 - e . e_k) / 2 = |e - e_k|^2 / 4

e is the sample's normalised features, and e_k its k-th nearest among the training samples'.
The second form is the one computed: the first loses small scores to rounding.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


class Knn(ob.Scorer):
    """Cosine distance to the k-th nearest training sample, by exact search."""

    name = "knn"
    paper = "Sun et al. 2022, arXiv:2204.06507"
    needs = {"features"}
    samples_per_batch = 2**19  # the search is quicker for many queries, and bounds its own memory
    sweep = "k"
    needs_float64 = False
    k: int = Field(default=5, ge=1)

    def fit(self, train: ob.TrainingSet) -> None:
        from oodbench.toolkit.neighbours import NeighbourIndex

        if self.k > len(train):
            raise ob.InputError(f"k is {self.k}, but there are only {len(train)} training samples")
        bank = next(train.batches(len(train))).features  # its own, so that one copy is enough
        self._index = NeighbourIndex(bank.div_(_lengths(bank)), self.k)

    def score(self, batch: ob.Batch) -> Tensor:
        return self._squared_distances(batch)[:, -1] / 4

    def score_sweep(self, batch: ob.Batch, values: Sequence[int]) -> Tensor:
        return self._squared_distances(batch)[:, [k - 1 for k in values]] / 4

    def _squared_distances(self, batch: ob.Batch) -> Tensor:
        return self._index.search(batch.features / _lengths(batch.features))[0]


def _lengths(features: Tensor) -> Tensor:
    import torch

    lengths: Tensor = torch.linalg.vector_norm(features, dim=1, keepdim=True)
    return lengths.clamp_min_(1e-12)
