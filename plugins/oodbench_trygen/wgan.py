"""A Wasserstein GAN with gradient penalty (Gulrajani et al. 2017, arXiv:1704.00028).

critic loss = D(fake) - D(real) + 10 (|gradient of D at a point between them| - 1)^2
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from oodbench.toolkit.images import channels_last
from oodbench_trygen.blocks import Gan

PENALTY = 10.0


class WganGp(Gan):
    learning_rate = 1e-3
    betas = (0.0, 0.9)
    critic_steps = 5

    def __init__(self, shape: tuple[int, ...], latent: int, classes: int, width: int) -> None:
        super().__init__(shape, latent, classes, width)
        self.start = nn.Linear(self.condition_size, 16 * self.widths[0])
        layers: list[nn.Module] = []
        for before, after in pairwise(self.widths):
            layers += [
                nn.BatchNorm2d(before),
                nn.ReLU(),
                nn.ConvTranspose2d(before, after, 4, 2, 1),
            ]
        self.body = nn.Sequential(*layers, nn.ReLU(), nn.Conv2d(width, shape[0], 3, padding=1))
        self.critic = Critic(shape[0], self.widths[-2::-1], classes)

    def forward(self, latent: Tensor, classes: Tensor) -> Tensor:
        maps = self.start(self.condition(latent, classes)).view(len(latent), -1, 4, 4)
        return self.to_image(self.body(channels_last(maps)))

    def critic_loss(self, real: Tensor, fake: Tensor, classes: Tensor) -> Tensor:
        on_real, on_fake = self.critic(torch.cat([real, fake]), classes.repeat(2)).chunk(2)
        between = real.lerp(fake, torch.rand(len(real), 1, 1, 1).to(real)).requires_grad_()
        verdicts = self.critic(between, classes).sum()
        (gradient,) = torch.autograd.grad(verdicts, between, create_graph=True)
        penalty = (gradient.flatten(1).norm(dim=1) - 1).square()
        loss: Tensor = (on_fake - on_real + PENALTY * penalty).mean()
        return loss


class Critic(nn.Module):
    """It has no batch normalisation, because the penalty is for each image apart."""

    def __init__(self, channels: int, widths: list[int], classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after in pairwise([channels, *widths]):
            layers += [nn.Conv2d(before, after, 4, 2, 1), nn.LeakyReLU(0.2)]
        self.body = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten())
        self.verdicts = nn.Linear(16 * widths[-1], classes + 1)

    def forward(self, images: Tensor, classes: Tensor) -> Tensor:
        verdicts: Tensor = self.verdicts(self.body(channels_last(2 * images - 1)))
        return verdicts[:, -1] + verdicts.gather(1, classes[:, None])[:, 0]
