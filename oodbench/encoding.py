"""Trains an encoder's model, restores it, and stores its outputs for every sample."""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from oodbench.components import Encoder
from oodbench.isolation import isolated
from oodbench.model import ExternalModel, Model
from oodbench.samples import Samples
from oodbench.toolkit.arrays import Appender
from oodbench.toolkit.weights import load_weights, save_tensors
from oodbench.units import Split, Units

WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Data:
    units: Units
    split: Split
    device: str

    def samples(self, role: str) -> Samples:
        return Samples(self.units, self.split, role, self.device)

    @classmethod
    def open(cls, units: Path, split: Path, device: str) -> "Data":
        return cls(Units.open(units), Split.open(split), device)


def train(encoder: Encoder, data: Data, folder: Path) -> dict[str, float]:
    model = _build(encoder, data)
    report = encoder.fit(model, data.samples("train"), data.samples("validation"))
    save_tensors(model.state_dict(), folder / WEIGHTS)
    _check(model.eval(), restore(encoder, data, folder), encoder.provides, data.samples("train"))
    return {name: float(value) for name, value in (report or {}).items()}


def _check(trained: Model, restored: Model, provides: Set[str], samples: Samples) -> None:
    """Make sure that the model which is scored is the one that was trained."""
    inputs = samples.inputs(slice(0, min(samples.counts[0], 8) if samples.window else 8))

    def output(of: Callable[[Tensor], Tensor]) -> Tensor:
        # The same draws each time, for a model that is random even when evaluated.
        with isolated("check"), torch.no_grad():
            return of(inputs.clone())

    def require(expected: Tensor, found: Tensor, problem: str) -> None:
        # Far above a GPU's rounding.
        tolerance = 0.01 * float(expected.nan_to_num().abs().numpy(force=True).max(initial=0))
        same_shape = expected.shape == found.shape
        if not (same_shape and torch.allclose(expected, found, 0, tolerance, equal_nan=True)):
            raise ValueError(problem)

    lost = "the model changed when it was stored; make each of its tensors a parameter or a buffer"
    require(output(trained.features), output(restored.features), lost)
    if "logits" in provides and not isinstance(restored, ExternalModel):
        require(output(trained), output(restored), lost)
        logits = output(lambda inputs: restored.head(restored.features(inputs)))
        require(output(restored), logits, "forward(inputs) must equal head(features(inputs))")
    if window := samples.window:
        by_run = output(lambda x: restored.run_features(torch.cat([x[0], x[1:, -1]]), window))
        require(output(restored.features), by_run, "run_features() must agree with features()")


def restore(encoder: Encoder, data: Data, folder: Path) -> Model:
    with isolated("restore"):  # so that asking for the model draws nothing from a scorer's stream
        model = _build(encoder, data)
    load_weights(model, folder / WEIGHTS)
    return model.eval().requires_grad_(False)


def _build(encoder: Encoder, data: Data) -> Model:
    samples = data.samples("train")
    model = encoder.build(samples.shape, samples.classes)
    if not isinstance(model, Model):
        raise TypeError(f"build() must return an ob.Model, not a {type(model).__name__}")
    return model.to(data.device)


def write_outputs(
    model: Model, provides: Set[str], data: Data, roles: Iterable[str], folder: Path
) -> None:
    """Write `ROLE.OUTPUT.npy` a piece at a time, so memory does not grow with the data."""
    names = ["predictions", *(name for name in ("features", "logits") if name in provides)]
    for role in roles:
        samples = data.samples(role)
        with ExitStack() as stack:
            paths = {name: folder / f"{role}.{name}.npy" for name in names}
            files = {n: Appender(stack.enter_context(path.open("wb"))) for n, path in paths.items()}
            written = 0
            for outputs in _outputs(model, samples, provides):
                if not torch.isfinite(outputs["features"]).all():
                    raise ValueError(f"the model gave NaN or infinite features on {role} samples")
                for name, file in files.items():
                    file.append(outputs[name].cpu().numpy())
                written += len(outputs["features"])
            for file in files.values():
                file.finish()
        if written != len(samples):
            raise ValueError(f"the model gave {written} features for {len(samples)} samples")


def _outputs(model: Model, samples: Samples, provides: Set[str]) -> Iterator[dict[str, Tensor]]:
    if isinstance(model, ExternalModel):
        return (outputs_of(model, inputs, provides) for inputs in samples.pieces())
    return (from_features(model, features, provides) for features in samples.features(model))


def outputs_of(model: Model, inputs: Tensor, provides: Set[str]) -> dict[str, Tensor]:
    """The features, the predictions and any logits of some samples."""
    if not isinstance(model, ExternalModel):
        return from_features(model, model.features(inputs), provides)
    features, logits = model.outputs(inputs)
    return {"features": features, "logits": logits, "predictions": logits.argmax(dim=1)}


def from_features(model: Model, features: Tensor, provides: Set[str]) -> dict[str, Tensor]:
    # Copies, because a head may work in place.
    outputs = {"features": features, "predictions": model.predict(features.clone())}
    return outputs | ({"logits": model.head(features.clone())} if "logits" in provides else {})
