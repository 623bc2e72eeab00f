"""A plain classifier. Torch is imported late, so that a cached run never loads it."""

from __future__ import annotations

import math

from pydantic import Field, PositiveInt

import oodbench as ob


class Mlp(ob.Encoder):
    """A multilayer perceptron on flattened samples, trained with cross-entropy."""

    name = "mlp"
    provides = {"features", "logits", "layers", "model"}
    check_with = {"steps": 30}
    thread_policy = "one"  # its steps are too small to gain from more
    hidden: list[PositiveInt] = [128]  # the widths of the layers before the features
    dim: int = Field(default=64, ge=1)
    steps: int = Field(default=600, ge=1)
    batch_size: int = Field(default=128, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)

    def build(self, shape: tuple[int, ...], classes: int) -> ob.Model:
        from oodbench_baselines.perceptron import Perceptron

        return Perceptron([math.prod(shape), *self.hidden, self.dim], classes)

    def fit(self, model: ob.Model, train: ob.Samples, validation: ob.Samples) -> dict[str, float]:
        from torch.nn.functional import cross_entropy

        from oodbench.toolkit.training import train_and_select

        return train_and_select(
            model,
            lambda inputs, labels: cross_entropy(model(inputs), labels),
            train,
            validation,
            steps=self.steps,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
        )
