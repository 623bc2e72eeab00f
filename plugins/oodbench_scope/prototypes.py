"""The two scores that SCOPE compares with its own.

prototype = (1 - max_c e . m_c) / 2
prototype-entropy = H(softmax(e . m / temperature)) / log(classes)

e is the sample's normalised features, and m_c the direction of their mean in class c.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


class Prototype(ob.Scorer):
    """Cosine distance to the nearest class prototype."""

    name = "prototype"
    paper = "Aseeri 2026, Electronics 15, 2408"
    needs = {"features"}
    samples_per_batch = 4096

    def fit(self, train: ob.TrainingSet) -> None:
        import torch
        from torch.nn.functional import normalize

        directions = normalize(train.features, dim=1)
        means = [directions[train.labels == c].double().mean(dim=0) for c in train.labels.unique()]
        self._prototypes = normalize(torch.stack(means), dim=1)

    def score(self, batch: ob.Batch) -> Tensor:
        return (1 - self._cosines(batch).amax(dim=1)) / 2

    def _cosines(self, batch: ob.Batch) -> Tensor:
        from torch.nn.functional import normalize

        return normalize(batch.features.double(), dim=1) @ self._prototypes.T


class PrototypeEntropy(Prototype):
    """The entropy of the similarities to the class prototypes."""

    name = "prototype-entropy"
    temperature: float = Field(default=0.05, gt=0)

    def score(self, batch: ob.Batch) -> Tensor:
        logs = (self._cosines(batch) / self.temperature).log_softmax(dim=1)
        return -(logs.exp() * logs).sum(dim=1) / math.log(len(self._prototypes))
