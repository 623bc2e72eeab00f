"""A user's network, with its features and logits read from its own layers."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

import oodbench as ob
from oodbench.toolkit.csv_dialect import plain
from oodbench_adapters.stored import agree

if TYPE_CHECKING:
    from oodbench_adapters.encoders import Module

Seen = dict[str, tuple[Tensor, Tensor]]  # by layer: its input and its output, the latest last


class Wrapped(ob.ExternalModel):
    """The network's own layers are under `net`: `net.layer1`, say."""

    no_head = (
        "it needs a last linear layer that takes the features, and the network has none; "
        "if it ends in a linear layer, leave `feature_layer` out"
    )
    mean: Tensor
    std: Tensor
    order: Tensor
    pooled: tuple[int, ...] | None  # the axes over which the feature layer is averaged

    def __init__(
        self, net: nn.Module, shape: tuple[int, ...], classes: int, settings: Module
    ) -> None:
        super().__init__()
        self.net, self.channels_first, self.reorder = (
            net,
            settings.channels_first,
            settings.channels,
        )
        self.register_buffer("order", torch.arange(len(settings.channels or [])))
        # An image's channels come first, and those of a row or a window last.
        layout = (-1, 1, 1) if len(shape) == 3 else (-1,)
        self.register_buffer("mean", torch.tensor(settings.mean).view(layout))
        self.register_buffer("std", torch.tensor(settings.std).view(layout))
        layers = {name: layer for name, layer in net.named_modules() if name}
        self.feature_layer = settings.feature_layer
        if self.feature_layer is not None and self.feature_layer not in layers:
            problem = ob.InputError.unknown("layer", self.feature_layer, layers)
            raise ob.InputError(f"feature_layer: {problem}")
        linear = [name for name, layer in net.named_modules() if isinstance(layer, nn.Linear)]
        with torch.no_grad():
            self._find_layers(linear, shape, classes)

    def _find_layers(self, linear: list[str], shape: tuple[int, ...], classes: int) -> None:
        """Learn from one pass which linear layer makes the logits, and what it takes."""
        probe = torch.rand(4, *shape, generator=torch.Generator().manual_seed(0))
        try:
            output, seen = self._run(probe, linear)
        except (RuntimeError, IndexError) as error:
            hint = "; if it takes (channels, steps), write `channels_first: true`"
            hint = hint if len(shape) == 2 and not self.channels_first else ""
            raise ob.InputError(f"it fails on samples of shape {shape}: {error}{hint}") from error
        if output.shape != (len(probe), classes):
            raise ob.InputError(
                f"it gives outputs of shape {tuple(output.shape[1:])}, but should give one logit "
                f"for each of the {classes} classes in `known`"
            )
        if not torch.allclose(self._run(probe[2:], [])[0], output[2:], rtol=1e-2, atol=1e-3):
            raise ob.InputError(
                "a sample's output changes with the rest of its batch, or at random; does a "
                "recurrent or attention layer lack batch_first=True?"
            )
        # The logits are those from before any closing softmax or sigmoid.
        makers = (
            name
            for name, (_, made) in reversed(seen.items())
            if name in linear and made.shape == output.shape
            if any(
                _same(form, output)
                for form in (made, made.softmax(1), made.log_softmax(1), made.sigmoid())
            )
        )
        self.logit_layer = next(makers, None)
        if self.feature_layer is None and self.logit_layer is None:
            raise ob.InputError("it does not end in a linear layer, so name its `feature_layer`")
        if self.feature_layer is not None and self.feature_layer not in seen:
            raise ob.InputError(f"feature_layer: the network never runs {self.feature_layer!r}")
        self.last_layer, self.pooled = None, None
        if self.feature_layer is not None:
            maps = seen[self.feature_layer][1]
            if len(maps) != len(probe):
                raise ob.InputError("feature_layer: its output should have the samples first")
            self.pooled = (2, 3) if maps.ndim == 4 else None
        if self.logit_layer is not None:
            taken, last = seen[self.logit_layer][0], self.net.get_submodule(self.logit_layer)
            assert isinstance(last, nn.Linear)
            if self.feature_layer is None:
                self.last_layer = last
                return
            for axes in (None, tuple(range(2, maps.ndim)), tuple(range(1, maps.ndim - 1))):
                if agree(_vectors(maps, axes), taken):
                    self.last_layer, self.pooled = last, axes
                    return

    def arrange(self, wanted: Sequence[str] | None, channels: Sequence[str]) -> None:
        """Tables give their columns in alphabetical order, which need not be the network's."""
        places = {plain(name): position for position, name in enumerate(channels)}
        if wanted is None and len(places) > 1:
            raise ob.InputError(
                "list the data's columns under `channels`, in the order that the network takes "
                f"them; they are {', '.join(places):.200}"
            )
        for position, name in enumerate(wanted or []):
            if plain(name) not in places:
                raise ob.InputError(f"channels: {ob.InputError.unknown('column', name, places)}")
            self.order[position] = places[plain(name)]

    def outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        output, seen = self._run(inputs, [] if self.logit_layer is None else [self.logit_layer])
        taken, logits = (output, output) if self.logit_layer is None else seen[self.logit_layer]
        if self.feature_layer is None:
            return taken, logits
        return _vectors(seen[self.feature_layer][1], self.pooled), logits

    def _run(self, inputs: Tensor, layers: list[str]) -> tuple[Tensor, Seen]:
        inputs = ((inputs[..., self.order] if self.reorder else inputs) - self.mean) / self.std
        seen: Seen = {}
        with ExitStack() as hooks:
            for name in {*layers, *filter(None, [self.feature_layer])}:

                def keep(
                    _: object, given: tuple[Tensor, ...], made: Tensor, name: str = name
                ) -> None:
                    made = made[0] if isinstance(made, tuple) else made  # as from an LSTM
                    seen.pop(name, None)
                    seen[name] = given[0], made.clone()  # the next layer may work in place

                hooks.enter_context(self.net.get_submodule(name).register_forward_hook(keep))
            output = self.net(inputs.movedim(-1, 1).contiguous() if self.channels_first else inputs)
        output = getattr(output, "logits", output)
        if not isinstance(output, Tensor):
            raise ob.InputError(
                f"it should return a tensor of logits, not a {type(output).__name__}"
            )
        return output, seen


def _vectors(maps: Tensor, pooled: tuple[int, ...] | None) -> Tensor:
    return (maps.mean(dim=pooled) if pooled else maps).flatten(1)


def _same(one: Tensor, other: Tensor) -> bool:
    return torch.allclose(one, other, rtol=1e-4, atol=1e-6)
