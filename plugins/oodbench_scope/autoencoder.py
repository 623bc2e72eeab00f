"""A convolutional autoencoder of windows, trained apart from the encoder.

score = the mean of (x - decode(encode(x)))^2, over a window's steps and channels
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor, nn


class Settings:
    width: PositiveInt = 64
    dim: PositiveInt = 32  # of the code for a whole window
    steps: PositiveInt = 2000
    batch_size: PositiveInt = 128
    learning_rate: float = Field(default=3e-3, gt=0)


class Reconstruction(Settings, ob.Part):
    name = "window-autoencoder"
    needs = {"inputs"}

    def build(self, train: ob.TrainingSet) -> nn.Module:
        from oodbench_scope.autoencoder_network import Network

        shape = next(train.batches(1)).inputs.shape[1:]
        if len(shape) != 2:
            raise ob.InputError(f"it takes windows of (steps, channels), not {tuple(shape)}")
        return Network(shape[0], shape[1], self.width, self.dim)

    def fit(self, network: nn.Module, train: ob.TrainingSet) -> None:
        import torch

        from oodbench.toolkit.checkpoints import resumable
        from oodbench.toolkit.training import can_fuse, descend, triangular

        optimiser = torch.optim.AdamW(network.parameters(), fused=can_fuse(network))
        for step in resumable(self.steps, network, optimiser):
            windows = train.take(torch.randint(len(train), (self.batch_size,))).inputs
            loss = (network(windows) - windows).square().mean()
            descend(optimiser, loss, self.learning_rate * triangular(step, self.steps))


class Autoencoder(Settings, ob.Scorer):
    """The reconstruction error of a convolutional autoencoder of windows."""

    name = "autoencoder"
    paper = "As in Aseeri 2026, Electronics 15, 2408"
    needs = {"inputs"}
    needs_float64 = False
    thread_policy = "all"  # as its part, which trains within it
    samples_per_batch = 512
    check_with = {"steps": 60, "width": 16, "dim": 4}

    def fit(self, train: ob.TrainingSet) -> None:
        settings = {name: getattr(self, name) for name in Settings.__annotations__}
        self._network = train.fitted(Reconstruction(**settings))

    def score(self, batch: ob.Batch) -> Tensor:
        errors: Tensor = self._network(batch.inputs) - batch.inputs
        return errors.square().mean(dim=(1, 2))
