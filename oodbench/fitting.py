"""Supplies what a `fit` asks of its training set, and keeps what it reports."""

import hashlib
import math
import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from oodbench.batch import Batch, Outputs, TrainingSet
from oodbench.cache import Entry
from oodbench.components import Part
from oodbench.encoding import WEIGHTS, Data
from oodbench.errors import InputError
from oodbench.isolation import isolated
from oodbench.kinds import ERRORS
from oodbench.model import Model
from oodbench.toolkit.statistics import majority_vote
from oodbench.toolkit.weights import load_weights, save_tensors
from oodbench.units import POOL

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


@dataclass(frozen=True)
class Encoded:
    """Some units with the folder of their stored outputs."""

    data: Data
    folder: Path
    model: Callable[[], Model]

    def outputs(self, role: str, needs: Set[str]) -> Outputs:
        files = self.folder.glob(f"{role}.*.npy")
        arrays = {file.name.split(".")[1]: np.load(file, mmap_mode="r") for file in files}
        return Outputs(arrays, self.data.samples(role), self.model, set(needs), self.data.device)

    def private(self) -> "Encoded":
        """The same, with one copy of the model that nothing else holds."""
        return replace(self, model=cache(self.model))

    def altered(self, folder: Path) -> "Encoded":
        """The shifted units that this folder holds, with the same model."""
        return Encoded(Data.open(folder, folder, self.data.device), folder, self.model)


@dataclass(frozen=True)
class Pool:
    inliers: Batch
    outliers: Mapping[str, Batch]

    @classmethod
    def of(
        cls,
        clean: Encoded,
        shifted: Mapping[str, Encoded],
        task: str,
        kinds: Sequence[str],
        needs: Set[str],
    ) -> "Pool":
        """Validation units stand for test ones: the encoder has not learnt them by heart."""
        outputs, samples = clean.outputs("validation", needs), clean.data.samples("validation")
        # They are cut at the horizon, as the outliers are.
        counts = samples.counts.clip(max=clean.data.split.most_windows or len(samples))
        early = samples.elapsed(np.arange(len(samples))).numpy(force=True) < counts.max()
        inliers, outliers = Batch(outputs).take(early), {}
        if task == "oms":
            votes = majority_vote(outputs.arrays["predictions"][early], counts)
            errors = np.repeat(votes != samples.unit_labels, counts)
            inliers, outliers[ERRORS] = inliers.take(~errors), inliers.take(errors)
        if len(members := clean.data.split.role(POOL)):
            unknown = Batch(clean.outputs(POOL, needs))
            groups = np.array(clean.data.units.groups)[members]
            groups = np.repeat(groups, clean.data.samples(POOL).counts)
            outliers |= {g: unknown.take(groups == g) for g in kinds if g in groups}
        outliers |= {name: Batch(each.outputs("test", needs)) for name, each in shifted.items()}
        outliers = {kind: outliers[kind] for kind in kinds if len(outliers.get(kind, ()))}
        if not (outliers and len(inliers)):
            raise InputError(f"the training pool has no {'inlier' if outliers else 'outlier'}")
        return cls(inliers, outliers)


@dataclass
class Fitting:
    """One call of a scorer's or a part's `fit`. Pictures go to `folder`."""

    clean: Encoded  # each call of its `model` gives a new copy
    folder: Path
    run_part: Callable[[Part], Entry]
    outlier_pool: Pool | None = None
    figures: dict[str, float | None] = field(default_factory=dict)
    pictures: dict[str, str] = field(default_factory=dict)  # name: file
    part_seconds: dict[str, float] = field(default_factory=dict)  # by cache key
    waited: float = 0.0  # the seconds that this call spent on parts

    def training_set(self, clean: Encoded, needs: Set[str]) -> TrainingSet:
        train, validation = (
            TrainingSet(clean.outputs(role, needs), clean.data.samples(role).labels)
            for role in ("train", "validation")
        )
        train.validation = validation
        train._fitting = validation._fitting = self
        return train

    def pool(self) -> Pool:
        if self.outlier_pool is None:
            raise InputError("only an ob.OutlierScorer may read the pool, and its parts may not")
        return self.outlier_pool

    def record(self, name: str, value: float) -> None:
        self.figures[str(name)] = float(value) if math.isfinite(value) else None

    def attach(self, name: str, png: bytes) -> None:
        if not png.startswith(PNG_SIGNATURE):
            raise InputError(f"the picture {name!r} is not the bytes of a PNG file")
        self.pictures[str(name)] = f"{hashlib.sha256(png).hexdigest()[:12]}.png"
        (self.folder / self.pictures[str(name)]).write_bytes(png)

    def fitted(self, part: Part) -> nn.Module:
        start = time.perf_counter()
        entry = self.run_part(part)
        for name, value in entry.facts["figures"].items():
            while self.figures.get(name, value) != value:
                name += ", again"  # from another part of the same class
            self.figures[name] = value
        for name, file in entry.facts["pictures"].items():
            self.attach(name, (entry.folder / file).read_bytes())
        own_seconds = entry.facts["seconds"] - entry.facts["waited"]
        self.part_seconds |= entry.facts["part_seconds"] | {entry.folder.name: own_seconds}
        network = self._restore(part, entry.folder)
        self.waited += time.perf_counter() - start
        return network.eval().requires_grad_(False)

    def train(self, part: Part) -> None:
        network = self._build(part)
        part.fit(network, self.training_set(self.clean.private(), part.needs))
        save_tensors(network.state_dict(), self.folder / WEIGHTS)
        restored = _tensors(self._restore(part, self.folder))
        for name, tensor in _tensors(network).items():
            if name not in restored or not tensor.cpu().equal(restored[name].cpu()):
                raise InputError(f"{part.name} would lose {name}; make it a parameter or a buffer")

    def facts(self) -> dict[str, Any]:
        return {n: getattr(self, n) for n in ("figures", "pictures", "part_seconds", "waited")}

    def _build(self, part: Part) -> nn.Module:
        network = part.build(self.training_set(self.clean.private(), part.needs))
        return network.to(self.clean.data.device)

    def _restore(self, part: Part, folder: Path) -> nn.Module:
        with isolated("restore"):
            network = self._build(part)
        load_weights(network, folder / WEIGHTS)
        return network


def _tensors(network: nn.Module) -> dict[str, torch.Tensor]:
    """Those that the state dict leaves out."""
    stored, found = network.state_dict(), dict(network.named_buffers())
    for path, module in network.named_modules():
        attributes = {n: v for n, v in vars(module).items() if isinstance(v, torch.Tensor)}
        found |= {f"{path}.{name}".lstrip("."): value for name, value in attributes.items()}
    # torch's older spectral_norm makes `weight` from `weight_orig` on each pass.
    return {n: t for n, t in found.items() if stored.keys().isdisjoint([n, f"{n}_orig"])}
