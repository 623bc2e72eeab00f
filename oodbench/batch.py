"""What a scorer sees: the outputs that it asked for, and labels only while it fits."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oodbench.errors import InputError
from oodbench.model import Model


@dataclass(frozen=True)
class Outputs:
    """One role's stored encoder outputs, and the means to make those that are not stored."""

    arrays: Mapping[str, NDArray[Any]]
    inputs: Callable[[slice], Tensor]
    model: Callable[[], Model]
    needs: Set[str]
    device: str

    def __len__(self) -> int:
        return len(self.arrays["predictions"])

    def batches(self, size: int) -> Iterator["Batch"]:
        for start in range(0, len(self), size):
            yield Batch(self, start, min(start + size, len(self)))


class Batch:
    """Some samples. Each tensor has one entry a sample, and is the scorer's own copy."""

    def __init__(self, outputs: Outputs, start: int, stop: int) -> None:
        self._outputs, self._span = outputs, slice(start, stop)

    def __len__(self) -> int:
        return int(self._span.stop - self._span.start)

    @cached_property
    def features(self) -> Tensor:
        return self._stored("features")

    @cached_property
    def logits(self) -> Tensor:
        return self._stored("logits")

    @cached_property
    def predictions(self) -> Tensor:
        return self._stored("predictions")

    @cached_property
    def inputs(self) -> Tensor:
        """The samples as the model takes them."""
        self._require("inputs")
        return self._outputs.inputs(self._span)

    @property
    def model(self) -> Model:
        """The scorer's own copy of the fitted model, frozen and in evaluation mode."""
        self._require("model")
        return self._outputs.model()

    def layer(self, name: str) -> Tensor:
        """The output of the model's submodule of this name."""
        self._require("layers")
        model = self._outputs.model()
        layers = {path: module for path, module in model.named_modules() if path}
        if name not in layers:
            raise InputError.unknown("layer", name, layers)
        seen: list[Tensor] = []
        # A copy, because the next layer may work in place.
        with layers[name].register_forward_hook(lambda _, __, output: seen.append(output.clone())):
            model(self._outputs.inputs(self._span))
        return seen[-1]

    def _stored(self, name: str) -> Tensor:
        self._require(name)
        copy = np.array(self._outputs.arrays[name][self._span])
        return torch.from_numpy(copy).to(self._outputs.device)

    def _require(self, name: str) -> None:
        if name not in self._outputs.needs:
            raise InputError(f"the scorer reads {name}, so its `needs` must include {name!r}")


class TrainingSet(Batch):
    """All the training samples, with their labels. `validation` is the same for that role."""

    validation: "TrainingSet"

    def __init__(self, outputs: Outputs, labels: Tensor) -> None:
        super().__init__(outputs, 0, len(outputs))
        self.labels = labels

    def batches(self, size: int = 1024) -> Iterator[Batch]:
        """The same samples in order, for inputs and layers too large to hold at once."""
        return self._outputs.batches(size)
