"""Pieces that the three generators share."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

CLASS_DIM = 32


class Generator(nn.Module, ABC):
    """Draws an image from a latent and a class. The same two always give the same image."""

    learning_rate: float
    betas: tuple[float, float]

    def __init__(self, shape: tuple[int, ...], latent: int, classes: int, width: int) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(classes, CLASS_DIM)
        self.condition_size = latent + CLASS_DIM
        # Channels at 4 x 4 and after each doubling of the side, down to `width` at full size.
        doublings = max(math.ceil(math.log2(max(shape[1:]) / 4)), 1)
        self.widths = [width * 2 ** min(level, 3) for level in range(doublings, -1, -1)]

    def condition(self, latent: Tensor, classes: Tensor) -> Tensor:
        return torch.cat([latent, self.embedding(classes)], dim=1)

    def to_image(self, output: Tensor) -> Tensor:
        if output.shape[2:] != self.shape[1:]:
            output = functional.interpolate(output, self.shape[1:], mode="bilinear")
        return output.sigmoid()

    @abstractmethod
    def attempt(self, images: Tensor, latent: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """In training: its version of these images, and its own loss."""


class Gan(Generator):
    critic: nn.Module  # from images and classes to one number an image; higher means more real
    critic_steps: int  # for each of the generator's

    @abstractmethod
    def critic_loss(self, real: Tensor, fake: Tensor, classes: Tensor) -> Tensor: ...

    def attempt(self, images: Tensor, latent: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        fake = self(latent, classes)
        return fake, -self.critic(fake, classes).mean()


class Modulated(nn.Module):
    """A normalisation whose gain and bias come from the condition."""

    def __init__(self, norm: nn.Module, channels: int, condition: int) -> None:
        super().__init__()
        self.norm, self.affine = norm, nn.Linear(condition, 2 * channels)
        nn.init.zeros_(self.affine.weight)
        nn.init.zeros_(self.affine.bias)

    def forward(self, maps: Tensor, condition: Tensor) -> Tensor:
        gain, bias = self.affine(condition)[..., None, None].chunk(2, dim=1)
        return torch.addcmul(bias, self.norm(maps), 1 + gain)


def double(maps: Tensor) -> Tensor:
    doubled: Tensor = functional.interpolate(maps, scale_factor=2)
    return doubled


def halve(maps: Tensor) -> Tensor:
    return functional.avg_pool2d(maps, 2, ceil_mode=True)
