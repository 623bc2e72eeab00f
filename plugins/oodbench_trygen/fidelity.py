"""The Fréchet distance and the classifier score of generated images, through torchmetrics.

They are FID and IS only with the Inception weights that define those. With any other network they
carry its name, and cannot be compared with published figures.

The network runs on the images' device. torchmetrics gets only its outputs, on the CPU, because it
keeps its sums in float64, which Apple's GPUs lack.
"""

import warnings
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.inception import InceptionScore

FEATURES, LOGITS = 0, 1  # their places among a network's outputs


class Fidelity:
    def __init__(self, network: str, size: int) -> None:
        if network == "inception":
            self.names, self.network = ("FID", "IS"), _inception()
        else:
            label = f"{network} at {size} px"
            self.names = f"Fréchet distance ({label})", f"classifier score ({label})"
            self.network = Adapter(timm.create_model(network, pretrained=True), size)
        self.network.eval().requires_grad_(False)
        self.distance = FrechetInceptionDistance(OutputOnCpu(self.network, FEATURES))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Metric `InceptionScore` will save all")
            self.score = InceptionScore(OutputOnCpu(self.network, LOGITS))

    def add(self, real: Tensor, fake: Tensor) -> None:
        """Images of 8 bits."""
        real, fake = (images.expand(-1, 3, -1, -1) for images in (real, fake))
        self.network.to(real.device)
        self.distance.update(real, real=True)
        self.distance.update(fake, real=False)
        self.score.update(fake)

    def figures(self) -> dict[str, float]:
        values = float(self.distance.compute()), float(self.score.compute()[0])
        return dict(zip(self.names, values, strict=True))


def _inception() -> nn.Module:
    """It resizes as the original Inception code does. torchmetrics' copy of it antialiases."""
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    network: nn.Module = FeatureExtractorInceptionV3(
        "inception-v3-compat", ["2048", "logits_unbiased"]
    )
    return network


class OutputOnCpu(nn.Module):
    def __init__(self, network: nn.Module, position: int) -> None:
        super().__init__()
        self.network, self.position = network, position

    def forward(self, images: Tensor) -> Tensor:
        output: Tensor = self.network(images)[self.position]
        return output.cpu()


class Adapter(nn.Module):
    """From images of 8 bits to a timm model's features and logits."""

    def __init__(self, model: Any, size: int) -> None:
        super().__init__()
        self.model, self.size = model, size

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = nn.functional.interpolate(images / 255, self.size, mode="bilinear", antialias=True)
        config = self.model.pretrained_cfg
        mean, std = (torch.tensor(config[n]).to(images).view(-1, 1, 1) for n in ("mean", "std"))
        maps = self.model.forward_features((images - mean) / std)
        return self.model.forward_head(maps, pre_logits=True), self.model.forward_head(maps)
