"""Image classifiers from timm. Torch is imported late, so that a cached run never loads it."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, PositiveInt

import oodbench as ob


class ImageEncoder(ob.Encoder):
    provides = {"features", "logits", "layers", "model"}
    needs_packages = {"timm": "oodbench[vision]"}
    epochs: int = Field(default=10, ge=0)  # with 0, only the head is fitted, as a linear probe
    batch_size: int = Field(default=256, ge=2)
    learning_rate: float = Field(default=1e-3, gt=0)  # the peak of each cycle
    cycles: PositiveInt = 1
    weight_decay: float = Field(default=0.0, ge=0)
    cosine_weight: float = Field(default=0.0, ge=0)  # of TRYGEN's feature regulariser
    flip: bool = True
    translate: int = Field(default=2, ge=0)  # pixels
    rotate: float = Field(default=0.0, ge=0, le=180)  # degrees

    def fit(self, model: ob.Model, train: ob.Samples, validation: ob.Samples) -> dict[str, float]:
        from oodbench.toolkit.training import accuracy, fit_head
        from oodbench_vision.training import train_classifier

        if self.epochs:
            train_classifier(model, train, self)
        else:
            fit_head(model, train)
        return {"validation_accuracy": accuracy(model.eval(), validation)}


class ResNet(ImageEncoder):
    """A ResNet trained from scratch, with TRYGEN's options."""

    name = "resnet"
    paper = "He et al. 2016, arXiv:1512.03385"
    check_with = {"epochs": 1, "batch_size": 120}
    depth: Literal[18, 34, 50, 101] = 18
    dropout: float = Field(default=0.0, ge=0, lt=1)  # of whole channels, after each ReLU

    def build(self, shape: tuple[int, ...], classes: int) -> ob.Model:
        from oodbench_vision.classifier import Classifier

        return Classifier(f"resnet{self.depth}", shape, classes, dropout=self.dropout)


class Timm(ImageEncoder):
    """Any timm model by name, with a new linear head."""

    name = "timm"
    paper = "Wightman 2019, PyTorch Image Models"
    check_with = {"model": "test_resnet", "epochs": 1, "batch_size": 120}
    model: str
    pretrained: bool = False
    size: PositiveInt | None = None  # what images are resized to; by default, only if it must be

    def build(self, shape: tuple[int, ...], classes: int) -> ob.Model:
        from oodbench_vision.classifier import Classifier

        return Classifier(self.model, shape, classes, size=self.size)

    def fit(self, model: ob.Model, train: ob.Samples, validation: ob.Samples) -> dict[str, float]:
        from oodbench_vision.classifier import Classifier

        if self.pretrained:  # here, so that restoring a trained model needs no network
            start = Classifier(self.model, train.shape, train.classes, self.size, pretrained=True)
            model.load_state_dict(start.state_dict())
        return super().fit(model, train, validation)
