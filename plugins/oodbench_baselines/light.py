"""What the scorers that do little for each sample have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor

FEW_CLASSES = 32


class LightScorer(ob.Scorer):
    """Its batches are as long as fit in the processor's cache, since its cost is in the calls."""

    samples_per_batch = 2**19
    numbers_per_batch = 2**21


def in_float64(logits: Tensor) -> Tensor:
    """A copy. With few classes, each lies in one stretch of memory, where sums are far quicker."""
    import torch

    if logits.shape[1] > FEW_CLASSES:
        return logits.to(torch.float64, copy=True)
    return logits.new_empty(logits.shape[::-1], dtype=torch.float64).copy_(logits.T).T


def log_softmax(logits: Tensor) -> Tensor:
    """In float64, and laid out as by `in_float64`."""
    own = in_float64(logits)
    return own.log_softmax(dim=1) if own.is_contiguous() else own.T.log_softmax(dim=0).T
