"""A conditional denoising diffusion model (Ho, Jain and Abbeel 2020, arXiv:2006.11239).

    noisy(t) = cos(pi t / 2) image + sin(pi t / 2) noise,    t from 0 to 1, pixels from -1 to 1

A U-Net learns to give the clean image back, by mean squared error. Drawing takes deterministic
DDIM steps from one fixed noise image, so a score depends on neither chance nor the batch.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodbench.toolkit.images import channels_last
from oodbench_trygen.blocks import Generator, Modulated, halve

FREQUENCIES = 8
CONTEXT = 128


class Diffusion(Generator):
    learning_rate = 3e-3
    betas = (0.9, 0.99)
    first_noise: Tensor

    def __init__(
        self, shape: tuple[int, ...], latent: int, classes: int, width: int, draw_steps: int
    ) -> None:
        super().__init__(shape, latent, classes, width)
        self.draw_steps = draw_steps
        self.register_buffer("first_noise", torch.randn(1, *shape))
        self.context = nn.Sequential(
            nn.Linear(self.condition_size + FREQUENCIES, CONTEXT), nn.SiLU()
        )
        self.start = nn.Conv2d(shape[0], width, 3, padding=1)
        self.down = nn.ModuleList(Block(*pair) for pair in pairwise(self.widths[::-1]))
        self.up = nn.ModuleList(Block(*pair) for pair in pairwise(self.widths))
        self.end = nn.Conv2d(width, shape[0], 3, padding=1)

    def forward(self, latent: Tensor, classes: Tensor) -> Tensor:
        condition = self.condition(latent, classes)
        noisy = self.first_noise.expand(len(latent), -1, -1, -1)
        for angle, then in pairwise(torch.linspace(math.pi / 2, 0, self.draw_steps + 1).tolist()):
            clean = 2 * self.denoise(noisy, latent.new_full((len(latent),), angle), condition) - 1
            noise = (noisy - math.cos(angle) * clean) / math.sin(angle)
            noisy = math.cos(then) * clean + math.sin(then) * noise
        return (noisy + 1) / 2

    def attempt(self, images: Tensor, latent: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        angles = torch.rand(len(images), 1, 1, 1).to(images) * math.pi / 2
        noisy = angles.cos() * (2 * images - 1) + angles.sin() * torch.randn_like(images)
        denoised = self.denoise(noisy, angles.flatten(), self.condition(latent, classes))
        return denoised, functional.mse_loss(2 * denoised - 1, 2 * images - 1)

    def denoise(self, noisy: Tensor, angles: Tensor, condition: Tensor) -> Tensor:
        waves = (angles[:, None] * 2 ** torch.arange(FREQUENCIES).to(angles)).cos()
        context = self.context(torch.cat([condition, waves], dim=1))
        levels = [self.start(channels_last(noisy))]
        for block in self.down:
            levels.append(block(halve(levels[-1]), context))
        maps = levels.pop()
        for block in self.up:
            skipped = levels.pop()
            maps = skipped + functional.interpolate(block(maps, context), skipped.shape[2:])
        return self.to_image(self.end(functional.silu(maps)))


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(before, after, 3, padding=1)
        self.norm = Modulated(nn.GroupNorm(math.gcd(after, 4), after, affine=False), after, CONTEXT)
        self.conv2 = nn.Conv2d(after, after, 3, padding=1)
        self.skip = nn.Conv2d(before, after, 1)

    def forward(self, maps: Tensor, context: Tensor) -> Tensor:
        inner = functional.silu(self.norm(self.conv1(functional.silu(maps)), context))
        output: Tensor = self.conv2(inner) + self.skip(maps)
        return output
