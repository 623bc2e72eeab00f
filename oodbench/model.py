"""The network that an encoder builds."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from numpy.typing import NDArray
from torch import Tensor, nn

from oodbench.errors import InputError
from oodbench.toolkit.layers import as_map, channel_axes, main_tensor

# From a memory (None at first) and a row, to a new memory and the features of the window that ends
# there (None until there is one). It leaves the old memory as it was.
Stream = Callable[[Any, NDArray[Any]], tuple[Any, NDArray[Any] | None]]


class Model(nn.Module):
    """Maps samples to features, and `head` maps features to logits.

    Everything learnt must be a parameter or a buffer: only the state dict is stored.
    """

    head: nn.Module
    main_layers: Sequence[str] = ()  # the submodules that end its main blocks, shallowest first
    # True if `run_features` may be given runs end to end. Windows that span two are dropped.
    joins_runs = False

    def features(self, inputs: Tensor) -> Tensor:
        """(samples, ...) to (samples, dimensions)."""
        raise NotImplementedError(f"{type(self).__name__} must define features()")

    def run_features(self, rows: Tensor, window: int) -> Tensor:
        """The features of every window of one run. Override it where windows can share work."""
        return self.features(rows.unfold(0, window, 1).movedim(-1, 1).contiguous())

    def stream(self) -> Stream | None:
        """Override it to encode a run a row at a time, where that is quicker than each window."""
        return None

    def predict(self, features: Tensor) -> Tensor:
        """Each sample's class number."""
        logits: Tensor = self.head(features)
        return logits.argmax(dim=1)

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(inputs))
        return logits

    def trace_layers(self, inputs: Tensor, names: Sequence[str]) -> tuple[Tensor, list[Tensor]]:
        """The features, and the output of each named submodule, from one pass."""
        layers = {path: module for path, module in self.named_modules() if path}
        seen: dict[nn.Module, Tensor] = {}

        def keep(layer: nn.Module, _: object, output: object) -> None:
            # A copy, because the next layer may work in place.
            seen[layer] = main_tensor(output).clone()

        with ExitStack() as hooks:
            for name in names:
                if name not in layers:
                    raise InputError.unknown("layer", name, layers)
                hooks.enter_context(layers[name].register_forward_hook(keep))
            features = self.features(inputs)
            if any(layers[name] not in seen for name in names):
                self.head(features.clone())
        if unused := [name for name in names if layers[name] not in seen]:
            raise InputError(f"the model never runs its layer {unused[0]!r}")
        return features, [seen[layers[name]] for name in names]

    def trace_maps(self, inputs: Tensor, names: Sequence[str]) -> tuple[Tensor, list[Tensor]]:
        """As `trace_layers`, with every output laid out as (samples, channels, height, width)."""
        with channel_axes(self, names) as axes:
            features, outputs = self.trace_layers(inputs, names)
        maps = []
        for name, output in zip(names, outputs, strict=True):
            if output.ndim < 2 or len(output) != len(inputs):
                raise InputError(
                    f"the layer {name!r} gives shape {tuple(output.shape)} for {len(inputs)} "
                    "samples; name one whose output has the samples first"
                )
            maps.append(as_map(output, axes[name]))
        return features, maps


class ExternalModel(Model):
    """A network that was trained elsewhere, whose logits need not come from its features alone.

    Scorers that reshape features, or read the last layer, need `last_layer` to be set.
    """

    last_layer: nn.Linear | None
    no_head = "the model has no last layer that makes its logits from its features"

    def outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The features and the logits, from one pass."""
        raise NotImplementedError(f"{type(self).__name__} must define outputs()")

    def features(self, inputs: Tensor) -> Tensor:
        return self.outputs(inputs)[0]

    def forward(self, inputs: Tensor) -> Tensor:
        return self.outputs(inputs)[1]

    @property
    def head(self) -> nn.Module:  # type: ignore[override]
        if self.last_layer is None:
            raise InputError(self.no_head)
        return self.last_layer
