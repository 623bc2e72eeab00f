"""Small invented data in three forms, and a model trained on each, for the checks to run on.

Each known class has a direction of its own. Outliers lie between the classes, at the origin, in a
new direction or far out, so some are easy for scores of confidence, and some for those of distance.
"""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.cache import Cache
from oodbench.choice import Choice
from oodbench.encoding import Data, write_outputs
from oodbench.fitting import Encoded, Fitting
from oodbench.isolation import isolated
from oodbench.model import Model
from oodbench.samples import Samples
from oodbench.units import POOL, ROLES, Split, Units

FORMS = ("runs", "rows", "images")
CLASSES = ["a", "b", "c", "d"]
OUTLIERS = {
    "far": "far out",
    "between": "between the classes",
    "faint": "at the origin",
    "new": "in a new direction",
}
CHANNELS, WINDOW, RUN_LENGTH, SIDE = 12, 8, 15, 16
PROVIDED = frozenset({"features", "logits"})


@cache
def data_of(form: str) -> Data:
    counts = {"train": 60, "validation": 20, "calibration": 1, "test": 20, POOL: 20}
    if form == "runs":
        counts = {role: max(count // 4, 1) for role, count in counts.items()}
    present = {"test": [*CLASSES, *OUTLIERS], POOL: [*OUTLIERS]}
    listed = [(r, group) for r, n in counts.items() for group in present.get(r, CLASSES) * n]
    roles, groups = map(np.array, zip(*listed, strict=True))
    directions = 3 * np.eye(CHANNELS)
    centres = dict(zip(["new", *CLASSES], directions[-5:], strict=True))
    centres["between"] = directions[-len(CLASSES) :].mean(axis=0)
    centres["faint"] = np.zeros(CHANNELS)
    centres["far"] = 8 * centres["between"]
    length = RUN_LENGTH if form == "runs" else 1
    rows = np.repeat([centres[group] for group in groups], length, axis=0)
    random = np.random.default_rng(0)
    rows += random.normal(0, 0.25, rows.shape)
    if form == "images":  # each channel lights one colour of one quadrant
        rows = np.kron(rows.reshape(-1, 2, 2, 3).transpose(0, 3, 1, 2), np.ones((SIDE // 2,) * 2))
        rows = (60 + 40 * rows + random.normal(0, 3, rows.shape)).clip(0, 255).astype(np.uint8)
    units = Units(
        rows=rows,
        ids=[str(unit) for unit in range(len(groups))],
        groups=groups.tolist(),
        lengths=[length] * len(groups) if form == "runs" else None,
        # So that the rows can also stand for a model's stored outputs.
        channels=[f"logits {n}" if n >= 0 else f"features {-n}" for n in range(-8, 4)]
        if form == "rows"
        else (),
    )
    members: dict[str, Any] = {role: np.flatnonzero(roles == role) for role in counts}
    window, scale = WINDOW if form == "runs" else None, 255.0 if form == "images" else 1.0
    return Data(units, Split(classes=CLASSES, window=window, scale=scale, **members), "cpu")


class Network(Model):
    """Its layers are named as those of the encoder `mlp` are."""

    main_layers = ("hidden.0", "hidden.1")

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.images = len(shape) == 3
        first: nn.Module = nn.Linear(CHANNELS, 48)
        second: nn.Module = nn.Linear(48, 64)
        if self.images:
            first, second = nn.Conv2d(3, 12, 2, 2), nn.Conv2d(12, 16, 4, 4)
        layers = (nn.Sequential(layer, nn.ReLU(), nn.Dropout(0.05)) for layer in (first, second))
        self.hidden = nn.Sequential(*layers)
        self.head = nn.Linear(64, len(CLASSES))

    def features(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.hidden(6 * inputs - 1.4 if self.images else inputs)
        return features.mean(dim=1) if features.ndim == 3 else features.flatten(1)


@dataclass(frozen=True)
class Case:
    clean: Encoded  # each call of its `model` gives a new copy

    def samples(self, role: str) -> Samples:
        return self.clean.data.samples(role)

    def fitting(self) -> Fitting:
        """Parts are trained afresh each time, so that they too must be repeatable."""
        parts = Cache(Path(tempfile.mkdtemp(dir=self.clean.folder)))

        def run_part(part: Any) -> Any:
            def train(folder: Path) -> dict[str, Any]:
                own = Fitting(self.clean, folder, run_part)
                with isolated("part"):
                    own.train(part)
                return own.facts()

            return parts.make(Choice.of(part).key()[:32], train)

        return Fitting(self.clean, parts.root, run_part)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="oodbench-check-", ignore_cleanup_errors=True)


@cache
def case_of(form: str) -> Case:
    data, folder = data_of(form), Path(_scratch().name) / form
    train = data.samples("train")
    with isolated("case"):
        network = Network(train.shape)
        # By hand, because importing torch's optimisers would take longer than all the checks.
        for _ in range(150):
            chosen = torch.randint(len(train), (32,))
            logits = network(train.inputs(chosen.numpy()))
            loss = nn.functional.cross_entropy(logits, train.labels[chosen])
            gradients = torch.autograd.grad(loss, list(network.parameters()))
            for weight, gradient in zip(network.parameters(), gradients, strict=True):
                weight.data -= 0.2 * (gradient + 0.02 * weight.data)

    def copy() -> Model:
        with isolated("case"):
            model = Network(train.shape)
        model.load_state_dict(network.state_dict())
        return model.eval().requires_grad_(False)

    folder.mkdir()
    write_outputs(copy(), PROVIDED, data, (*ROLES, POOL), folder)
    return Case(Encoded(data, folder, copy))
