"""The latent space wrapper: the same number of values from each chosen layer, and the softmax."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import oodbench as ob

FEATURES = "features"  # stands for the model's own features in a list of layers


@dataclass(frozen=True)
class Reading:
    """What the encoder makes of some images."""

    maps: list[Tensor]  # (images, channels, height, width) for each layer
    logits: Tensor
    predictions: Tensor


@torch.no_grad()
def read(model: ob.Model, images: Tensor, layers: Sequence[str]) -> Reading:
    inner = [name for name in layers if name != FEATURES]
    features, outputs = model.trace_maps(images, inner)
    by_name = {**dict(zip(inner, outputs, strict=True)), FEATURES: features[..., None, None]}
    maps = [by_name[name] for name in layers]
    return Reading(maps, model.head(features.clone()), model.predict(features.clone()))


class Wrapper(nn.Module):
    def __init__(self, example: Reading, method: str, dim: int, softmax: bool) -> None:
        super().__init__()
        self.softmax = softmax
        self.size = dim * len(example.maps) + softmax * example.logits.shape[1]
        self.reducers = nn.ModuleList(
            # A convolution whose kernel and stride are the whole map is a linear layer.
            nn.Sequential(nn.Flatten(), nn.Linear(layer[0].numel(), dim))
            if method == "learnable"
            else Pooling(method, dim)
            for layer in example.maps
        )
        # Layers differ widely in scale.
        self.norms = nn.ModuleList(nn.BatchNorm1d(dim, affine=False) for _ in example.maps)

    def forward(self, reading: Reading) -> Tensor:
        layers = zip(reading.maps, self.reducers, self.norms, strict=True)
        pieces = [norm(reduce(layer)) for layer, reduce, norm in layers]
        return torch.cat(pieces + [reading.logits.softmax(dim=1)] * self.softmax, dim=1)


class Pooling(nn.Module):
    """Pools over space to the coarsest grid that has `dim` values, and then over those."""

    def __init__(self, method: str, dim: int) -> None:
        super().__init__()
        self.dim = dim
        self.pool = {"max": nn.AdaptiveMaxPool2d, "average": nn.AdaptiveAvgPool2d}[method]

    def forward(self, layer: Tensor) -> Tensor:
        side = math.ceil(math.sqrt(self.dim / layer.shape[1]))
        values = self.pool(side)(layer).reshape(len(layer), 1, 1, -1)
        pooled: Tensor = self.pool((1, self.dim))(values).flatten(1)
        return pooled
