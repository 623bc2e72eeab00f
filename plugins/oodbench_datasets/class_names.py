"""Finds the labels that would become classes by mistake, and applies the option `relabel`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

import oodbench as ob
from oodbench.toolkit import arrays
from oodbench.toolkit.csv_dialect import MISSING, NUMBER, plain

Relabel = dict[str, str | int | None]  # a label's new name, or None to leave its units out
NO_LABEL = MISSING | {"<na>", "n.a.", "nat", "\\n", "missing", "unlabeled", "unlabelled"}
PLACEHOLDER = re.compile(r"\?+|-{1,3}|[._\N{EN DASH}\N{EM DASH}]")


def relabelled(units: ob.Units, relabel: Relabel) -> ob.Units:
    if not relabel:
        return units
    if absent := relabel.keys() - {*units.groups}:
        raise ob.InputError(f"relabel: {ob.InputError.unknown('label', min(absent), units.groups)}")
    labels = [relabel.get(group, group) for group in units.groups]
    kept = [unit for unit, label in enumerate(labels) if label is not None]
    if not kept:
        raise ob.InputError("relabel: leaves no unit")
    units = replace(units, groups=list(map(str, labels)))
    if len(kept) == len(labels):
        return units
    return replace(
        units,
        rows=arrays.joined(arrays.pieces(units.rows, units.row_numbers(np.array(kept)))),
        ids=[units.ids[unit] for unit in kept],
        groups=[units.groups[unit] for unit in kept],
        subjects=units.subjects and [units.subjects[unit] for unit in kept],
        lengths=units.lengths and [units.lengths[unit] for unit in kept],
        notes=[*units.notes, f"Units left out by `relabel`: {len(labels) - len(kept):,}."],
    )


def refuse_doubtful_labels(
    groups: Iterable[str], listed: Sequence[str | int], relabel: Mapping[str, object]
) -> None:
    """A label that the suite lists as a class, or names under `relabel`, is meant as it is."""
    renamed = {str(name) for name in relabel.values()}
    meant = {plain(name) for name in (*listed, *renamed)}
    spellings: dict[object, str] = {}
    for label in sorted(set(groups), key=lambda label: (len(label), label)):
        word = plain(label)
        if (word in NO_LABEL or PLACEHOLDER.fullmatch(word)) and word not in meant:
            raise ob.InputError(
                f"the label {label!r} seems to mark units that have no label. To leave them out, "
                f"write `relabel: {{'{label}': null}}`; if it is a class, "
                f"`relabel: {{'{label}': '{label}'}}`"
            )
        other = spellings.setdefault(Decimal(word) if re.match(NUMBER, word) else word, label)
        both = {label, other}
        if other != label and not (both & relabel.keys() or both <= {*renamed, *map(str, listed)}):
            raise ob.InputError(
                f"the labels {label!r} and {other!r} seem to be one class. If they are, write "
                f"`relabel: {{'{label}': '{other}'}}`; if not, `relabel: {{'{label}': '{label}'}}`"
            )
