"""What image plugins agree on: (samples, channels, height, width), in 256 levels from 0 to 1."""

from collections.abc import Sequence

import torch
from torch import Tensor

from oodbench.errors import InputError


def check_shape(shape: Sequence[int]) -> None:
    if len(shape) != 3 or shape[0] not in (1, 3):
        raise InputError(
            f"it takes images of shape (1 or 3, height, width), but the samples are {tuple(shape)}"
        )


def check_images(images: Tensor) -> None:
    check_shape(images.shape[1:])
    if images.min() < 0 or images.max() > 1:
        raise InputError("it takes pixels from 0 to 1, so standardise them inside the model")


def to_bytes(images: Tensor) -> Tensor:
    return (images.clamp(0, 1) * 255).round().to(torch.uint8)


def channels_last(images: Tensor) -> Tensor:
    """The same values, laid out so that convolutions run faster on a CPU."""
    return images.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)  # vmap takes no format
