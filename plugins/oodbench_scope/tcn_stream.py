"""The same network a row at a time, for a monitor. Each block remembers its last inputs.

It is in NumPy, where a call on one short vector costs a fraction of what it does in torch.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import nn

    from oodbench_scope.tcn import Tcn

Vector = NDArray[np.float32]
Memory = list[tuple[Vector, ...]]  # each block's last normalised inputs, the oldest first
EPSILON = 1e-5  # that of torch's layer_norm


class Stream:
    def __init__(self, model: Tcn) -> None:
        self.stem, self.embed = _arrays(model.stem), _arrays(model.embed)
        self.blocks = [
            (dilation, *_arrays(block.get_submodule("taps")), *_arrays(block.get_submodule("mix")))
            for block, dilation in zip(model.blocks, model.dilations, strict=True)
        ]
        width = model.stem.out_features
        self.centring = np.eye(width, dtype=np.float32) - np.float32(1 / width)
        self.zero = np.zeros(width, np.float32)

    def __call__(self, memory: Memory | None, row: Vector) -> tuple[Memory, Vector | None]:
        memory = list(memory or [()] * len(self.blocks))
        hidden = self.stem[0].dot(row) + self.stem[1]
        for number, (dilation, taps, taps_bias, mix, mix_bias) in enumerate(self.blocks):
            present = self.centring.dot(hidden)
            present /= math.sqrt(float(present.dot(present)) / len(present) + EPSILON)
            past = memory[number]
            memory[number] = (*past, present)[-dilation:]
            if len(past) < dilation:
                return memory, None
            inner = taps.dot(np.concatenate([past[0], present])) + taps_bias
            hidden += mix.dot(np.maximum(inner, self.zero)) + mix_bias
        features = self.embed[0].dot(hidden) + self.embed[1]
        return memory, features / max(math.sqrt(features.dot(features)), 1e-12)


def _arrays(layer: nn.Module) -> tuple[Any, Any]:
    return layer.get_parameter("weight").numpy(), layer.get_parameter("bias").numpy()
