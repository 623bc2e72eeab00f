"""The monitor, which reads the image, the latent and the generated image."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from oodbench.toolkit.images import channels_last

HIDDEN = 128


class Monitor(nn.Module):
    """Takes the latent, and the images stacked by channel in 8 bits. Either may have no columns."""

    def __init__(
        self,
        latent: int,
        images: int,
        channels: int,
        width: int,
        input_dropout: float,
        dropout: float,
    ) -> None:
        super().__init__()
        self.images, self.input_dropout = images, input_dropout
        self.branches = nn.ModuleDict()
        if images:
            # The first layer keeps the full size, since an attack shows in single pixels.
            layers = _convolution(images * channels, width, stride=1)
            for before, after in pairwise([width, 2 * width, 4 * width, 4 * width]):
                layers += _convolution(before, after, stride=2)
            self.branches["images"] = nn.Sequential(
                *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), *_dense(4 * width, dropout)
            )
        if latent:
            self.branches["latent"] = nn.Sequential(
                nn.BatchNorm1d(latent), *_dense(latent, dropout)
            )
        self.head = nn.Sequential(
            *_dense(HIDDEN * len(self.branches), dropout), nn.Dropout(dropout), nn.Linear(HIDDEN, 1)
        )

    def forward(self, latent: Tensor, images: Tensor) -> Tensor:
        # Input dropout removes whole inputs. Dropping single pixels would look like noise.
        kept = torch.ones(len(latent), self.images + 1, device=latent.device)
        if self.training:
            kept.bernoulli_(1 - self.input_dropout)
        views = []
        if "images" in self.branches:
            apart = (images / 127.5 - 1).unflatten(1, (self.images, -1))
            stacked = (apart * kept[:, 1:, None, None, None]).flatten(1, 2)
            views.append(self.branches["images"](channels_last(stacked)))
        if "latent" in self.branches:
            views.append(self.branches["latent"](latent) * kept[:, :1])
        odds: Tensor = self.head(torch.cat(views, dim=1))[:, 0]
        return odds


def _convolution(before: int, after: int, stride: int) -> list[nn.Module]:
    return [
        nn.Conv2d(before, after, 3, stride, 1, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(True),
    ]


def _dense(before: int, dropout: float) -> list[nn.Module]:
    return [nn.Dropout(dropout), nn.Linear(before, HIDDEN), nn.ReLU()]
