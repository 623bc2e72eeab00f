"""Hands a pytorch-ood detector the pieces of the model that its constructor names."""

import inspect
from collections.abc import Mapping, Sequence, Set
from contextlib import ExitStack, suppress
from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
from pytorch_ood import api
from torch import Tensor, nn

import oodbench as ob
from oodbench_adapters.stored import agree


class Wiring:
    def __init__(self, cls: Any, layers: Sequence[str], train: ob.TrainingSet) -> None:
        self.cls, self.accepted = cls, inspect.signature(cls).parameters
        self.example = next(train.batches(2))
        self.model = deepcopy(train.model)  # some detectors add hooks, or turn dropout on
        self.layers = list(layers)
        # On pooled features, RankFeat would remove everything.
        self.needs_maps = cls.__name__ == "RankFeat"
        if self.needs_maps or issubclass(cls, api.StructuredDetector) or "layers" in self.accepted:
            self.layers = self.layers or list(self.model.main_layers)
            if not self.layers:
                raise ob.InputError(f"{cls.__name__} reads inner layers; name them under `layers`")
        drops = (isinstance(m, nn.modules.dropout._DropoutNd) for m in self.model.modules())
        if cls.__name__ == "MCD" and not any(drops):
            raise ob.InputError(
                "the encoder has no dropout, so every pass of MCD would be the same"
            )
        self.reads = "inputs"
        if issubclass(cls, api.LogitsDetector):
            self.reads = "logits"
        elif issubclass(cls, api.FeaturesDetector):
            self.reads = "features"
        elif issubclass(cls, api.FeatureMapsDetector) and not self.layers:
            self.reads = "feature_maps"
        if self.layers and self.reads != "inputs":
            raise ob.InputError(f"layers: {cls.__name__} reads the {self.reads} alone")
        if self.layers:
            self.model.trace_layers(self.example.inputs, self.layers)  # which checks the names
        self.model.requires_grad_(issubclass(cls, api.GradientDetector))

    def detector(self, options: Mapping[str, Any], supplied: Set[str]) -> Any:
        arguments = {name: self._piece(name) for name in self.accepted if name in supplied}
        for name, value in options.items():
            is_tensor = name in self.accepted and self.accepted[name].annotation is Tensor
            arguments[name] = torch.tensor(value).float() if is_tensor else value
        return self.cls(**arguments).to(self.example.logits.device)

    def _piece(self, name: str) -> Any:
        in_segments = self.layers and "layers" not in self.accepted
        match name:
            case "model" | "feature_layers" if in_segments:
                return self._segments(self.layers)[:-1]
            case "backbone" | "head" if in_segments:
                return self._segments(self.layers[-1:])[name == "head"]
            case "model":
                return self.model
            case "encoder":
                return Features(self.model)
            case "backbone":
                return None
            case "head" if self.reads == "feature_maps":
                return nn.Sequential(nn.Flatten(), self.model.head)
            case "head":
                return self.model.head
            case "w":
                return self.model.head.weight
            case "b":
                bias = self.model.head.bias
                return torch.zeros_like(self.example.logits[0]) if bias is None else bias
            case "layers":
                return [self.model.get_submodule(layer) for layer in self.layers]
        return self.example.logits.shape[1]

    @torch.no_grad()
    def _segments(self, layers: Sequence[str]) -> list["Segment"]:
        """The model, cut after each of these layers."""
        inputs = self.example.inputs
        segments = [
            Segment(self.model, inputs[:1], *ends) for ends in pairwise([None, *layers, None])
        ]
        if not agree(nn.Sequential(*segments)(inputs), self.example.logits):
            raise ob.InputError("layers: each must carry all of the model's signal, in this order")
        if self.needs_maps and segments[0](inputs)[0, 0].numel() == 1:
            raise ob.InputError(f"layers: {layers[0]} is one pixel wide; name an earlier layer")
        return segments


class Features(nn.Module):
    def __init__(self, model: ob.Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> Tensor:
        return self.model.features(inputs)


class _Reached(Exception):
    """Ends a pass at the layer that was wanted."""


class Segment(nn.Module):
    """From one layer's output, or the inputs, to a later layer's, or the logits.

    A network cannot be cut in general, so it runs on one blank sample up to the first layer,
    whose output is then replaced. Maps are given four axes, as pytorch-ood expects.
    """

    def __init__(self, model: ob.Model, blank: Tensor, start: str | None, end: str | None) -> None:
        super().__init__()
        self.model, self.blank, self.start, self.end = model, torch.zeros_like(blank), start, end

    def forward(self, given: Tensor) -> Tensor:
        found: list[Tensor] = []

        def replace(_: object, __: object, output: Tensor) -> Tensor:
            return given.reshape(len(given), *output.shape[1:]).clone()

        def stop(_: object, __: object, output: Tensor) -> None:
            found.append(output.reshape(*output.shape, *[1] * (4 - output.ndim)))
            raise _Reached

        with ExitStack() as hooks, suppress(_Reached):
            for layer, hook in ((self.start, replace), (self.end, stop)):
                if layer:
                    hooks.enter_context(self.model.get_submodule(layer).register_forward_hook(hook))
            found.append(self.model(self.blank if self.start else given))
        return found[0]
