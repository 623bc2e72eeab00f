"""A model under one fixed dropout mask after another."""

from collections.abc import Iterator
from copy import deepcopy

import torch
from torch import Tensor, nn

import oodbench as ob

WHOLE_CHANNELS = (nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)


class Thinned:
    """Each iteration gives the same copy of the model, with the next pass's masks in place."""

    def __init__(self, model: ob.Model, passes: int) -> None:
        self.model, self.passes, self.current = deepcopy(model), passes, 0
        kinds = (nn.Dropout, *WHOLE_CHANNELS)
        layers = [layer for layer in self.model.modules() if isinstance(layer, kinds) and layer.p]
        if not layers:
            raise ob.InputError(
                "the encoder has no dropout, so every pass would be the same; give it some, as "
                "with --set encoder.dropout=0.1"
            )
        self.seeds = {layer: int(torch.randint(2**62, ())) for layer in layers}
        self.masks: dict[tuple[nn.Module, tuple[int, ...]], Tensor] = {}
        for layer in layers:
            layer.register_forward_hook(self._thin)

    def __iter__(self) -> Iterator[ob.Model]:
        for self.current in range(self.passes):  # noqa: B020
            yield self.model

    def _thin(self, layer: nn.Dropout, _: object, output: Tensor) -> Tensor:
        shape = tuple(output.shape[1:])
        if isinstance(layer, WHOLE_CHANNELS):
            shape = (shape[0], *[1] * (len(shape) - 1))
        if (layer, shape) not in self.masks:
            generator = torch.Generator().manual_seed(self.seeds[layer])
            kept = torch.rand(self.passes, *shape, generator=generator) >= layer.p
            self.masks[layer, shape] = kept.to(output) / (1 - layer.p)
        return output * self.masks[layer, shape][self.current]
