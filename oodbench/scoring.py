"""Fits one scorer on the training outputs, and scores every calibration and test sample."""

import os
import platform
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from oodbench.batch import Batch, Outputs, TrainingSet
from oodbench.components import Scorer
from oodbench.encoding import Data
from oodbench.errors import InputError
from oodbench.model import Model

RECORDED_VERSIONS = ("oodbench", "torch", "numpy", "scipy", "scikit-learn")


def score(
    scorer: Scorer, data: Data, encoded: Path, model: Callable[[], Model], folder: Path
) -> dict[str, Any]:
    def outputs(role: str) -> Outputs:
        files = encoded.glob(f"{role}.*.npy")
        arrays = {file.name.split(".")[1]: np.load(file, mmap_mode="r") for file in files}
        return Outputs(arrays, data.samples(role).inputs, model, set(scorer.needs), data.device)

    def labelled(role: str) -> TrainingSet:
        return TrainingSet(outputs(role), data.samples(role).labels)

    train = labelled("train")
    train.validation = labelled("validation")
    start = time.perf_counter()
    scorer.fit(train)
    fitted = time.perf_counter()
    for role in ("calibration", "test"):
        batches = outputs(role).batches(scorer.samples_per_batch)
        scores = np.concatenate([_checked(scorer.score(batch), batch) for batch in batches])
        np.save(folder / f"{role}.npy", scores)
    timings = {"fit": fitted - start, "score": time.perf_counter() - fitted}
    return {"timings": timings, "environment": _environment(data.device)}


def _checked(returned: object, batch: Batch) -> NDArray[np.float64]:
    if returned is None:
        raise InputError("score() returned nothing")
    if isinstance(returned, torch.Tensor):
        returned = returned.detach().cpu().double().numpy()
    scores = np.array(returned, dtype=np.float64)
    if scores.shape != (len(batch),):
        raise InputError(
            f"score() must return one number a sample, shape ({len(batch)},), not {scores.shape}"
        )
    if bad := int((~np.isfinite(scores)).sum()):
        raise InputError(f"score() gave NaN or infinite scores for {bad} of {len(batch)} samples")
    return scores


def _environment(device: str) -> dict[str, Any]:
    versions = {name: version(name) for name in RECORDED_VERSIONS}
    return {
        "versions": {"python": platform.python_version(), **versions},
        "hardware": {
            "system": platform.system(),
            "machine": platform.machine(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "device": torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
        },
    }
