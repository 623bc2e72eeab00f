"""What the datasets of a user's own files share: their classes, and a split with no leak."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

import oodbench as ob
from oodbench.toolkit.csv_dialect import plain
from oodbench.toolkit.duplicates import originals
from oodbench.toolkit.splits import channel_moments, deal, shuffle
from oodbench.toolkit.subjects import deal_subjects
from oodbench_datasets.class_names import Relabel, refuse_doubtful_labels, relabelled
from oodbench_datasets.giveaways import giveaways

Indices = NDArray[np.int64]
PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
PARTS |= dict.fromkeys(["val", "valid", "validation"], "validation")
MOST_LISTED = 20  # channels in a message
Horizon = PositiveInt | Literal["whole"] | None  # see ob.Split


class OwnData(ob.Dataset):
    """Where the user has divided the units, their ids start with train/, validation/ or test/."""

    split_parameters = {"known", "pool", "repeats", "horizon", "unseen"}
    path: Path
    known: list[str | int] = Field(min_length=2)
    pool: list[str | int] = []  # unknown classes to train or tune on, which are never tested
    # "chance" if equal units are separate observations, as in counts or categories.
    repeats: Literal["copies", "chance"] | None = None
    unseen: bool = False  # true if a model that was trained elsewhere saw none of these units
    relabel: Relabel = {}
    # Channels that look like a label, an id or a clock, but are real measurements.
    measured: list[str | int] | Literal["all"] = []

    def sources(self) -> list[Path]:
        if not self.path.exists():
            raise ob.InputError(f"{self.path}: no such file or folder")
        return [self.path]

    @abstractmethod
    def read(self) -> ob.Units:
        """The units as the files hold them."""

    def load(self) -> ob.Units:
        units = relabelled(self.read(), self.relabel)
        if self.measured != "all":
            self._refuse_giveaways(units, self.measured)
        return units

    def _refuse_giveaways(self, units: ob.Units, measured: Sequence[str | int]) -> None:
        names, meant = self.channel_names(units), set(map(plain, measured))
        if absent := meant - {*names}:
            problem = ob.InputError.unknown("channel", min(absent), names)
            raise ob.InputError(f"measured: {problem!s:.200}")
        found = {names[at]: fault for at, fault in giveaways(units) if names[at] not in meant}
        if not found:
            return
        fault = next(iter(found.values()))
        listed = [each if units.channels else int(each) for each in found]
        others = f", as would {len(found) - 1:,} more" if len(found) > 1 else ""
        raise ob.InputError(
            f"{self.path}: column {listed[0]!r:.40} {fault}, and would give the class away"
            f"{others}; {self.how_to_leave_out(units, listed)}, or if it is a real measurement, "
            f"write `measured: {[*measured, *listed] if len(listed) <= MOST_LISTED else 'all'}`"
        )

    def channel_names(self, units: ob.Units) -> list[str]:
        return list(units.channels) or [str(position) for position in range(units.rows[:1].size)]

    def how_to_leave_out(self, units: ob.Units, channels: Sequence[str | int]) -> str:
        return "take it out of the file"

    def split(self, units: ob.Units, seed: int) -> ob.Split:
        refuse_doubtful_labels(units.groups, [*self.known, *self.pool], self.relabel)
        known, pooled = (_classes(key, getattr(self, key), units) for key in ("known", "pool"))
        if len({*known, *pooled}) < len(known) + len(pooled):
            raise ob.InputError("`known` and `pool` should name each class at most once")
        window: int | None = getattr(self, "window", None)
        groups = np.array(units.groups)
        original = np.arange(len(groups)) if self.repeats == "chance" else originals(units, window)
        is_known, in_pool = np.isin(groups, known), np.isin(groups, pooled)
        parts = own_division(units)

        # Copies of one unit get one role, or else are left out.
        usable = np.diff(units.bounds) >= (window or 1)
        usable &= ~(in_pool & np.isin(original, original[~in_pool]))
        if parts is not None:
            stage = (parts != "train").astype(int) + (parts == "test")
            earliest = stage.copy()
            np.minimum.at(earliest, original, stage)
            usable &= (stage == earliest[original]) & (is_known | in_pool | (parts == "test"))
        unknown = usable & ~is_known & ~in_pool
        # A known copy of an unknown unit is left out. In the test set alone, it would make that
        # set unlike the calibration set.
        both = usable & is_known & np.isin(original, original[unknown])
        left_out = both | _under_a_second_subject(units, original, usable & ~both)
        if self.repeats is None and _too_many(
            int(left_out.sum()), np.bincount(original[is_known]).max(), total=int(is_known.sum())
        ):
            raise ob.InputError(
                "many units are equal. If that is chance, as with counts or categories, write "
                "`repeats: chance`; if they are copies of one observation, `repeats: copies`"
            )
        usable &= ~left_out
        if units.subjects is not None:
            roles = deal_subjects(units, known, seed, np.flatnonzero(usable), pooled, parts)
        else:
            free = np.flatnonzero(usable & is_known)
            first = np.sort(free[np.unique(original[free], return_index=True)[1]])
            if parts is None:
                dealt = deal(units, known, seed, first)
            else:
                dealt = _divide(units, parts, first, seed)
            dealt["test"] = np.concatenate([dealt["test"], np.flatnonzero(unknown)])
            roles = {
                role: np.flatnonzero(usable & np.isin(original, original[members]))
                for role, members in dealt.items()
            }
            roles["pool"] = np.flatnonzero(usable & in_pool)
        centre, scale = self.scaling(units, roles["train"]) if len(roles["train"]) else (0.0, 1.0)
        return ob.Split(
            classes=known,
            train=roles["train"],
            validation=roles["validation"],
            calibration=roles["calibration"],
            test=roles["test"],
            pool=roles["pool"],
            window=window,
            horizon=getattr(self, "horizon", None),
            centre=centre,
            scale=scale,
            notes=shared_subjects(units, parts),
        )

    def scaling(
        self, units: ob.Units, train: Indices
    ) -> tuple[NDArray[np.float64] | float, NDArray[np.float64] | float]:
        return channel_moments(units, train)


def own_division(units: ob.Units) -> NDArray[np.str_] | None:
    """Each unit's part, if the user has divided them."""
    parts = np.array([name.partition("/")[0] for name in units.ids])
    return parts if set(parts) <= set(PARTS.values()) else None


