"""Turns and moves each image of a batch by its own amount."""

import torch
from torch import Tensor
from torch.nn import functional


def warp(images: Tensor, radians: Tensor, pixels: Tensor | None = None) -> Tensor:
    """`pixels` is (2, images). Edges are reflected, since black corners would be a giveaway."""
    height, width = images.shape[2:]
    x, y = radians.new_zeros(2, len(images)) if pixels is None else 2 * pixels
    cos, sin, aspect = radians.cos(), radians.sin(), height / width
    entries = [cos, -sin * aspect, x / width, sin / aspect, cos, y / height]
    matrices = torch.stack(entries, dim=1).view(-1, 2, 3).to(images)
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
