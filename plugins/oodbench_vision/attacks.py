"""Adversarial attacks, through torchattacks. Distances are in 8-bit levels: 8 means 8 / 255."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from pydantic import Field, PositiveInt

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor

TARGETS = 9  # the wrong classes that AutoAttack aims at, as in its authors' standard version


class Attack(ob.Shift):
    family = "adversarial"
    needs = {"logits", "model"}
    needs_packages = {"torchattacks": "oodbench[attacks]"}

    @abstractmethod
    def attack(self, model: ob.Model, classes: int, seed: int) -> Any:
        """The torchattacks object."""

    def apply(self, inputs: Tensor, labels: Tensor, model: ob.Model) -> Tensor:
        import torch

        from oodbench.toolkit.images import check_images

        check_images(inputs)  # torchattacks clamps to [0, 1] without asking
        seed = int(torch.randint(2**31, ()))
        attack = self.attack(model, model(inputs[:1]).shape[1], seed)
        with torch.random.fork_rng(devices=[]):  # some attacks reseed the global generator
            torch.manual_seed(seed)
            altered: Tensor = attack(inputs, labels)
        return altered


class Bounded(Attack):
    # A whole number, so that rounding to 8 bits cannot take a pixel past it.
    epsilon: int = Field(default=8, ge=0, le=255)

    def apply(self, inputs: Tensor, labels: Tensor, model: ob.Model) -> Tensor:
        return super().apply(inputs, labels, model) if self.epsilon else inputs


class Fgsm(Bounded):
    """The fast gradient sign method."""

    name = "fgsm"
    paper = "Goodfellow, Shlens and Szegedy 2015, arXiv:1412.6572"

    def attack(self, model: ob.Model, classes: int, seed: int) -> Any:
        import torchattacks

        return torchattacks.FGSM(model, eps=self.epsilon / 255)


class Pgd(Bounded):
    """Projected gradient descent in the maximum norm, from a random start."""

    name = "pgd"
    paper = "Madry et al. 2018, arXiv:1706.06083"
    steps: PositiveInt = 10
    step_size: float = Field(default=2.0, gt=0)

    def attack(self, model: ob.Model, classes: int, seed: int) -> Any:
        import torchattacks

        return torchattacks.PGD(model, self.epsilon / 255, self.step_size / 255, self.steps)


class AutoAttack(Bounded):
    """APGD, targeted APGD, FAB and Square in turn, each on the images that still resist."""

    name = "autoattack"
    paper = "Croce and Hein 2020, arXiv:2003.01690"
    check_with = {"epsilon": 64, "steps": 5, "queries": 10}
    steps: PositiveInt = 100  # of each gradient attack, as published
    queries: PositiveInt = 5000  # of Square

    def attack(self, model: ob.Model, classes: int, seed: int) -> Any:
        import torchattacks

        if classes < 4:
            raise ob.InputError(f"AutoAttack's loss needs at least 4 classes, not {classes}")
        # torchattacks.AutoAttack is these four, but offers no way to change its 10 steps.
        shared = {"norm": "Linf", "eps": self.epsilon / 255, "seed": seed}
        # It aims at the n_classes - 1 likeliest wrong classes, and uses that number for no more.
        targeted = {"steps": self.steps, "n_classes": min(classes, TARGETS + 1), **shared}
        return torchattacks.MultiAttack(
            [
                torchattacks.APGD(model, steps=self.steps, loss="ce", **shared),
                torchattacks.APGDT(model, **targeted),
                torchattacks.FAB(model, multi_targeted=True, **targeted),
                torchattacks.Square(model, n_queries=self.queries, **shared),
            ]
        )
