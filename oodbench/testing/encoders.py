"""The contract of an encoder."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from oodbench import encoding
from oodbench.choice import Choice
from oodbench.components import Encoder
from oodbench.isolation import isolated
from oodbench.model import Model
from oodbench.testing.cases import CLASSES, FORMS, data_of
from oodbench.testing.outcome import (
    Failed,
    Outcome,
    Skipped,
    on_any,
    require_same,
    require_unchanged,
    run_checks,
)


def contract(choice: Choice[Encoder]) -> list[Outcome]:
    return on_any(FORMS, partial(_on, choice))


def _on(choice: Choice[Encoder], form: str) -> list[Outcome]:
    trial = _Trial(choice, form)
    return run_checks(
        choice,
        {"trains and is stored": trial.runs, "shape": trial.shape, "finite values": trial.finite},
        {
            "repeatability": trial.repeatability,
            "independence of the batch": trial.batch,
            "independence of later windows": trial.later_windows,
            "unchanged inputs": trial.inputs,
            "unchanged model": trial.unchanged_model,
        },
    )


class _Trial:
    def __init__(self, choice: Choice[Encoder], form: str) -> None:
        self.choice, self.data = choice, data_of(form)
        self.samples = self.data.samples("validation")
        self.given = self.samples.inputs(slice(None))

    def runs(self) -> None:
        self.model = self._trained()
        self.outputs = encoding.outputs_of(self.model, self.given, self.choice.cls.provides)

    def shape(self) -> str:
        count, features = len(self.given), self.outputs["features"]
        if features.ndim != 2 or len(features) != count:
            raise Failed(f"features() must give (samples, dimensions), not {tuple(features.shape)}")
        if "logits" in self.outputs and self.outputs["logits"].shape != (count, len(CLASSES)):
            shape = tuple(self.outputs["logits"].shape)
            raise Failed(
                f"the head must give (samples, classes), {count, len(CLASSES)}, not {shape}"
            )
        if self.outputs["predictions"].shape != (count,):
            raise Failed("predict() must give one class number a sample")
        accuracy = (self.outputs["predictions"] == self.samples.labels).float().mean()
        return f"accuracy {accuracy:.2f} on {len(CLASSES)} easy classes"

    def finite(self) -> None:
        for name, values in self.outputs.items():
            if not values.isfinite().all():
                raise Failed(f"some {name} are NaN or infinite")

    def repeatability(self) -> None:
        self._require_same(slice(None), "the model is random even in evaluation mode")
        retrained = self._trained()
        problem = "training again under the same seed gives another model; draw from the global"
        features = retrained.features(self.samples.inputs(slice(None)))
        require_same(features, self.outputs["features"], f"{problem} generators, which are seeded")

    def batch(self) -> None:
        for chosen in (slice(0, 1), slice(5, None, 7)):
            self._require_same(chosen, "a sample's features change with the rest of its batch")

    def later_windows(self) -> None:
        if not (window := self.samples.window):
            raise Skipped("it takes no runs")
        windows = self.samples.inputs(slice(0, self.samples.counts[0]))
        rows = torch.cat([windows[0], windows[1:, -1]])
        other_end = torch.cat([rows[: window + 2], -rows[window + 2 :]])
        found, expected = (self.model.run_features(each, window)[:3] for each in (other_end, rows))
        require_same(found, expected, "run_features() lets later rows change a window's features")

    def inputs(self) -> None:
        if not self.given.equal(self.samples.inputs(slice(None))):
            raise Failed("features() changed its inputs; .clone() them before working in place")

    def unchanged_model(self) -> None:
        require_unchanged(self.model, self.original)

    def _trained(self) -> Model:
        with tempfile.TemporaryDirectory() as folder, isolated("train"):
            self.choice.create().preflight()
            encoding.train(self.choice.create(), self.data, Path(folder))
            model, self.original = (
                encoding.restore(self.choice.create(), self.data, Path(folder)) for _ in range(2)
            )
        return model

    def _require_same(self, chosen: slice, problem: str) -> None:
        features: Tensor = self.outputs["features"].clone()
        features[chosen] = self.model.features(self.samples.inputs(chosen))
        tolerance = 1e-4 * float(self.outputs["features"].abs().max())
        if not np.allclose(features, self.outputs["features"], 0, tolerance):
            raise Failed(problem)
