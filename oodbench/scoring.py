"""Fits one scorer on the training outputs, and scores every calibration and test sample."""

import os
import platform
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from oodbench.batch import Batch, Outputs, TrainingSet
from oodbench.components import Scorer
from oodbench.errors import InputError
from oodbench.toolkit import checkpoints

RECORDED_VERSIONS = ("oodbench", "torch", "numpy", "scipy", "scikit-learn")


def score(
    scorer: Scorer, train: TrainingSet, tested: Mapping[str, Outputs], folder: Path
) -> dict[str, Any]:
    """Write `NAME.npy` for each of `tested`."""
    start = time.perf_counter()
    scorer.fit(train)
    fitted = time.perf_counter()
    for name, outputs in tested.items():
        batches = Batch(outputs).batches(scorer.samples_per_batch)
        scores = np.concatenate([_checked(scorer.score(batch), batch) for batch in batches])
        np.save(folder / f"{name}.npy", scores)
    timings = {
        "fit": fitted - start + checkpoints.seconds_before(),
        "score": time.perf_counter() - fitted,
    }
    return {"timings": timings, "environment": _environment(tested["test"].device)}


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