def shared_subjects(units: ob.Units, parts: NDArray[np.str_] | None) -> list[str]:
    """A note if the user's own test part shares subjects with another part."""
    if units.subjects is None or parts is None:
        return []
    subjects = np.array(units.subjects)
    seen = (parts == "test") & np.isin(subjects, subjects[parts != "test"])
    note = f"Test units left out because another part has their subject: {seen.sum():,}."
    return [note] if seen.any() else []


def _under_a_second_subject(
    units: ob.Units, original: Indices, usable: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Copies of one unit can share a role only if they are kept for a single subject."""
    if units.subjects is None:
        return np.zeros_like(usable)
    subjects, first = np.array(units.subjects), np.full(len(original), len(original) - 1)
    np.minimum.at(first, original[usable], np.flatnonzero(usable))
    return np.asarray(usable & (subjects != subjects[first[original]]))


def _too_many(*counts: int, total: int) -> bool:
    """So many equal units that keeping them together would itself change the figures."""
    return max(counts) > max(0.05 * total, 10)


def parts_of(texts: NDArray[np.str_]) -> NDArray[np.str_]:
    """train, validation or test for each, or "" for a word that means none of them."""
    words, place = np.unique(texts, return_inverse=True)
    return np.array([PARTS.get(plain(word), "") for word in words])[place]


def _classes(key: str, names: Sequence[str | int], units: ob.Units) -> list[str]:
    present = set(units.groups)
    spelt = {plain(group): group for group in sorted(present)}
    found = [n if n in present else spelt.get(plain(n), n) for n in map(str, names)]
    if absent := [name for name in found if name not in present]:
        raise ob.InputError(f"{key}: {ob.InputError.unknown('class', absent[0], present)}")
    return found


def _divide(
    units: ob.Units, parts: NDArray[np.str_], members: Indices, seed: int
) -> dict[str, Indices]:
    """Half of the test part calibrates. With no validation part, a sixth of train stands in."""
    train, validation, held_out = (
        shuffle(units, members[parts[members] == part], seed)
        for part in ("train", "validation", "test")
    )
    if not len(validation):
        groups = np.array(units.groups)[train]
        by_class = [train[groups == group] for group in np.unique(groups)]
        validation = np.concatenate([train[:0], *(each[1::6] for each in by_class)])
    half = len(held_out) // 2
    return {
        "train": np.setdiff1d(train, validation),
        "validation": validation,
        "calibration": held_out[:half],
        "test": held_out[half:],
    }
