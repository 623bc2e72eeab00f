"""Applies a shift to the units that the model gets right, and keeps those that now fool it."""

import math
from collections.abc import Set
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from oodbench.components import Shift
from oodbench.encoding import Data, write_outputs
from oodbench.errors import InputError
from oodbench.fitting import Encoded
from oodbench.toolkit import arrays
from oodbench.units import POOL, ROLES, Units


def alter(
    shift: Shift, role: str, clean: Encoded, provides: Set[str], folder: Path
) -> dict[str, int]:
    """Write the altered units, with a split whose test role is all of them, and their outputs.

    Each keeps the id and the class of its source, and so stays on its source's side of the split.
    """
    data, samples = clean.data, clean.data.samples(role)
    right = np.flatnonzero(np.load(clean.folder / f"{role}.predictions.npy") == samples.unit_labels)
    count = math.ceil(len(right) * (shift.test if role == "test" else shift.pool))
    chosen = np.sort(right[torch.randperm(len(right))[:count].numpy()])
    if not count:
        return {"tried": 0, "kept": 0}
    model = clean.model()

    def shifted(positions: NDArray[np.int64]) -> NDArray[Any]:
        inputs = samples.inputs(positions)
        altered = shift.apply(inputs, samples.labels[torch.from_numpy(positions)], model)
        check_altered(altered, inputs)
        return _as_stored(altered, data).astype(data.units.rows.dtype, order="C")

    size = samples.at_once(shift.samples_per_batch)
    rows = arrays.joined(shifted(chosen[start : start + size]) for start in range(0, count, size))
    sources = data.split.role(role)[chosen]
    everything = _subset(data, rows, sources)
    # A new copy of the model, so that a shift which changed its own cannot change the verdict.
    write_outputs(clean.model(), provides, everything, ["test"], folder)
    fooled = np.load(folder / "test.predictions.npy") != samples.unit_labels[chosen]
    for file in list(folder.glob("test.*.npy")):
        arrays.save(file, np.load(file)[fooled])
    rows = arrays.joined(chain([rows[:0]], arrays.pieces(rows, np.flatnonzero(fooled))))
    kept = _subset(data, rows, sources[fooled])
    kept.units.save(folder)
    kept.split.save(folder)
    return {"tried": count, "kept": int(fooled.sum())}


def check_altered(altered: object, inputs: torch.Tensor) -> None:
    if not (isinstance(altered, torch.Tensor) and altered.shape == inputs.shape):
        raise InputError(f"apply() must return a tensor of shape {tuple(inputs.shape)}")
    if not altered.isfinite().all():
        raise InputError("apply() gave NaN or infinite values")


def _as_stored(inputs: torch.Tensor, data: Data) -> NDArray[Any]:
    """Back in the data's own units and type: values between 8-bit levels would be a giveaway."""
    centre, scale = np.asarray(data.split.centre), np.asarray(data.split.scale)
    rows: NDArray[Any] = inputs.detach().cpu().double().numpy() * scale + centre
    if np.issubdtype(data.units.rows.dtype, np.integer):
        limits = np.iinfo(data.units.rows.dtype)
        return rows.round().clip(limits.min, limits.max)
    return rows


def _subset(data: Data, rows: NDArray[Any], sources: NDArray[np.int64]) -> Data:
    ids, groups = ([texts[i] for i in sources] for texts in (data.units.ids, data.units.groups))
    subjects = data.units.subjects and [data.units.subjects[i] for i in sources]
    units = Units(rows=rows, ids=ids, groups=groups, subjects=subjects)
    roles: dict[str, Any] = dict.fromkeys((*ROLES, POOL), np.arange(0))
    roles["test"] = np.arange(len(rows))
    return Data(units, replace(data.split, **roles), data.device)
