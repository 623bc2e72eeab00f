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
from oodbench.encoding import write_outputs
from oodbench.fitting import Encoded
from oodbench.independence import require_independence
from oodbench.model import Model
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
    scores = {name: scores_of(scorer, Batch(outputs), swept) for name, outputs in tested.items()}
    timings = {
        "fit": fitted - start + checkpoints.seconds_before(),
        "score": time.perf_counter() - fitted,
    }
    require_independence(scorer, Batch(tested["test"]), scores["test"], swept)
    for name, values in scores.items():
        arrays.save(folder / f"{name}.npy", values)
    return {"timings": timings, "environment": _environment(tested["test"].device, packages)}


def predict_if_fine_tuned(
    scorer: Scorer, private: Encoded, original: Encoded, roles: Iterable[str], folder: Path
) -> None:
    """If the scorer changed the weights of its model, or of a copy, that model's classes count."""
    fitted = original.model().state_dict()

    def is_changed(model: Model) -> bool:
        state = model.state_dict()
        shapes = [{name: each.shape for name, each in own.items()} for own in (state, fitted)]
        # With other layers, it may be no classifier of these classes at all.
        return shapes[0] == shapes[1] and not all(
            state[name].cpu().equal(tensor.cpu()) for name, tensor in fitted.items()
        )

    models = {private.model(), *(each for each in vars(scorer).values() if isinstance(each, Model))}
    changed = list(filter(is_changed, models))
    if len(changed) == 1:  # of an ensemble, no member speaks for the row
        with torch.no_grad():
            write_outputs(changed[0].eval(), set(), private.data, roles, folder)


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
