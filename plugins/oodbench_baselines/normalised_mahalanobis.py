"""Mahalanobis++: the Mahalanobis score, fitted and taken on features of unit length.

score = mahalanobis(f / |f|)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob
from oodbench_baselines.mahalanobis import Mahalanobis

if TYPE_CHECKING:
    from torch import Tensor


class NormalisedMahalanobis(Mahalanobis):
    """Mahalanobis distance on normalised features."""

    name = "normalised-mahalanobis"
    paper = "Müller and Hein 2025, arXiv:2505.18032"

    def features(self, batch: ob.Batch) -> Tensor:
        from torch.nn.functional import normalize

        return normalize(batch.features, dim=1)
