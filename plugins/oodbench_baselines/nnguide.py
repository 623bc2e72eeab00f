"""Nearest-neighbour guidance: a sample's confidence, weighted by that of similar training samples.

s = log sum exp(logits)
score = -s times the mean of the k largest s_i cos(f, f_i), over training samples i

Two negative confidences would multiply to a positive one, so the s_i must be positive.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.energy import energy

if TYPE_CHECKING:
    from torch import Tensor


class NnGuide(ob.Scorer):
    """The energy, guided by confident neighbours."""

    name = "nnguide"
    paper = "Park, Jung and Teoh 2023, arXiv:2309.14888"
    needs = {"features", "logits"}
    samples_per_batch = 2**16
    k: int = Field(default=10, ge=1)

    def fit(self, train: ob.TrainingSet) -> None:
        from torch.nn.functional import normalize

        from oodbench.toolkit.neighbours import NeighbourIndex
        from oodbench.toolkit.signs import require_positive

        if self.k > len(train):
            raise ob.InputError(f"k is {self.k}, but there are only {len(train)} training samples")
        confidences = train.logits.logsumexp(dim=1, keepdim=True)
        require_positive(confidences, "their log-sum-exp")
        self._largest = confidences.abs().max().item()
        # One more coordinate gives every row unit length, so the nearest has the largest product.
        bank, start = confidences.new_empty(len(train), train.take([0]).features.shape[1] + 1), 0
        for batch in train.batches(4096):
            span = slice(start, start := start + len(batch))
            bank[span, :-1] = confidences[span] / self._largest * normalize(batch.features, dim=1)
            bank[span, -1] = (1 - bank[span, :-1].square().sum(dim=1)).clamp(min=0).sqrt()
        self._index = NeighbourIndex(bank, self.k)

    def score(self, batch: ob.Batch) -> Tensor:
        from torch import float64
        from torch.nn.functional import normalize, pad

        queries = pad(normalize(batch.features, dim=1), (0, 1))
        squared, _ = self._index.search(queries)
        products = (
            1 + queries.square().sum(dim=1, dtype=float64) - squared.double().mean(dim=1)
        ) / 2
        return self._largest * products * energy(batch.logits)
