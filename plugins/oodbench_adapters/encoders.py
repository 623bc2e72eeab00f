"""Encoders for work done elsewhere. Torch is imported late, so that a cached run never loads it."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat

import oodbench as ob

ONLY_ITS_DATASET = "it takes the dataset `precomputed`, with an array `logits`"


class Module(ob.Encoder):
    """Your own trained torch.nn.Module, from an import path and a weights file."""

    name = "module"
    provides = {"features", "logits", "layers", "model"}
    pretrained = True
    external = True
    model: ob.ImportPath
    arguments: dict[str, JsonValue] = {}
    weights: Path
    feature_layer: str | None = None  # by default, the features are the last linear layer's input
    # For a network that has no head: a logistic regression on its features then gives the logits.
    head: Literal["linear-probe"] | None = None
    channels: list[str] | None = Field(default=None, min_length=1)  # in the network's order
    channels_first: bool = False  # true if it takes windows as (channels, steps)
    # The network gets (inputs - mean) / std: one number, or one for each channel.
    mean: float | list[float] = 0.0
    std: PositiveFloat | list[PositiveFloat] = 1.0

    def build(self, shape: tuple[int, ...], classes: int) -> ob.Model:
        from oodbench_adapters.loading import trained_network
        from oodbench_adapters.wrapped import Wrapped

        network = trained_network(self.model, self.arguments, self.weights)
        return Wrapped(network, shape, classes, self)

    def fit(self, model: ob.Model, train: ob.Samples, validation: ob.Samples) -> dict[str, float]:
        from oodbench.toolkit.training import accuracy, fit_head
        from oodbench_adapters.stored import check_logits
        from oodbench_adapters.wrapped import Wrapped

        assert isinstance(model, Wrapped)
        model.arrange(self.channels, train.channels)
        if self.head:
            fit_head(model, train)
            return {"validation_accuracy": accuracy(model, validation)}
        return check_logits(model, validation)


class Precomputed(ob.Encoder):
    """Passes on the features and logits of the dataset `precomputed`, which chooses it."""

    name = "precomputed"
    pretrained = True
    external = True
    head: Path | None = None

    def build(self, shape: tuple[int, ...], classes: int) -> ob.Model:
        from oodbench_adapters.stored import Stored

        if len(shape) != 1 or shape[0] < classes:
            raise ob.InputError(ONLY_ITS_DATASET)
        return Stored(shape[0] - classes, classes, self.head)

    def fit(self, model: ob.Model, train: ob.Samples, validation: ob.Samples) -> dict[str, float]:
        from oodbench_adapters.stored import Stored, check_logits

        assert isinstance(model, Stored)
        if train.channels[-1:] != [f"logits {train.classes - 1}"]:
            raise ob.InputError(ONLY_ITS_DATASET)
        model.check_head(next(validation.pieces()))
        return check_logits(model, validation)


class LinearProbe(ob.Encoder):
    """Takes the samples themselves as the features, and fits a logistic regression for logits."""

    name = "linear-probe"

    def build(self, shape: tuple[int, ...], classes: int) -> ob.Model:
        from oodbench_adapters.stored import Probe

        return Probe(math.prod(shape), classes)

    def fit(self, model: ob.Model, train: ob.Samples, validation: ob.Samples) -> None:
        from oodbench.toolkit.training import fit_head

        fit_head(model, train)
