"""Hands a pytorch-ood detector the pieces of the model that its constructor names."""

import inspect
from collections.abc import Mapping, Sequence, Set
from copy import deepcopy
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import torch
from pytorch_ood import api
from torch import Tensor, nn

import oodbench as ob
from oodbench.toolkit import signs
from oodbench_adapters.segments import Segment, taps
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
            self.model.trace_maps(self.example.inputs, self.layers)  # which checks the names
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
                return self.segments[:-1]
            case "backbone" | "head" if in_segments:
                return self.segments[0 if name == "backbone" else -1]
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
                return taps(self.model, self.example.inputs, self.layers)
        return self.example.logits.shape[1]

    @cached_property
    def segments(self) -> list[Segment]:
        """The model, cut after each layer, or after the last for a detector that reads one."""
        layers = self.layers[-1:] if "backbone" in self.accepted else self.layers
        inputs = self.example.inputs
        segments = [Segment(self.model, inputs, *ends) for ends in pairwise([None, *layers, None])]
        segments[0].followers = segments[1:]
        with torch.no_grad():
            if not agree(nn.Sequential(*segments)(inputs), self.example.logits):
                raise ob.InputError("layers: name layers that the model runs only once in a pass")
            if self.needs_maps and segments[0](inputs)[0, 0].numel() == 1:
                raise ob.InputError(f"layers: {layers[0]} is one pixel wide; name an earlier layer")
        return segments

    def check_signs(self, detector: Any, train: ob.TrainingSet) -> None:
        """Refuse logits or features of a sign for which the fitted detector ranks backwards."""
        match self.cls.__name__:
            case "ASH" | "SCALE" if self.layers:
                signs.require_non_negative(self.segments[0](next(train.batches(32)).inputs))
            case "ASH" | "SCALE":
                signs.require_non_negative(train.features)
            case "ViM" if detector.alpha <= 0:
                raise ob.InputError(
                    "the largest logit is negative on average, which would invert ViM"
                )
            case "LTS":
                signs.require_positive(train.logits.amax(dim=1))
            case "NNGuide":
                signs.require_positive(train.logits.logsumexp(dim=1), "their log-sum-exp")
            case "OpenMax":
                signs.require_positive(train.logits.amax(dim=1))
                signs.require_doubt_to_count(partial(openmax_scores, detector), train.logits)


def openmax_scores(detector: Any, logits: Tensor) -> Tensor:
    """It measures distances only to classes that its batch predicts, so each is given a sample."""
    one_of_each = torch.eye(logits.shape[1]).to(logits)
    scores: Tensor = detector.predict_logits(torch.cat([logits, one_of_each]))
    return scores[: len(logits)]


class Features(nn.Module):
    def __init__(self, model: ob.Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> Tensor:
        return self.model.features(inputs)
