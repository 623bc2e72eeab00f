"""The wrapper and the generator, as one cached stage. Torch is imported late."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, PositiveInt

import oodbench as ob

if TYPE_CHECKING:
    from oodbench_trygen.reconstructor import Reconstructor


class GeneratorSettings:
    wrapper: Literal["max", "average", "learnable"] = "max"
    # By default the model's main layers, or its features if it names none.
    layers: list[str] | None = Field(default=None, min_length=1)
    softmax: bool = True  # whether the latent ends with the class probabilities
    latent_dim: PositiveInt = 64  # for each layer
    generator: Literal["biggan", "wgan-gp", "diffusion"] = "biggan"
    generator_width: PositiveInt = 16  # its channels at full size
    generator_steps: PositiveInt = 1000
    generator_batch_size: int = Field(default=32, ge=2)
    generator_learning_rate: float | None = Field(default=None, gt=0)  # each has its own default
    classification_weight: float = Field(default=0.1, ge=0)
    pixel_weight: float = Field(default=0.0, ge=0)  # of the mean absolute error
    diffusion_steps: PositiveInt = 4  # to draw one image

    def generator_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in GeneratorSettings.__annotations__}


class Reconstruction(GeneratorSettings, ob.Part):
    name = "generator"
    needs = {"inputs", "predictions", "model"}

    def build(self, train: ob.TrainingSet) -> Reconstructor:
        from oodbench_trygen.reconstructor import Reconstructor

        return Reconstructor(self, train.model, next(train.batches(2)).inputs)

    def fit(self, network: Reconstructor, train: ob.TrainingSet) -> None:
        network.fit(self, train.model, train.take(train.predictions == train.labels))
