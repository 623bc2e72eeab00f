"""A user's network, with its features and logits read from its own layers."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor, nn

import oodbench as ob
from oodbench.toolkit.csv_dialect import plain
from oodbench.toolkit.layers import as_map, channel_axes, main_tensor
from oodbench_adapters.stored import agree

if TYPE_CHECKING:
    from oodbench_adapters.encoders import Module

Seen = dict[str, tuple[Any, Tensor]]  # by layer: its input and its output, the latest last
Pooling = Literal["flatten", "mean", "first"]  # "first" takes a transformer's class token
POOLINGS: list[tuple[Pooling, int]] = [("flatten", 1), ("mean", 1), ("mean", -1), ("first", -1)]
WHOLE = ""  # torch's name for the network itself, among its layers
PROBE_ADVICE = "if it has no head, write `head: linear-probe` to fit one to its features"


class Wrapped(ob.ExternalModel):
    """The network's own layers are under `net`: `net.layer1`, say."""

    no_head = (
        "it needs a last linear layer that takes the features, and the network has none; "
        "if it ends in a linear layer, leave `feature_layer` out"
    )
    mean: Tensor
    std: Tensor
    order: Tensor
    # How the feature layer's output becomes a vector, and the axis of its channels.
    pooling: tuple[Pooling, int]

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
        self.probed = settings.head is not None
        if self.probed and self.feature_layer is None:
            self.feature_layer = WHOLE
        with torch.no_grad():
            self._find_layers(shape, classes)

    def _find_layers(self, shape: tuple[int, ...], classes: int) -> None:
        """Learn from one pass which linear layer makes the logits, and what it takes."""
        linear = [name for name, layer in self.net.named_modules() if isinstance(layer, nn.Linear)]
        with channel_axes(self.net, [self.feature_layer or WHOLE]) as axes:
            output, seen = self._trial(shape, linear)
        self.logit_layer = None if self.probed else _maker_of(output, classes, seen, linear)
        self.last_layer = None
        if self.feature_layer is None:
            if self.logit_layer is None:
                raise ob.InputError(
                    "it does not end in a linear layer, so name its `feature_layer`; "
                    + PROBE_ADVICE
                )
            self.last_layer = self._linear(self.logit_layer)
            return
        if self.feature_layer not in seen:
            raise ob.InputError(f"feature_layer: the network never runs {self.feature_layer!r}")
        maps, axis = seen[self.feature_layer][1], axes[self.feature_layer]
        if len(maps) != len(output):
            raise ob.InputError("feature_layer: its output should have the samples first")
        self.pooling = "mean" if len(shape) == 3 or maps.ndim == 4 else "flatten", axis
        if self.probed:
            self.last_layer = nn.Linear(_vectors(maps, *self.pooling).shape[1], classes)
        elif self.logit_layer is not None:
            self._pool_as_the_last_layer(maps, self.logit_layer, seen[self.logit_layer][0])

    def _trial(self, shape: tuple[int, ...], layers: list[str]) -> tuple[Tensor, Seen]:
        """One pass on invented samples, which shows whether the network can take the data."""
        samples = torch.rand(4, *shape, generator=torch.Generator().manual_seed(0))
        try:
            output, seen = self._run(samples, layers)
        except (RuntimeError, IndexError) as error:
            hint = "; if it takes (channels, steps), write `channels_first: true`"
            hint = hint if len(shape) == 2 and not self.channels_first else ""
            raise ob.InputError(f"it fails on samples of shape {shape}: {error}{hint}") from error
        if len(output) != len(samples):
            raise ob.InputError("its output should have the samples first")
        if not torch.allclose(self._run(samples[2:], [])[0], output[2:], rtol=1e-2, atol=1e-3):
            raise ob.InputError(
                "a sample's output changes with the rest of its batch, or at random; does a "
                "recurrent or attention layer lack batch_first=True?"
            )
        return output, seen

    def _pool_as_the_last_layer(self, maps: Tensor, last: str, taken: Tensor) -> None:
        """If some pooling of the feature layer is what the last layer takes, that is the head."""
        for pooling in POOLINGS:
            if agree(_vectors(maps, *pooling), taken):
                self.last_layer, self.pooling = self._linear(last), pooling
                return

    def _linear(self, name: str) -> nn.Linear:
        layer = self.net.get_submodule(name)
        assert isinstance(layer, nn.Linear)
        return layer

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
        features = _vectors(seen[self.feature_layer][1], *self.pooling)
        return features, self.head(features) if self.probed else logits

    def _run(self, inputs: Tensor, layers: list[str]) -> tuple[Tensor, Seen]:
        inputs = ((inputs[..., self.order] if self.reorder else inputs) - self.mean) / self.std
        seen: Seen = {}

        def keep(name: str, _: object, given: tuple[Any, ...], made: object) -> None:
            seen.pop(name, None)
            # A copy, because the next layer may work in place.
            seen[name] = next(iter(given), None), main_tensor(made).clone()

        with ExitStack() as hooks:
            for name in {*layers, self.feature_layer}:
                if name is not None:
                    layer = self.net.get_submodule(name)
                    hooks.enter_context(layer.register_forward_hook(partial(keep, name)))
            output = self.net(inputs.movedim(-1, 1).contiguous() if self.channels_first else inputs)
        output = main_tensor(output) if self.probed else getattr(output, "logits", output)
        if not isinstance(output, Tensor):
            raise ob.InputError(
                f"it should return a tensor of logits, not a {type(output).__name__}; "
                + PROBE_ADVICE
            )
        return output, seen


def _maker_of(output: Tensor, classes: int, seen: Seen, linear: list[str]) -> str | None:
    """The linear layer that made these logits, before any closing softmax or sigmoid."""
    if output.shape[1:] != (classes,):
        raise ob.InputError(
            f"it gives outputs of shape {tuple(output.shape[1:])}, but should give one logit "
            f"for each of the {classes} classes in `known`; {PROBE_ADVICE}"
        )
    for name, (_, made) in reversed(seen.items()):
        if name in linear and made.shape == output.shape:
            forms = made, made.softmax(1), made.log_softmax(1), made.sigmoid()
            if any(_same(form, output) for form in forms):
                return name
    return None


def _vectors(maps: Tensor, pooling: Pooling, axis: int) -> Tensor:
    if pooling == "flatten":
        return maps.flatten(1)
    maps = as_map(maps, axis)
    return maps.mean(dim=(2, 3)) if pooling == "mean" else maps[:, :, 0, 0]


def _same(one: Tensor, other: Tensor) -> bool:
    return torch.allclose(one, other, rtol=1e-4, atol=1e-6)
