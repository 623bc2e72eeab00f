"""Two strided convolutions down to one code for the window, and their mirror image."""

import math

from torch import Tensor, nn


class Network(nn.Module):
    def __init__(self, steps: int, channels: int, width: int, dim: int) -> None:
        super().__init__()
        short = math.ceil(steps / 4)
        self.layers = nn.Sequential(
            nn.Conv1d(channels, width, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv1d(width, width, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(width * short, dim),
            nn.Linear(dim, width * short),
            nn.ReLU(),
            nn.Unflatten(1, (width, short)),
            nn.ConvTranspose1d(width, width, 2, stride=2),
            nn.ReLU(),
            nn.ConvTranspose1d(width, channels, 2, stride=2),
        )

    def forward(self, windows: Tensor) -> Tensor:
        redrawn: Tensor = self.layers(windows.mT)
        return redrawn.mT[:, : windows.shape[1]]
