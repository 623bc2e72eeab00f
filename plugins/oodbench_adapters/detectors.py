"""Any detector of pytorch-ood, whose scores are also higher for outliers.

One that works on logits or features gets the stored ones, so the network does not run again.
"""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, Literal

from pydantic import JsonValue

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor

# The constructor arguments that come from the encoder.
SUPPLIED = {"model", "encoder", "backbone", "head", "w", "b", "num_classes", "layers"}
SUPPLIED |= {"feature_layers"}
IMAGES_PER_PASS = 256


class PytorchOod(ob.Scorer):
    """Any detector of pytorch-ood, by its class's name."""

    name = "pytorch-ood"
    paper = "Kirchheim, Filax and Ortmeier 2022, PyTorch-OOD (CVPR Workshops)"
    needs = {"features", "inputs", "logits", "model"}
    needs_packages = {"pytorch_ood": "oodbench[adapters]"}
    check_with = {"detector": "GMM"}
    detector: str
    options: dict[str, JsonValue] = {}
    layers: list[str] = []  # for a detector that reads feature maps or inner layers
    fit_on: Literal["train", "validation"] = "train"

    def preflight(self) -> None:
        accepted = inspect.signature(self._class()).parameters
        free = {name: each for name, each in accepted.items() if name not in SUPPLIED}
        if not any(each.kind is each.VAR_KEYWORD for each in free.values()):
            for name in self.options.keys() - free.keys():
                raise ob.InputError(f"options: {ob.InputError.unknown('option', name, free)}")
        for name, each in free.items():
            required = each.default is each.empty and each.kind is not each.VAR_KEYWORD
            if required and name not in self.options:
                raise ob.InputError(f"options: {self.detector} needs `{name}`")

    def fit(self, train: ob.TrainingSet) -> None:
        from oodbench_adapters.wiring import Wiring

        wiring = Wiring(self._class(), self.layers, train)
        self._detector, self._reads = wiring.detector(self.options, SUPPLIED), wiring.reads
        if self._detector.requires_fit:
            self._fit_detector(train if self.fit_on == "train" else train.validation)
        wiring.check_signs(self._detector, train)

    def _fit_detector(self, data: ob.TrainingSet) -> None:
        from torch.utils.data import DataLoader

        if self._reads != "inputs":
            getattr(self._detector, f"fit_{self._reads}")(self._stored(data), data.labels)
            return

        def collate(positions: list[int]) -> tuple[Tensor, Tensor]:
            taken = data.take(positions)
            return taken.inputs, taken.labels.cpu()  # as from any data loader

        positions: Any = range(len(data))
        self._detector.fit(DataLoader(positions, IMAGES_PER_PASS, collate_fn=collate))

    def score(self, batch: ob.Batch) -> Tensor:
        import torch

        from oodbench_adapters.wiring import openmax_scores

        if type(self._detector).__name__ == "OpenMax":
            return openmax_scores(self._detector, batch.logits)
        if self._reads == "inputs":
            pieces = batch.batches(IMAGES_PER_PASS)
            return torch.cat([self._detector.predict(piece.inputs).detach() for piece in pieces])
        scores: Tensor = getattr(self._detector, f"predict_{self._reads}")(self._stored(batch))
        return scores

    def _stored(self, batch: ob.Batch) -> Tensor:
        if self._reads == "logits":
            return batch.logits
        return batch.features if self._reads == "features" else batch.features[..., None, None]

    def _class(self) -> Any:
        from pytorch_ood import api, detector

        found = {name: cls for name, cls in vars(detector).items() if isinstance(cls, type)}
        found = {name: cls for name, cls in found.items() if issubclass(cls, api.Detector)}
        if (name := self.detector.removeprefix("pytorch_ood.detector.")) not in found:
            raise ob.InputError(f"detector: {ob.InputError.unknown('detector', name, found)}")
        return found[name]
