"""Fits one scorer on the training outputs, and scores every calibration and test sample."""

import os
import platform
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from oodbench.batch import Batch, Outputs, TrainingSet
from oodbench.components import Scorer
from oodbench.toolkit import arrays, checkpoints
from oodbench.toolkit.scores import scores_of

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
        arrays.save(folder / f"{name}.npy", scores_of(scorer, Batch(outputs), swept))
    timings = {
        "fit": fitted - start + checkpoints.seconds_before(),
        "score": time.perf_counter() - fitted,
    }
    return {"timings": timings, "environment": _environment(tested["test"].device, packages)}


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
