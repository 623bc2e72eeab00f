"""Redraws an image from what the encoder saw in it, and learns to from in-scope images.

loss = the generator's own + 0.1 cross-entropy(class, encoder(generated)) + w |generated - image|
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

import oodbench as ob
from oodbench.toolkit.checkpoints import resumable
from oodbench.toolkit.images import check_images
from oodbench.toolkit.training import can_fuse, descend
from oodbench_trygen.biggan import BigGan
from oodbench_trygen.blocks import Gan, Generator
from oodbench_trygen.diffusion import Diffusion
from oodbench_trygen.wgan import WganGp
from oodbench_trygen.wrapper import FEATURES, Reading, Wrapper, read

if TYPE_CHECKING:
    from oodbench_trygen.reconstruction import GeneratorSettings


class Reconstructor(nn.Module):
    generator: Generator

    def __init__(self, settings: GeneratorSettings, model: ob.Model, example: Tensor) -> None:
        super().__init__()
        check_images(example)
        self.layers = settings.layers or list(model.main_layers) or [FEATURES]
        reading = read(model, example, self.layers)
        self.wrapper = Wrapper(reading, settings.wrapper, settings.latent_dim, settings.softmax)
        classes = reading.logits.shape[1]
        sizes = tuple(example.shape[1:]), self.wrapper.size, classes, settings.generator_width
        if settings.generator == "diffusion":
            self.generator = Diffusion(*sizes, settings.diffusion_steps)
        else:
            self.generator = {"biggan": BigGan, "wgan-gp": WganGp}[settings.generator](*sizes)

    def encode(self, model: ob.Model, images: Tensor) -> tuple[Tensor, Reading]:
        """The latent of each image, and all that it was made from."""
        reading = read(model, images, self.layers)
        return self.wrapper(reading), reading

    def forward(self, model: ob.Model, images: Tensor) -> Tensor:
        latent, reading = self.encode(model, images)
        generated: Tensor = self.generator(latent, reading.predictions)
        return generated

    def fit(self, settings: GeneratorSettings, model: ob.Model, in_scope: ob.Batch) -> None:
        if not len(in_scope):
            raise ob.InputError("the model gets no training image right")
        generator = self.generator
        peak = settings.generator_learning_rate or generator.learning_rate
        critic = generator.critic if isinstance(generator, Gan) else nn.Module()
        critics = set(critic.parameters())
        groups = [[p for p in self.parameters() if p not in critics], list(critic.parameters())]
        fused = can_fuse(self)
        optimisers = [torch.optim.Adam(g, betas=generator.betas, fused=fused) for g in groups if g]

        def draw() -> tuple[Tensor, Tensor, Tensor]:
            chosen = torch.randint(len(in_scope), (settings.generator_batch_size,))
            batch = in_scope.take(chosen)
            return batch.inputs, self.encode(model, batch.inputs)[0], batch.predictions

        self.train()
        for step in resumable(settings.generator_steps, self, *optimisers):
            # Constant, and then down to zero over the last half, where the two players settle.
            rate = peak * min(1, 2 * (1 - step / settings.generator_steps))
            images, latent, classes = draw()
            critic.requires_grad_(False)
            generated, loss = generator.attempt(images, latent, classes)
            loss = loss + settings.pixel_weight * functional.l1_loss(generated, images)
            mistaken = functional.cross_entropy(model(generated), classes)
            descend(optimisers[0], loss + settings.classification_weight * mistaken, rate)
            if isinstance(generator, Gan):
                critic.requires_grad_(True)
                for turn in range(generator.critic_steps):
                    if turn:
                        with torch.no_grad():
                            images, latent, classes = draw()
                            generated = generator(latent, classes)
                    loss = generator.critic_loss(images, generated.detach(), classes)
                    descend(optimisers[1], loss, rate)
