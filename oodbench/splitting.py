"""Asks a dataset for its split, and guards it against what any dataset's split may get wrong."""

from dataclasses import replace

import numpy as np

from oodbench.choice import Choice
from oodbench.components import Dataset
from oodbench.errors import InputError
from oodbench.isolation import isolated
from oodbench.toolkit.horizons import length_confound
from oodbench.units import WHOLE, Split, Units

OTHER_SEEDS = 4  # with few subjects, two draws may hold out the same ones by chance


def checked_split(dataset: Choice[Dataset], units: Units, seed: int) -> Split:
    """With a horizon that is the same for every seed, and notes on what was done."""
    split = _drawn(dataset, units, seed)
    split.check(units)
    notes = list(split.notes)
    if units.subjects is not None:
        notes.append(
            f"Each of the {len(set(units.subjects)):,} subjects is kept in one role, so every "
            "tested unit, known or unknown, is from a subject that neither trained nor calibrated. "
            "Where few subjects calibrate, false alarms on new ones may be well above alpha."
        )
    confound = None
    if split.horizon != WHOLE and np.ptp(np.diff(units.bounds)):
        confound = length_confound(units, _drawn(dataset, units, 0) if seed else split)
    if confound:
        cause = f"random numbers would get AUROC {confound.auroc:.2f} on {confound.runs}"
        fair, whole = (_setting(dataset, value) for value in (confound.fair_horizon, WHOLE))
        if split.horizon is not None:
            raise InputError(
                f"many runs end before the horizon of {split.horizon} rows, so {cause}, from "
                f"their length alone; {fair}, or if length is meant to count, {whole}"
            )
        split = replace(split, horizon=confound.fair_horizon)
        notes.append(
            f"Runs are scored on their first {split.horizon:,} rows: on whole runs, {cause}, from "
            f"their length alone. If length is meant to count, {whole}."
        )
    elif split.most_windows:
        notes.append(f"Runs are scored on their first {split.horizon:,} rows.")
    return replace(split, notes=notes)


def is_divided(dataset: Choice[Dataset], units: Units, split: Split, seed: int) -> bool:
    """Whether the data has a test part of its own, which no seed trains on."""
    held_out = np.concatenate([split.role("calibration"), split.role("test")])
    known = held_out[np.isin(np.array(units.groups)[held_out], split.classes)]
    if all(units.ids[unit].startswith("test/") for unit in known):
        return True
    others = (_drawn(dataset, units, seed + n + 1) for n in range(OTHER_SEEDS))
    return not any(np.isin(known, other.role("train")).any() for other in others)


def _drawn(dataset: Choice[Dataset], units: Units, seed: int) -> Split:
    with isolated(seed, "split"):
        return dataset.create().split(units, seed).without_short_units(units)


def _setting(dataset: Choice[Dataset], horizon: int | str) -> str:
    if "horizon" in dataset.parameters:
        return f"write `horizon: {horizon}` under `dataset`"
    return f"give the dataset's ob.Split `horizon={horizon!r}`"
