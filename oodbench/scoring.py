"""Fits one scorer on the training outputs, and scores every calibration and test sample."""

import os
import platform
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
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
    scorer: Scorer,
    train: TrainingSet,
    tested: Mapping[str, Outputs],
    folder: Path,
    swept: Sequence[Any] = (),
    packages: Iterable[str] = (),
) -> dict[str, Any]:
    """Write `NAME.npy` for each of `tested`, with a column for each value that is `swept`."""
    start = time.perf_counter()
    scorer.fit(train)
    fitted = time.perf_counter()
    for name, outputs in tested.items():
        np.save(folder / f"{name}.npy", scores_of(scorer, Batch(outputs), swept))
    timings = {
        "fit": fitted - start + checkpoints.seconds_before(),
        "score": time.perf_counter() - fitted,
    }
    return {"timings": timings, "environment": _environment(tested["test"].device, packages)}


def scores_of(scorer: Scorer, samples: Batch, swept: Sequence[Any] = ()) -> NDArray[np.float64]:
    pieces = [
        _checked(scorer.score_sweep(batch, swept), (len(batch), len(swept)))
        if swept
        else _checked(scorer.score(batch), (len(batch),))
        for batch in samples.batches(scorer.samples_per_batch)
    ]
    return np.concatenate(pieces)


def _checked(returned: object, shape: tuple[int, ...]) -> NDArray[np.float64]:
    if returned is None:
        raise InputError("score() returned nothing")
    if isinstance(returned, torch.Tensor):
        returned = returned.detach().cpu().double().numpy()
    scores = np.array(returned, dtype=np.float64)
    if scores.shape != shape:
        raise InputError(
            f"score() must return one number a sample, shape {shape}, not {scores.shape}"
        )
    if bad := int((~np.isfinite(scores)).sum()):
        raise InputError(f"score() gave NaN or infinite scores for {bad} of {scores.size} samples")
    return scores


def _environment(device: str, packages: Iterable[str]) -> dict[str, Any]:
    versions = {}
    for name in (*RECORDED_VERSIONS, *packages):
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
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
