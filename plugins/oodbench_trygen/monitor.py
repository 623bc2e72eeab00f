"""The monitor, which reads the image, the latent and the generated image."""

from collections.abc import Set
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from oodbench.toolkit.exposure import VectorBranch
from oodbench.toolkit.images import channels_last

HIDDEN = 128
# They bring the fine detail of natural images to about the scale of the pixels.
DETAIL_GAIN, COLOUR_GAIN = 8, 32


class Monitor(nn.Module):
    """Gives the log odds of "out of scope". Images come in 8 bits."""

    def __init__(
        self,
        inputs: Set[str],
        channels: int,
        latent: int,
        classes: int,
        width: int,
        input_dropout: float,
        dropout: float,
    ) -> None:
        super().__init__()
        self.inputs, self.input_dropout = inputs, input_dropout
        self.branches = nn.ModuleDict()
        if stacked := channels * (3 * ("image" in inputs) + ("generated" in inputs)):
            # The first layer keeps the full size, since an attack shows in single pixels.
            layers = _convolution(stacked, width, stride=1)
            for before, after in pairwise([width, 2 * width, 4 * width, 4 * width]):
                layers += _convolution(before, after, stride=2)
            self.branches["images"] = nn.Sequential(
                *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), *_dense(4 * width, dropout)
            )
        if "latent" in inputs:
            self.branches["latent"] = VectorBranch(latent, classes, HIDDEN)
        self.head = nn.Sequential(
            *_dense(HIDDEN * len(self.branches), dropout), nn.Dropout(dropout), nn.Linear(HIDDEN, 1)
        )

    def forward(self, image: Tensor, generated: Tensor, latent: Tensor, logits: Tensor) -> Tensor:
        pictures, views = [], []
        if "image" in self.inputs:
            pictures.append(self._dropped(with_detail(image / 127.5 - 1)))
        if "generated" in self.inputs:
            pictures.append(self._dropped(generated / 127.5 - 1))
        if pictures:
            views.append(self.branches["images"](channels_last(torch.cat(pictures, dim=1))))
        if "latent" in self.inputs:
            views.append(self._dropped(self.branches["latent"](latent, logits)))
        odds: Tensor = self.head(torch.cat(views, dim=1))[:, 0]
        return odds

    def _dropped(self, values: Tensor) -> Tensor:
        """Input dropout removes a whole input. Dropping single pixels would look like noise."""
        if not self.training:
            return values
        kept = values.new_empty(len(values), *[1] * (values.ndim - 1))
        return values * kept.bernoulli_(1 - self.input_dropout)


def with_detail(images: Tensor) -> Tensor:
    """Adds each pixel's difference from its neighbours, and the coloured part of that.

    Attacks live there. A small network is slow to find these filters for itself.
    """
    detail = images - avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)
    colour = detail - detail.mean(dim=1, keepdim=True)
    return torch.cat([images, DETAIL_GAIN * detail, COLOUR_GAIN * colour], dim=1).clamp(-2, 2)


def _convolution(before: int, after: int, stride: int) -> list[nn.Module]:
    return [
        nn.Conv2d(before, after, 3, stride, 1, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(True),
    ]


def _dense(before: int, dropout: float) -> list[nn.Module]:
    return [nn.Dropout(dropout), nn.Linear(before, HIDDEN), nn.ReLU()]
