"""Gives any layer's output one layout: (samples, channels, height, width).

A convolutional network puts its channels first. Swin's maps have them last, a transformer gives
(samples, tokens, channels), and many layers return a tuple. A shape alone does not say which, so
the channels are found from the convolutions, linear layers and normalisations that ran before.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from oodbench.errors import InputError

FIRST, LAST = 1, -1  # the axes at which channels may lie
Made = tuple[torch.Size, int]  # an output's shape, and the axis of its channels


def main_tensor(output: Any) -> Tensor:
    """What a layer returns, or the first of several things, as from an LSTM or `transformers`."""
    if isinstance(output, Tensor):
        return output
    if not (isinstance(output, tuple | list | Mapping) and output):
        raise InputError(f"a layer should give a tensor, not a {type(output).__name__}")
    return main_tensor(next(iter(output.values() if isinstance(output, Mapping) else output)))


def as_map(output: Any, axis: int) -> Tensor:
    """Tokens and steps become a map one pixel wide, and a vector becomes a single pixel."""
    tensor = main_tensor(output).movedim(axis, 1)
    return tensor.flatten(3) if tensor.ndim >= 4 else tensor[..., *[None] * (4 - tensor.ndim)]


def with_map(output: Any, axis: int, maps: Tensor) -> Any:
    """The reverse of `as_map`: a layer's output, with these values in place of its own."""
    if isinstance(output, Tensor):
        return maps.reshape(len(maps), *output.movedim(axis, 1).shape[1:]).movedim(1, axis)
    if isinstance(output, tuple):
        return (with_map(output[0], axis, maps), *output[1:])
    changed, first = copy(output), next(iter(output)) if isinstance(output, Mapping) else 0
    changed[first] = with_map(output[first], axis, maps)
    return changed


@contextmanager
def channel_axes(network: nn.Module, layers: Iterable[str]) -> Iterator[dict[str, int]]:
    """A dict that a pass of the network fills with the axis of each named layer's channels."""
    axes: dict[str, int] = {}
    made: list[Made] = []
    wanted = set(layers)

    def note(axis: int, _: object, __: object, output: Any) -> None:
        made.append((main_tensor(output).shape, axis))

    def decide(name: str, _: object, __: object, output: Any) -> None:
        axes[name] = _channel_axis(main_tensor(output), made)

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if axis := _own_axis(layer):
                hooks.enter_context(layer.register_forward_hook(partial(note, axis)))
            if name in wanted:
                hooks.enter_context(layer.register_forward_hook(partial(decide, name)))
        yield axes


def _own_axis(layer: nn.Module) -> int | None:
    """Where a kind of layer always puts its channels."""
    if isinstance(layer, nn.modules.conv._ConvNd):
        return FIRST
    if isinstance(layer, nn.Linear | nn.RNNBase):
        return LAST
    # Not its subclasses, since libraries have some that take their channels first.
    return LAST if type(layer) is nn.LayerNorm and len(layer.normalized_shape) == 1 else None


def _channel_axis(output: Tensor, made: list[Made]) -> int:
    """The latest layer whose width the output still has tells where the channels are now."""
    if output.ndim <= 2:
        return FIRST
    for shape, axis in reversed(made):
        first, last = output.shape[FIRST] == shape[axis], output.shape[LAST] == shape[axis]
        if first and last:  # sizes cannot tell
            if output.ndim == 3:
                return LAST if len(shape) == 4 else axis  # a map may have become tokens
            # Channels that were moved to the front, as in ConvNeXt, are still adjacent in memory.
            return FIRST if output.stride(FIRST) == 1 else axis
        if axis == FIRST and output.shape[2:] == shape[2:]:
            return FIRST  # the same pixels, though the channels of several branches may be joined
        if first or last:
            return FIRST if first else LAST
    return LAST if output.ndim == 3 else FIRST  # as in the inputs: windows, or images
