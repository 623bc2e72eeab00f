"""What a scorer sees: the outputs that it asked for, and labels only while it fits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Set
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from oodbench.errors import InputError
from oodbench.model import Model
from oodbench.toolkit.arrays import gather
from oodbench.units import Indices

if TYPE_CHECKING:
    from oodbench.components import Part
    from oodbench.fitting import Fitting


TENSORS = ("features", "logits", "predictions", "inputs", "elapsed", "origins")


class Source(Protocol):
    """The samples behind a batch, by position."""

    def at_once(self, wanted: int) -> int: ...
    def inputs(self, index: Indices) -> Tensor: ...
    def elapsed(self, index: Indices) -> Tensor: ...
    def origins(self, index: Indices) -> Tensor: ...
    def encode(self, model: Model, index: Indices) -> Tensor: ...


@dataclass(frozen=True)
class Outputs:
    """One role's stored encoder outputs, and the means to make those that are not stored."""

    arrays: Mapping[str, NDArray[Any]]
    samples: Source
    model: Callable[[], Model]
    needs: Set[str]
    device: str

    def __len__(self) -> int:
        return len(self.arrays["predictions"])


class Batch:
    """Some samples. Each tensor has one entry a sample, and is the scorer's own copy."""

    def __init__(self, outputs: Outputs, positions: Indices | None = None) -> None:
        self._outputs = outputs
        self._positions = np.arange(len(outputs)) if positions is None else positions

    def __len__(self) -> int:
        return len(self._positions)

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
        return self._outputs.samples.inputs(self._positions)

    @cached_property
    def elapsed(self) -> Tensor:
        """The number of windows of its run that came before each."""
        self._require("history")
        return self._outputs.samples.elapsed(self._positions)

    @cached_property
    def origins(self) -> Tensor:
        """The first row of each sample's run."""
        self._require("history")
        return self._outputs.samples.origins(self._positions)

    @property
    def model(self) -> Model:
        """The scorer's own copy of the fitted model, frozen and in evaluation mode."""
        self._require("model")
        return self._outputs.model()

    def at_once(self, wanted: int, numbers: int = 2**26) -> int:
        """That many samples, or fewer if they are large or their outputs would pass `numbers`."""
        needs, stored = self._outputs.needs, self._outputs.arrays
        width = sum(stored[name][:1].size for name in {"features", "logits"} & needs & {*stored})
        if {"inputs", "layers"} & needs:
            wanted = self._outputs.samples.at_once(wanted)
        return min(wanted, max(numbers // max(width, 1), 1))

    def layer(self, name: str) -> Tensor:
        """The output of the model's submodule of this name."""
        self._require("layers")
        inputs = self._outputs.samples.inputs(self._positions)
        return self._outputs.model().trace_layers(inputs, [name])[1][0]

    def encode(self, model: Model) -> Tensor:
        """The features under a changed copy of the model. It is quicker on runs than `inputs`."""
        self._require("inputs")
        return self._outputs.samples.encode(model, self._positions)

    def take(self, chosen: Tensor | ArrayLike) -> Self:
        """Some of these samples, by position or by mask. Nothing is read until it is asked for."""
        index = chosen.cpu().numpy() if isinstance(chosen, Tensor) else np.asarray(chosen)
        taken = copy(self)
        for name in TENSORS:
            vars(taken).pop(name, None)
        taken._positions = self._positions[index]
        return taken

    def batches(self, size: int = 1024) -> Iterator[Batch]:
        """The same samples in order, for inputs and layers too large to hold at once."""
        for start in range(0, len(self), size):
            yield Batch(self._outputs, self._positions[start : start + size])

    def _stored(self, name: str) -> Tensor:
        self._require(name)
        stored = self._outputs.arrays[name]
        if stored.shape[1:] == (0,):
            raise InputError(f"the scorer reads {name}, but the data holds none")
        return torch.from_numpy(gather(stored, self._positions)).to(self._outputs.device)

    def _require(self, name: str) -> None:
        if name not in self._outputs.needs:
            raise InputError(f"the scorer reads {name}, so its `needs` must include {name!r}")


class TrainingSet(Batch):
    """All the training samples, with their labels. `validation` is the same for that role."""

    validation: TrainingSet
    _fitting: Fitting

    def __init__(self, outputs: Outputs, labels: Tensor) -> None:
        super().__init__(outputs)
        self.labels = labels

    def take(self, chosen: Tensor | ArrayLike) -> Self:
        taken = super().take(chosen)
        taken.labels = self.labels[torch.as_tensor(chosen, device=self.labels.device)]
        return taken

    @property
    def inliers(self) -> Batch:
        """For an OutlierScorer: the negatives among the validation samples."""
        return self._fitting.pool().inliers

    @property
    def outliers(self) -> Mapping[str, Batch]:
        """For an OutlierScorer: the positives of the training pool, by kind."""
        return self._fitting.pool().outliers

    def fitted(self, part: Part) -> Any:
        """The part's trained network, frozen and in evaluation mode, from the cache if there."""
        return self._fitting.fitted(part)

    def record(self, name: str, value: float) -> None:
        """Store a figure with the result."""
        self._fitting.record(name, value)

    def attach(self, name: str, png: bytes) -> None:
        """Store a picture with the result."""
        self._fitting.attach(name, png)
