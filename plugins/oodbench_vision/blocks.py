"""Finds the layers that end a timm network's main blocks.

timm's `feature_info` lists them, but it is written for timm's own feature extractors. For some
families it names modules that do not exist, never run or lead nowhere, and some families have none.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import oodbench as ob
from oodbench.toolkit.layers import main_tensor, with_map

COUNT = 4


def main_blocks(net: nn.Module, run: Callable[[], Tensor]) -> list[str]:
    """The last four, shallowest first. `run` makes one pass, and returns the features."""
    usable = _usable_layers(net, run)
    listed = {block["module"] for block in getattr(net, "feature_info", [])}
    if len(blocks := [name for name in usable if name in listed]) > 1:
        return blocks[-COUNT:]
    # Otherwise the network's own parts that have layers inside them, or failing those, any layers.
    parts = {name for name, part in _parts(net) if any(map(_has_weights, part.children()))}
    return ([name for name in usable if name in parts] or usable)[-COUNT:]


@torch.enable_grad()
def _usable_layers(net: nn.Module, run: Callable[[], Tensor]) -> list[str]:
    """Those that run once, and give each sample a map or tokens on which its features depend."""
    calls: list[tuple[str, int, Tensor]] = []  # the layer, its output's length, and its marker

    def mark(name: str, _: object, __: object, output: Any) -> Any:
        """Add a zero to the output. It gets a gradient only if the output is used."""
        with suppress(ob.InputError):  # it gives no tensor
            tensor = main_tensor(output)
            if tensor.ndim >= 3 and tensor.is_floating_point():
                marker = tensor.new_zeros(()).requires_grad_()
                calls.append((name, len(tensor), marker))
                return with_map(output, 1, tensor + marker)
        return output

    with ExitStack() as hooks:
        for name, layer in net.named_modules():
            hooks.enter_context(layer.register_forward_hook(partial(mark, name)))
        features = run()
    names, lengths, markers = zip(*calls, strict=True)
    gradients = torch.autograd.grad(features.sum(), markers, allow_unused=True)
    return [
        name
        for name, length, gradient in zip(names, lengths, gradients, strict=True)
        if names.count(name) == 1 and length == len(features) and gradient is not None
    ]


def _parts(net: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Its children. A list never runs by itself, so its members stand for it."""
    for name, child in net.named_children():
        if isinstance(child, nn.ModuleList):
            yield from ((f"{name}.{inner}", part) for inner, part in _parts(child))
        else:
            yield name, child


def _has_weights(layer: nn.Module) -> bool:
    return any(True for _ in layer.parameters())
