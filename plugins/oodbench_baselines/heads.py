"""What the scorers that reshape features, or the last layer, have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


def linear_head(model: ob.Model) -> tuple[Tensor, Tensor]:
    """The weights, (classes, dimensions), and the bias, in float64."""
    from torch import nn

    if not isinstance(model.head, nn.Linear):
        raise ob.InputError(f"it needs a linear head, not a {type(model.head).__name__}")
    weight, bias = model.head.weight.double(), model.head.bias
    return weight, weight.new_zeros(len(weight)) if bias is None else bias.double()


def strongest(features: Tensor, pruned: float) -> tuple[Tensor, Tensor]:
    """A mask of each sample's largest features, and its total over theirs."""
    from oodbench.toolkit.signs import require_non_negative

    require_non_negative(features)
    count = max(features.shape[1] - round(features.shape[1] * pruned), 1)
    values, places = features.topk(count, sorted=False)
    mask = features.new_zeros(features.shape).scatter_(1, places, 1)
    return mask, (features.sum(1, keepdim=True) / values.sum(1, keepdim=True)).nan_to_num(1)


def correct_by_class(train: ob.TrainingSet) -> list[Tensor]:
    """The features of each class's correctly classified training samples."""
    correct = train.logits.argmax(dim=1) == train.labels
    classes = [train.features[correct & (train.labels == c)] for c in range(train.logits.shape[1])]
    if empty := [label for label, features in enumerate(classes) if not len(features)]:
        raise ob.InputError(f"class {empty[0]} has no correctly classified sample")
    return classes
