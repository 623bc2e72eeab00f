"""Shows pytorch-ood a model's inner layers as it expects them: maps with their channels first."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import Tensor, nn

import oodbench as ob
from oodbench.toolkit.layers import as_map, channel_axes, with_map


class _Reached(Exception):
    """Ends a pass at the layer that was wanted."""


class Segment(nn.Module):
    """From one layer's output, or the inputs, to a later layer's, or the logits.

    A network cannot be cut in general: a class token or a parallel branch may pass a layer by. So
    it runs from the `inputs` again, and the first layer's output is replaced on the way.
    """

    def __init__(self, model: ob.Model, inputs: Tensor, start: str | None, end: str | None) -> None:
        super().__init__()
        self.model, self.inputs, self.start, self.end = model, inputs, start, end
        self.axes = _axes(model, inputs, [layer for layer in (start, end) if layer])
        self.followers: Sequence[Segment] = ()  # which are told of the inputs that this one gets

    def forward(self, given: Tensor) -> Tensor:
        for follower in self.followers:
            follower.inputs = given
        found: list[Tensor] = []

        def replace(_: object, __: object, output: Any) -> Any:
            # A copy, because the next layer may work in place.
            return with_map(output, self.axes[self.start or ""], given.clone())

        def stop(_: object, __: object, output: Any) -> None:
            found.append(as_map(output, self.axes[self.end or ""]).contiguous())
            raise _Reached

        with ExitStack() as hooks, suppress(_Reached):
            for layer, hook in ((self.start, replace), (self.end, stop)):
                if layer:
                    hooks.enter_context(self.model.get_submodule(layer).register_forward_hook(hook))
            found.append(self.model(self.inputs if self.start else given))
        return found[0]


def taps(model: ob.Model, inputs: Tensor, layers: Sequence[str]) -> list[nn.Module]:
    """For a detector that hooks layers: modules through which their outputs now pass, as maps."""
    axes = _axes(model, inputs, layers)

    def tap_on(layer: str) -> nn.Module:
        tap, axis = nn.Identity(), axes[layer]
        model.get_submodule(layer).register_forward_hook(
            lambda _, __, output: with_map(output, axis, tap(as_map(output, axis)))
        )
        return tap

    return [tap_on(layer) for layer in layers]


@torch.no_grad()
def _axes(model: ob.Model, inputs: Tensor, layers: Sequence[str]) -> dict[str, int]:
    with channel_axes(model, layers) as axes:
        model(inputs)
    return axes
