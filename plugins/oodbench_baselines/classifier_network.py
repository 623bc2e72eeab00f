"""The network of the `classifier` scorer."""

import torch
from torch import Tensor, nn

from oodbench.toolkit.exposure import VectorBranch


class Network(nn.Module):
    def __init__(self, features: int, classes: int, width: int) -> None:
        super().__init__()
        self.branch = VectorBranch(features + classes, classes, width)
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        odds: Tensor = self.head(self.branch(torch.cat([features, logits], dim=1), logits))[:, 0]
        return odds
