"""Covariate shifts. Each image gets the weakest of `levels` even steps that fools the model."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor

    # From some of a batch's positions and a strength up to 1, to those images altered.
    Alteration = Callable[[Tensor, float], Tensor]

TRYGEN = "Diviš, Spatz and Hrúz 2024, TRust Your GENerator"


class Strengthened(ob.Shift):
    paper = TRYGEN
    samples_per_batch = 512
    levels: PositiveInt = 10

    @abstractmethod
    def alteration(self, images: Tensor) -> Alteration:
        """Make any random draws here, so that only the strength changes from level to level."""

    def apply(self, inputs: Tensor, labels: Tensor, model: ob.Model) -> Tensor:
        import torch

        from oodbench.toolkit.images import check_images, to_bytes

        check_images(inputs)
        alter, altered = self.alteration(inputs), inputs.clone()
        # Level by level, since a model can fail at one strength and recover at a higher one.
        left = torch.arange(len(inputs), device=inputs.device)
        for level in range(1, self.levels + 1):
            altered[left] = to_bytes(alter(left, level / self.levels)) / 255
            left = left[model.predict(model.features(altered[left])) == labels[left]]
            if not len(left):
                break
        return altered


class Blur(Strengthened):
    """Gaussian blur."""

    name = "blur"
    needs_packages = {"torchvision": "oodbench[vision]"}
    sigma: float = Field(default=4.0, gt=0)  # at the last level, in pixels

    def alteration(self, images: Tensor) -> Alteration:
        from torchvision.transforms.v2.functional import gaussian_blur

        def blur(chosen: Tensor, strength: float) -> Tensor:
            sigma = self.sigma * strength
            side = 2 * min(math.ceil(3 * sigma), min(images.shape[2:]) - 1) + 1
            # Rows and then columns cost 2 n where a square kernel costs n squared.
            across = gaussian_blur(images[chosen], [side, 1], [sigma, sigma])
            blurred: Tensor = gaussian_blur(across, [1, side], [sigma, sigma])
            return blurred

        return blur


class Brightness(Strengthened):
    """Pixels multiplied by a factor, or for half of the images divided by it."""

    name = "brightness"
    factor: float = Field(default=10.0, gt=1)  # at the last level; the levels are even in its log

    def alteration(self, images: Tensor) -> Alteration:
        signs = _signs(images).view(-1, 1, 1, 1)
        return lambda chosen, strength: images[chosen] * self.factor ** (strength * signs[chosen])


class Noise(Strengthened):
    """Gaussian noise."""

    name = "noise"
    sigma: float = Field(default=0.3, gt=0)  # at the last level, where white is 1

    def alteration(self, images: Tensor) -> Alteration:
        import torch

        noise = torch.randn(images.shape).to(images) * self.sigma
        return lambda chosen, strength: images[chosen] + strength * noise[chosen]


class Rotation(Strengthened):
    """A turn about the centre, to the left or to the right."""

    name = "rotation"
    degrees: float = Field(default=90.0, gt=0, le=180)  # at the last level

    def alteration(self, images: Tensor) -> Alteration:
        from oodbench_vision.warping import warp

        angles = _signs(images) * math.radians(self.degrees)
        return lambda chosen, strength: warp(images[chosen], strength * angles[chosen])


def _signs(images: Tensor) -> Tensor:
    import torch

    return (torch.randint(2, (len(images),)) * 2 - 1).to(images)
