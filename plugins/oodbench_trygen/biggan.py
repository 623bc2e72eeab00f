"""A generator in BigGAN's style (Brock, Donahue and Simonyan 2019, arXiv:1809.11096).

Residual blocks, each conditioned through its batch normalisation, against a spectrally normalised
projection critic with the hinge loss. There is no self-attention and no noise input.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import relu
from torch.nn.utils.parametrizations import spectral_norm

from oodbench.toolkit.images import channels_last
from oodbench_trygen.blocks import Gan, Modulated, double, halve


class BigGan(Gan):
    learning_rate = 1e-3
    betas = (0.0, 0.99)
    critic_steps = 1

    def __init__(self, shape: tuple[int, ...], latent: int, classes: int, width: int) -> None:
        super().__init__(shape, latent, classes, width)
        self.start = nn.Linear(self.condition_size, 16 * self.widths[0])
        self.blocks = nn.ModuleList(
            Up(*pair, self.condition_size) for pair in pairwise(self.widths)
        )
        self.end = nn.Sequential(
            nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, shape[0], 3, padding=1)
        )
        self.critic = Critic(shape[0], self.widths[::-1], classes)

    def forward(self, latent: Tensor, classes: Tensor) -> Tensor:
        condition = self.condition(latent, classes)
        maps = channels_last(self.start(condition).view(len(latent), -1, 4, 4))
        for block in self.blocks:
            maps = block(maps, condition)
        return self.to_image(self.end(maps))

    def critic_loss(self, real: Tensor, fake: Tensor, classes: Tensor) -> Tensor:
        on_real, on_fake = self.critic(torch.cat([real, fake]), classes.repeat(2)).chunk(2)
        return (relu(1 - on_real) + relu(1 + on_fake)).mean()


class Up(nn.Module):
    def __init__(self, before: int, after: int, condition: int) -> None:
        super().__init__()
        self.norm1 = Modulated(nn.BatchNorm2d(before, affine=False), before, condition)
        self.conv1 = nn.Conv2d(before, after, 3, padding=1)
        self.norm2 = Modulated(nn.BatchNorm2d(after, affine=False), after, condition)
        self.conv2 = nn.Conv2d(after, after, 3, padding=1)
        self.skip = nn.Conv2d(before, after, 1)

    def forward(self, maps: Tensor, condition: Tensor) -> Tensor:
        inner = self.conv1(double(relu(self.norm1(maps, condition))))
        output: Tensor = self.conv2(relu(self.norm2(inner, condition))) + double(self.skip(maps))
        return output


class Down(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.conv1 = spectral_norm(nn.Conv2d(before, before, 3, padding=1))
        self.conv2 = spectral_norm(nn.Conv2d(before, after, 3, stride=2, padding=1))
        self.skip = spectral_norm(nn.Conv2d(before, after, 1))

    def forward(self, maps: Tensor) -> Tensor:
        output: Tensor = self.conv2(relu(self.conv1(relu(maps)))) + self.skip(halve(maps))
        return output


class Critic(nn.Module):
    def __init__(self, channels: int, widths: list[int], classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            spectral_norm(nn.Conv2d(channels, widths[0], 3, padding=1)),
            *(Down(*pair) for pair in pairwise(widths)),
            nn.ReLU(),
        )
        # One row for all classes, and one for each: the projection.
        self.verdicts = spectral_norm(nn.Linear(widths[-1], classes + 1))

    def forward(self, images: Tensor, classes: Tensor) -> Tensor:
        verdicts: Tensor = self.verdicts(self.body(channels_last(2 * images - 1)).sum(dim=(2, 3)))
        return verdicts[:, -1] + verdicts.gather(1, classes[:, None])[:, 0]
