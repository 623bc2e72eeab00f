"""Looks for the faults in a data set that make its figures mean less than they seem to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.cache import Entry
from oodbench.stage import Facts, Stage
from oodbench.stages import ORIGINALS, SplitUnits
from oodbench.toolkit.arrays import spans
from oodbench.units import POOL, ROLES, UNKNOWN, Indices, Split, Units

EXAMPLES = 3
SETS_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Audit(Stage):
    kind = "audit"
    split: SplitUnits

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return self.split.load, self.split

    def identity(self) -> object:
        return self.split.key

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        units, split = Units.open(inputs[0].folder), Split.open(inputs[1].folder)
        roles = np.full(len(units.ids), "unused", dtype=object)
        for role in (*ROLES, POOL):
            roles[split.role(role)] = role
        return {
            "seed": self.split.seed,
            "units": len(units.ids),
            "copies": _copies(units, split, roles.tolist(), np.load(inputs[1].folder / ORIGINALS)),
            "constant_channels": _constant_channels(units, split),
            "too_short": [
                name
                for name, count in zip(units.ids, split.sample_counts(units), strict=True)
                if not count
            ],
        }


def _copies(
    units: Units, split: Split, roles: Sequence[str], original: Indices
) -> list[dict[str, Any]]:
    """Each set of units that equal one another, or start alike as far as one of them goes."""
    lengths = np.diff(units.bounds)
    sets: dict[int, list[int]] = {}
    for unit in np.flatnonzero(np.bincount(original)[original] > 1).tolist():
        sets.setdefault(int(original[unit]), []).append(unit)
    # A copy that the split has left out does no harm.
    counts = (np.array(roles) != "unused") | (split.sample_counts(units) == 0)
    return [
        {
            "units": [units.ids[unit] for unit in members],
            "lengths": len({int(lengths[unit]) for unit in members}),
            "classes": dict(Counter(units.groups[unit] for unit in members).most_common()),
            "roles": dict(Counter(roles[unit] for unit in members).most_common()),
        }
        for members in sorted(sets.values(), key=len, reverse=True)
        if counts[members].sum() > 1
    ]


def _constant_channels(units: Units, split: Split) -> dict[str, list[str]]:
    """Each channel that never changes in the known units, with the unknown groups where it does."""
    if units.rows.ndim != 2:
        return {}
    groups, owners = np.unique(units.groups, return_inverse=True)
    used = np.zeros(len(units.ids), dtype=bool)
    used[np.concatenate([split.role(role) for role in ROLES])] = True
    owners = np.repeat(np.where(used, owners, len(groups)), np.diff(units.bounds))
    usual = np.asarray(units.rows_of(split.train[0])[0])
    moves = np.zeros((len(groups) + 1, len(usual)), dtype=bool)
    for piece in spans(units.rows):
        differs = units.rows[piece] != usual
        for group in np.unique(owners[piece]):
            moves[group] |= differs[owners[piece] == group].any(axis=0)
    is_known = np.isin(groups, np.array(units.groups)[split.labels(units) != UNKNOWN])
    names = units.channels or [f"column {position}" for position in range(len(usual))]
    return {
        names[channel]: groups[moves[:-1, channel]].tolist()
        for channel in np.flatnonzero(~moves[:-1][is_known].any(axis=0)).tolist()
    }


def summary(found: Mapping[str, Any]) -> list[str]:
    """One line if there is any fault, and none if not."""
    copies = found["copies"]
    counts = {
        "units that copy another": sum(len(each["units"]) - 1 for each in copies),
        "sets of copies across classes": sum(len(each["classes"]) > 1 for each in copies),
        "channels constant in the known units": len(found["constant_channels"]),
        "units too short to score": len(found["too_short"]),
    }
    faults = "; ".join(f"{what}: {count:,}" for what, count in counts.items() if count)
    return [f"The data has faults, which `oodbench data audit` lists ({faults})."] if faults else []


def lines(found: Mapping[str, Any]) -> list[str]:
    """Every finding, in words."""
    said = []
    for each in found["copies"][:SETS_SHOWN]:
        how = "are equal"
        if each["lengths"] > 1:
            how = f"start alike, and are cut at {each['lengths']} lengths"
        text = f"{len(each['units']):,} units {how}: {_some(each['units'])}."
        if len(each["classes"]) > 1:
            text += f" They cross classes: {_counted(each['classes'])}."
        if len(each["roles"].keys() - {"unused"}) > 1:
            text += f" They cross the split of seed {found['seed']}: {_counted(each['roles'])}."
        said.append(text)
    if (more := len(found["copies"]) - SETS_SHOWN) > 0:
        said.append(f"Smaller sets of copies, which --json lists: {more:,}.")
    if constant := found["constant_channels"]:
        said.append(
            f"Channels constant in every known unit: {len(constant):,} ({_some(constant, 30)})."
        )
        said += [
            f"  {name} moves in {_some(groups, 12)}, which alone gives those away."
            for name, groups in constant.items()
            if groups
        ]
    if short := found["too_short"]:
        said.append(f"Units shorter than a window, left unscored: {len(short):,} ({_some(short)}).")
    return said or [f"No copies, constant channels or short units among {found['units']:,} units."]


def _some(names: Sequence[str] | Mapping[str, Any], limit: int = EXAMPLES) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(list(names)[:limit]) + more


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
