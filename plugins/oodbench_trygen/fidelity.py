"""The Fréchet distance and the classifier score of generated images, through torchmetrics.

They are FID and IS only with the Inception weights that define those. With any other network they
carry its name, and cannot be compared with published figures.
"""

import warnings
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.inception import InceptionScore


class Fidelity:
    def __init__(self, network: str, size: int) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Metric `InceptionScore` will save all")
            if network == "inception":
                self.names = "FID", "IS"
                self.distance, self.score = FrechetInceptionDistance(), InceptionScore()
            else:
                label = f"{network} at {size} px"
                self.names = f"Fréchet distance ({label})", f"classifier score ({label})"
                model = timm.create_model(network, pretrained=True).eval().requires_grad_(False)
                self.distance = FrechetInceptionDistance(Adapter(model, size, features=True))
                self.score = InceptionScore(Adapter(model, size, features=False))

    def add(self, real: Tensor, fake: Tensor) -> None:
        """Images of 8 bits."""
        real, fake = (images.expand(-1, 3, -1, -1) for images in (real, fake))
        self.distance.to(real.device).update(real, real=True)
        self.distance.update(fake, real=False)
        self.score.to(real.device).update(fake)

    def figures(self) -> dict[str, float]:
        values = float(self.distance.compute()), float(self.score.compute()[0])
        return dict(zip(self.names, values, strict=True))


class Adapter(nn.Module):
    def __init__(self, model: Any, size: int, features: bool) -> None:
        super().__init__()
        self.model, self.size, self.features = model, size, features

    def forward(self, images: Tensor) -> Tensor:
        images = nn.functional.interpolate(images / 255, self.size, mode="bilinear", antialias=True)
        config = self.model.pretrained_cfg
        mean, std = (torch.tensor(config[n]).to(images).view(-1, 1, 1) for n in ("mean", "std"))
        maps = self.model.forward_features((images - mean) / std)
        output: Tensor = self.model.forward_head(maps, pre_logits=self.features)
        return output
