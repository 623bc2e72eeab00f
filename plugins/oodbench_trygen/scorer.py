"""TRYGEN. For an image x:

    class, z = encoder and wrapper(x)
    generated = generator(class, z)
    score = monitor(x, z, generated), the log odds that x is out of the model's scope

The generator learns from in-scope training images, and the monitor from the pool.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveInt

import oodbench as ob
from oodbench_trygen.quality import Quality, QualitySettings
from oodbench_trygen.reconstruction import GeneratorSettings, Reconstruction

if TYPE_CHECKING:
    from torch import Tensor


class Trygen(GeneratorSettings, QualitySettings, ob.OutlierScorer):
    """A learned monitor over the image, its latent, and the image redrawn from that latent."""

    name = "trygen"
    paper = "Diviš, Spatz and Hrúz 2024, TRust Your GENerator"
    needs = {"inputs", "logits", "model"}
    needs_packages = dict.fromkeys(["timm", "torchmetrics", "torchvision"], "oodbench[vision]")
    needs_float64 = False
    samples_per_batch = 256
    check_with = {"generator_width": 4, "generator_steps": 4, "latent_dim": 8}
    check_with |= {"monitor_width": 4, "monitor_steps": 60, "monitor_batch_size": 16}
    inputs: set[Literal["image", "latent", "generated"]] = Field(
        default={"image", "latent", "generated"}, min_length=1
    )
    input_dropout: float = Field(default=0.1, ge=0, lt=1)  # of a whole input
    dropout: float = Field(default=0.2, ge=0, lt=1)  # before each linear layer
    focus: float = Field(default=2.0, ge=0)  # the focal loss's gamma
    monitor_width: PositiveInt = 16
    monitor_steps: PositiveInt = 2000
    monitor_batch_size: int = Field(default=64, ge=2)
    monitor_learning_rate: float = Field(default=3e-3, gt=0)

    def fit(self, train: ob.TrainingSet) -> None:
        from oodbench.toolkit.exposure import train_on_outliers
        from oodbench_trygen.monitor import Monitor

        settings = self.generator_settings()
        if "generated" in self.inputs:
            measures = {name: getattr(self, name) for name in QualitySettings.__annotations__}
            train.fitted(Quality(**settings, **measures))
        if self.inputs != {"image"}:
            self._reconstructor = train.fitted(Reconstruction(**settings))
        example = next(train.batches(1))
        *_, latent, logits = self._describe(example)
        self._monitor = Monitor(
            self.inputs,
            example.inputs.shape[1],
            latent.shape[1],
            logits.shape[1],
            self.monitor_width,
            self.input_dropout,
            self.dropout,
        ).to(latent.device)
        train_on_outliers(
            self._monitor,
            self._describe,
            train,
            steps=self.monitor_steps,
            batch_size=self.monitor_batch_size,
            learning_rate=self.monitor_learning_rate,
            focus=self.focus,
        )

    def score(self, batch: ob.Batch) -> Tensor:
        scores: Tensor = self._monitor(*self._describe(batch))
        return scores

    def _describe(self, batch: ob.Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The monitor's arguments. One that it does not read has no columns."""
        from oodbench.toolkit.images import check_images, to_bytes

        check_images(batch.inputs)
        image = generated = latent = logits = batch.logits[:, :0]
        if "image" in self.inputs:
            image = to_bytes(batch.inputs)
        if self.inputs != {"image"}:
            latent, reading = self._reconstructor.encode(batch.model, batch.inputs)
            logits = batch.logits if self.softmax else logits
        if "generated" in self.inputs:
            generated = to_bytes(self._reconstructor.generator(latent, reading.predictions))
        return image, generated, latent, logits
