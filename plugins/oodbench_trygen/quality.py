"""How good the generator is, on in-scope validation images, which it never trained on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_trygen.reconstruction import GeneratorSettings, Reconstruction

if TYPE_CHECKING:
    from torch import Tensor, nn

PICTURED = 16


class QualitySettings:
    quality_images: int = Field(default=2000, ge=2)
    # "inception" gives FID and IS. A pretrained timm model gives their like, under other names.
    quality_network: str | None = None
    quality_size: int = Field(default=96, ge=32)  # what images are resized to for a timm model


class Quality(GeneratorSettings, QualitySettings, ob.Part):
    name = "quality"
    needs = {"inputs", "predictions", "model"}

    def build(self, train: ob.TrainingSet) -> nn.Module:
        from torch import nn

        return nn.Module()  # it learns nothing, and only records

    def fit(self, network: nn.Module, train: ob.TrainingSet) -> None:
        import torch

        from oodbench.toolkit.images import to_bytes
        from oodbench_trygen.fidelity import Fidelity

        # First, so that weights which cannot be fetched fail before the generator trains.
        fidelity = (
            Fidelity(self.quality_network, self.quality_size) if self.quality_network else None
        )
        reconstructor = train.fitted(Reconstruction(**self.generator_settings()))
        held_out = train.validation.take(train.validation.predictions == train.validation.labels)
        held_out = held_out.take(torch.randperm(len(held_out))[: self.quality_images])
        agreed, error = 0, 0.0
        for number, batch in enumerate(held_out.batches(128)):
            real, fake = to_bytes(batch.inputs), to_bytes(reconstructor(batch.model, batch.inputs))
            predictions = batch.model.predict(batch.model.features(fake / 255))
            agreed += int((predictions == batch.predictions).sum())
            error += float((fake / 255 - batch.inputs).abs().mean()) * len(batch)
            if fidelity:
                fidelity.add(real, fake)
            if not number:
                train.attach("Originals above their reconstructions", picture(real, fake))
        train.record("accuracy on generated images", agreed / len(held_out))
        train.record("mean absolute pixel error", error / len(held_out))
        for name, value in fidelity.figures().items() if fidelity else ():
            train.record(name, value)


def picture(real: Tensor, fake: Tensor) -> bytes:
    from io import BytesIO

    import torch
    from torchvision.utils import save_image

    real, fake, png = real[:PICTURED], fake[:PICTURED], BytesIO()
    save_image(torch.cat([real, fake]) / 255, png, "png", nrow=len(real), pad_value=1)
    return png.getvalue()
