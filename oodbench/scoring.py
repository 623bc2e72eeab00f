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
from oodbench.encoding import write_outputs
from oodbench.errors import InputError
from oodbench.fitting import Encoded
from oodbench.model import Model
from oodbench.toolkit import arrays, checkpoints
from oodbench.toolkit.scores import scores_of

RECORDED_VERSIONS = ("oodbench", "torch", "numpy", "scipy", "scikit-learn")
PROBES = 16  # samples that are scored a second time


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
    _require_independence(scorer, Batch(tested["test"]), scores["test"], swept)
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


def _require_independence(
    scorer: Scorer, samples: Batch, scores: NDArray[np.float64], swept: Sequence[Any]
) -> None:
    """Score a few samples again, among very different neighbours: the low apart from the high."""
    by_score = np.argsort(scores.reshape(len(scores), -1)[:, 0], kind="stable")
    probes = by_score[np.unique(np.linspace(0, len(scores) - 1, PROBES).astype(int))]

    def rescored() -> NDArray[np.float64]:
        halves = (half for half in np.array_split(probes, 2) if len(half))
        return np.concatenate([scores_of(scorer, samples.take(half), swept) for half in halves])

    before, after = scores[probes], rescored()
    low, high = np.quantile(scores, [0.25, 0.75], axis=0)
    excess = np.abs(after - before) - 0.02 * (high - low) - 1e-5 * np.abs(before)
    # Rounding can tip a few scores that have steps in them, but not a third of them.
    if np.mean(excess > 0) <= 1 / 3:
        return
    # A scorer that draws random numbers differs from itself even in the same batch.
    own_noise = np.abs(rescored() - after).max(axis=0)
    if np.mean(excess > 3 * own_noise) > 1 / 3:
        worst = excess.argmax()
        raise InputError(
            "a sample's score changes with the rest of its batch (one went from "
            f"{before.flat[worst]:.4g} to {after.flat[worst]:.4g}), so its figures would be wrong. "
            "Take any mean, spread, minimum or rank in fit(), and in score() reduce over dim=1 only"
        )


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
