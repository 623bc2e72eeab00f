"""A causal temporal convolutional network whose receptive field is exactly one window.

Each block is an unpadded convolution of two taps, `dilation` steps apart, and the dilations add
up to window - 1. So the output at a step depends on the window that ends there and nothing else,
and the same weights can be evaluated in two ways that agree:

- over a whole run, where neighbouring windows share all their work (`run_features`);
- over separate windows, computing only the positions that the last step needs (`encode`).
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, normalize

import oodbench as ob
from oodbench.toolkit import products
from oodbench_scope.tcn_stream import Stream


def dilations_for(window: int) -> list[int]:
    """1, 2, 4 and so on, with the last cut short to fit: 30 gives 1, 2, 4, 8, 14."""
    dilations: list[int] = []
    while (reach := 1 + sum(dilations)) < window:
        dilations.append(min(reach, window - reach))
    return dilations


class Dense(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        # A training step is too small to gain from the other route.
        training = self.weight.requires_grad and torch.is_grad_enabled()
        return (linear if training else products.linear)(rows, self.weight, self.bias)


class Block(nn.Module):
    """Normalisation, a dilated convolution, a ReLU and a pointwise one, added to the input."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.taps = Dense(2 * width, width)
        self.dropout = nn.Dropout(dropout) if dropout else nn.Identity()
        self.mix = Dense(width, width)

    def forward(self, pairs: Tensor) -> Tensor:
        """(positions, 2 * width), the earlier tap then the present one, to (positions, width)."""
        # Each step is normalised over its own channels, so nothing crosses time or the batch.
        normalised = layer_norm(pairs.unflatten(1, (2, -1)), [self.mix.in_features]).flatten(1)
        change: Tensor = self.mix(self.dropout(self.taps(normalised).relu_()))
        return pairs.chunk(2, dim=1)[1] + change


class Tcn(ob.Model):
    head: nn.Linear
    prototypes: Tensor
    leaves: Tensor
    joins_runs = True

    def __init__(
        self, window: int, channels: int, width: int, dim: int, classes: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.dilations = dilations_for(window)
        self.stem = Dense(channels, width)
        self.blocks = nn.ModuleList(Block(width, dropout) for _ in self.dilations)
        self.embed = nn.Linear(width, dim)
        self.head = nn.Linear(dim, classes)
        self.register_buffer("prototypes", torch.zeros(classes, dim))
        # The last step's output is the root of a binary tree of taps. With the input steps laid
        # out as its leaves, every block just joins neighbours.
        leaves = [window - 1]
        for dilation in reversed(self.dilations):
            leaves = [tap for step in leaves for tap in (step - dilation, step)]
        self.register_buffer("leaves", torch.tensor(leaves), persistent=False)

    def encode(self, windows: Tensor) -> Tensor:
        """(samples, window, channels) to (samples, dim), before normalisation."""
        hidden = self.stem(windows).index_select(1, self.leaves).flatten(0, 1)
        for block in self.blocks:
            hidden = block(hidden.reshape(len(hidden) // 2, -1))
        encoded: Tensor = self.embed(hidden)
        return encoded

    def features(self, inputs: Tensor) -> Tensor:
        return normalize(self.encode(inputs), dim=1)

    def run_features(self, rows: Tensor, window: int) -> Tensor:
        hidden = self.stem(rows)
        for block, dilation in zip(self.blocks, self.dilations, strict=True):
            hidden = block(torch.cat([hidden[:-dilation], hidden[dilation:]], dim=1))
        return normalize(self.embed(hidden), dim=1)

    def stream(self) -> Stream:
        return Stream(self)

    def set_prototypes(self, features: Tensor, labels: Tensor) -> None:
        """Each class's prototype is the direction of its mean embedding."""
        means = [features[labels == label].mean(dim=0) for label in range(len(self.prototypes))]
        self.prototypes.copy_(normalize(torch.stack(means), dim=1))

    def predict(self, features: Tensor) -> Tensor:
        return linear(features, self.prototypes).argmax(dim=1)
