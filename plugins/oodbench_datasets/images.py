"""What all image data sets share: outlier sets, and the split. A model sees pixels from 0 to 1."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

import oodbench as ob
from oodbench.toolkit import arrays, duplicates
from oodbench.toolkit.splits import deal, shuffle
from oodbench.toolkit.subjects import deal_subjects
from oodbench_datasets.outlier_sets import NAME_OR_MAPPING, OutlierSet
from oodbench_datasets.own import shared_subjects

Indices = NDArray[np.int64]
WHITE = 255.0


class Images(ob.Dataset):
    needs_packages = {"torchvision": "oodbench[vision]"}
    split_parameters = {"known", "train", "validation", "calibration", "test"}
    size: int = Field(default=32, ge=8, le=1024)
    known: list[str | int] | None = Field(default=None, min_length=2)  # by default, every class
    outliers: list[Annotated[OutlierSet, NAME_OR_MAPPING]] = []
    outlier_limit: PositiveInt | None = None  # use at most this many images of each outlier set
    # The number of known images in each role.
    train: PositiveInt | None = None
    validation: PositiveInt | None = None
    calibration: PositiveInt | None = None
    test: PositiveInt | None = None

    @abstractmethod
    def own_images(self) -> ob.Units:
        """Ids start with train/ or test/ where the data is so divided, and else with all/."""

    def sources(self) -> list[Path]:
        return [path for outliers in self.outliers for path in outliers.sources()]

    def load(self) -> ob.Units:
        own = self.own_images()
        rows, ids, groups, notes = [own.rows], list(own.ids), list(own.groups), list(own.notes)
        for outliers in self.outliers:
            if outliers.name in {*groups, "train", "test", "all"}:
                raise ob.InputError(f"the outlier set {outliers.name!r} needs a name of its own")
            images, new_ids, new_notes = outliers.read(self.size, self.outlier_limit)
            rows.append(images)
            ids += new_ids
            groups += [outliers.name] * len(images)
            notes += new_notes
        pieces = (piece for each in rows for piece in arrays.pieces(each))
        images = arrays.joined(pieces) if self.outliers else own.rows
        # Each image of an outlier set is a subject of its own.
        subjects = own.subjects and [*own.subjects, *ids[len(own.ids) :]]
        units = ob.Units(rows=images, ids=ids, groups=groups, subjects=subjects, notes=notes)
        return _without_copies(units)

    def split(self, units: ob.Units, seed: int) -> ob.Split:
        groups = np.array(units.groups)
        parts = np.array([name.partition("/")[0] for name in units.ids])
        known = self._known(sorted(set(groups[np.isin(parts, ["train", "all"])].tolist())))
        is_known = np.isin(groups, known)

        roles, division = {}, None if "all" in parts else parts
        unknown = np.flatnonzero(~is_known & np.isin(parts, ["test", "all"]))
        if division is None or units.subjects:
            if units.subjects:
                members = np.union1d(np.flatnonzero(is_known), unknown)
                dealt = deal_subjects(units, known, seed, members, parts=division)
                unknown = np.intersect1d(unknown, dealt["test"])
            else:
                dealt = deal(units, known, seed, np.flatnonzero(is_known))
            for role in ("train", "validation", "calibration", "test"):
                members = dealt[role][is_known[dealt[role]]]
                # A second draw, because the first one decided the roles.
                roles[role] = self._first(role, shuffle(units, members, f"{seed}/{role}"))
        else:
            for part, held_out, share in (("train", "validation", 5), ("test", "calibration", 10)):
                members = shuffle(units, np.flatnonzero(is_known & (parts == part)), seed)
                roles[held_out] = self._first(held_out, members, max(len(members) // share, 1))
                roles[part] = self._first(part, members[len(roles[held_out]) :])

        tested = [roles["test"], unknown]
        pool = [np.arange(0)]
        for outliers in self.outliers:
            # The same for every seed, so that no seed's pool holds another's test images.
            members = shuffle(units, np.flatnonzero(groups == outliers.name), "pool")
            pooled = round(len(members) * outliers.pool)
            pool.append(members[:pooled])
            tested.append(members[pooled:])
        return ob.Split(
            classes=known,
            train=np.sort(roles["train"]),
            validation=np.sort(roles["validation"]),
            calibration=np.sort(roles["calibration"]),
            test=np.sort(np.concatenate(tested)),
            pool=np.sort(np.concatenate(pool)),
            families={outliers.name: outliers.family for outliers in self.outliers},
            scale=WHITE,
            notes=shared_subjects(units, division),
        )

    def _known(self, classes: list[str]) -> list[str]:
        known = classes if self.known is None else [str(name) for name in self.known]
        for name in known:
            if name not in classes:
                raise ob.InputError(f"known: {ob.InputError.unknown('class', name, classes)}")
        if len(set(known)) < max(len(known), 2):
            raise ob.InputError(f"it needs at least two classes, each once, but has {known}")
        return known

    def _first(self, role: str, members: Indices, default: int | None = None) -> Indices:
        count = getattr(self, role) or default
        if count and count > len(members):
            raise ob.InputError(
                f"{role}: is {count:,}, but {len(members):,} images are left for it"
            )
        return members[:count]


def _without_copies(units: ob.Units) -> ob.Units:
    """Keep one of identical images: a training image if any is, since a model may know it."""
    firsts = duplicates.originals(units).tolist()
    trained = [unit for unit, name in enumerate(units.ids) if name.startswith("train/")]
    preferred = {firsts[unit]: unit for unit in reversed(trained)}
    originals = [preferred.get(first, first) for first in firsts]
    copies = [unit for unit, original in enumerate(originals) if unit != original]
    if not copies:
        return units
    kept = sorted(set(originals))
    groups = [units.groups[unit] for unit in kept]
    lost = set(units.groups) - set(groups)
    shown = next((unit for unit in copies if units.groups[unit] in lost), copies[0])
    example = f"{units.ids[shown]} equals {units.ids[originals[shown]]}"
    if lost:
        raise ob.InputError(f"every image of {units.groups[shown]!r} is a copy: {example}")
    note = f"Images left out as exact copies: {len(copies):,}. For example, {example}."
    ids = [units.ids[unit] for unit in kept]
    rows = arrays.joined(arrays.pieces(units.rows, np.array(kept)))
    subjects = units.subjects and [units.subjects[unit] for unit in kept]
    notes = [*units.notes, note]
    return replace(units, rows=rows, ids=ids, groups=groups, subjects=subjects, notes=notes)
