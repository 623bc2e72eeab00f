"""Trains an image classifier with AdamW, a cyclic learning rate and augmentation."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

import oodbench as ob
from oodbench.toolkit.checkpoints import resumable
from oodbench.toolkit.training import can_fuse, descend, triangular
from oodbench_vision.warping import warp

if TYPE_CHECKING:
    from oodbench_vision.encoders import ImageEncoder


def train_classifier(model: ob.Model, train: ob.Samples, settings: ImageEncoder) -> None:
    """The last weights are kept. Selecting on validation would make it unlike the test images."""
    size = min(settings.batch_size, len(train))
    steps_per_epoch = len(train) // size
    steps = settings.epochs * steps_per_epoch
    optimiser = torch.optim.AdamW(
        model.parameters(), weight_decay=settings.weight_decay, fused=can_fuse(model)
    )
    seed = int(torch.randint(2**62, ()))

    @lru_cache(maxsize=1)
    def batches(epoch: int) -> tuple[Tensor, ...]:
        generator = torch.Generator().manual_seed(seed + epoch)
        return tuple(torch.randperm(len(train), generator=generator).split(size))

    model.train()
    for step in resumable(steps, model, optimiser):
        chosen = batches(step // steps_per_epoch)[step % steps_per_epoch]
        labels = train.labels[chosen]
        features = model.features(augment(train.inputs(chosen.numpy()), settings))
        loss = functional.cross_entropy(model.head(features), labels)
        if settings.cosine_weight:
            loss = loss + settings.cosine_weight * cosine_regulariser(features, labels)
        descend(optimiser, loss, settings.learning_rate * triangular(step, steps / settings.cycles))


def cosine_regulariser(features: Tensor, labels: Tensor) -> Tensor:
    """The mean cosine between classes, less the mean cosine within them."""
    directions = functional.normalize(features, dim=1)
    cosines = directions @ directions.T
    between = labels[:, None] != labels
    within = (~between).fill_diagonal_(False)
    means = [(cosines * pairs).sum() / pairs.sum().clamp(min=1) for pairs in (between, within)]
    return means[0] - means[1]


def augment(images: Tensor, settings: ImageEncoder) -> Tensor:
    count = len(images)
    if settings.flip:
        images = images.where(torch.rand(count, 1, 1, 1).to(images) < 0.5, images.flip(3))
    angles = (torch.rand(count) * 2 - 1) * math.radians(settings.rotate)
    # Whole pixels, so that moving alone does not blur.
    return warp(
        images, angles, torch.randint(-settings.translate, settings.translate + 1, (2, count))
    )
