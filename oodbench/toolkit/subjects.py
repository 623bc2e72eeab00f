"""Deals whole subjects to the roles, so that every tested unit comes from a new subject.

Unknown units are tested only if their subject is, so that they are as new as the known ones.
In the same way, the pool comes only from subjects of the validation role.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set

import numpy as np
from numpy.typing import NDArray

from oodbench.errors import InputError
from oodbench.units import POOL, ROLES, Indices, Units

FEWEST_HELD_OUT = 3  # one subject calibrates, and an interval needs two that are tested
ADVICE = "; gather more, or if new subjects are not what you will meet, write `subject: none`"


def deal_subjects(
    units: Units,
    known: Sequence[str],
    seed: int,
    members: Indices,
    pooled: Sequence[str] = (),
    parts: NDArray[np.str_] | None = None,
) -> dict[str, Indices]:
    """The four roles and the pool, from these known and unknown units.

    Where the user has divided the data, `parts` says train, validation or test for every unit.
    A subject then serves only in the earliest part that it is in.
    """
    subjects, groups = np.array(units.subjects), np.array(units.groups)
    part_of: dict[str, str] = defaultdict(str)
    if parts is not None:
        for part in ("test", "validation", "train"):
            part_of |= dict.fromkeys(subjects[parts == part].tolist(), part)
        members = members[parts[members] == [part_of[s] for s in subjects[members].tolist()]]
    groups_of: dict[str, set[str]] = defaultdict(set)
    for subject, group in zip(subjects[members].tolist(), groups[members].tolist(), strict=True):
        groups_of[subject].add(group)

    order = _spread_by_class(groups_of, set(known), seed)
    role_of = _by_shares(order, seed) if parts is None else _by_parts(order, part_of, seed)
    for subject in groups_of.keys() - set(order):  # those with no known unit
        role_of[subject] = "validation" if groups_of[subject] <= set(pooled) else "test"
    needed_in = dict.fromkeys(groups[members].tolist(), "test")
    needed_in |= dict.fromkeys(pooled, "validation") | dict.fromkeys(known, "train")
    _cover(needed_in, role_of, groups_of, part_of, order, seed)
    if empty := [role for role in ROLES if role not in map(role_of.get, order)]:
        raise InputError(f"there are too few subjects: none is left for {empty[0]}{ADVICE}")

    roles = np.array([role_of[subject] for subject in subjects[members].tolist()])
    is_known, in_pool = np.isin(groups[members], known), np.isin(groups[members], pooled)
    dealt = {role: members[is_known & (roles == role)] for role in ROLES}
    dealt["test"] = members[~in_pool & (roles == "test")]
    dealt[POOL] = members[in_pool & (roles == "validation")]
    return {role: np.sort(chosen) for role, chosen in dealt.items()}


def _shuffled(subjects: Iterable[str], seed: int | str) -> list[str]:
    return sorted(subjects, key=lambda name: hashlib.sha256(f"{seed}/{name}".encode()).digest())


def _spread_by_class(groups_of: Mapping[str, Set[str]], known: Set[str], seed: int) -> list[str]:
    """The subjects with known units, in a random order of which any stretch has a fair mix."""
    holders = Counter(group for groups in groups_of.values() for group in groups & known)
    by_rarest_class = defaultdict(list)
    for subject in _shuffled(groups_of, seed):
        if classes := groups_of[subject] & known:
            by_rarest_class[min(classes, key=lambda name: (holders[name], name))].append(subject)
    places = {
        s: (n + 0.5) / len(own) for own in by_rarest_class.values() for n, s in enumerate(own)
    }
    return sorted(places, key=places.__getitem__)


def _by_shares(order: Sequence[str], seed: int) -> dict[str, str]:
    """Half of the subjects train, a tenth validate, and the rest are held out."""
    validating = max(len(order) // 10, 1)
    training = min(len(order) // 2, len(order) - validating - FEWEST_HELD_OUT)
    if training < 1:
        raise InputError(
            f"the known units come from {len(order)} subjects, but keeping each subject in one "
            f"role takes at least {FEWEST_HELD_OUT + 2}{ADVICE}"
        )
    role_of = dict.fromkeys(order, "train") | dict.fromkeys(order[training:], "validation")
    return role_of | _held_out(order[training + validating :], seed)


def _by_parts(order: Sequence[str], part_of: Mapping[str, str], seed: int) -> dict[str, str]:
    """With no validation part, a sixth of the training subjects stand in."""
    role_of = {subject: part_of[subject] for subject in order}
    train, test = ([s for s in order if part_of[s] == part] for part in ("train", "test"))
    if len(test) < FEWEST_HELD_OUT:
        raise InputError(
            f"the test part needs known units from {FEWEST_HELD_OUT} subjects that are in no "
            f"other part, but has them from {len(test)}; divide the data by subject, or if new "
            "subjects are not what you will meet, write `subject: none`"
        )
    if "validation" not in role_of.values():
        role_of |= dict.fromkeys(train[-max(len(train) // 6, 1) :], "validation")
    return role_of | _held_out(test, seed)


def _held_out(subjects: Sequence[str], seed: int) -> dict[str, str]:
    """A second draw, regardless of class, makes calibration and test subjects exchangeable."""
    order = _shuffled(subjects, f"{seed}/held out")
    return dict.fromkeys(order, "test") | dict.fromkeys(order[: len(order) // 2], "calibration")


def _cover(
    needed_in: Mapping[str, str],
    role_of: dict[str, str],
    groups_of: Mapping[str, Set[str]],
    part_of: Mapping[str, str],
    with_known: Sequence[str],
    seed: int,
) -> None:
    """Exchange subjects until each group is in the role that needs it, so no seed loses a group."""
    holders = defaultdict(list)
    for subject in _shuffled(groups_of, f"{seed}/cover"):
        for group in groups_of[subject]:
            holders[group].append(subject)
    settled: set[str] = set()
    for group in sorted(holders, key=lambda name: (len(holders[name]), name)):
        role = needed_in[group]
        # Nothing crosses the user's own division.
        allowed = {"", "test"} if role == "test" else {"", "train", role}
        able = [s for s in holders[group] if part_of[s] in allowed]
        able = [s for s in able if role_of[s] == role or s not in settled]
        if not able:
            raise InputError(f"no subject that has {group!r} can be spared for {role}{ADVICE}")
        chosen = min(able, key=lambda s: (role_of[s] != role, s not in settled))
        if role_of[chosen] != role and chosen in with_known:
            others = (s for s in with_known if role_of[s] == role and s not in settled)
            if other := next((s for s in others if part_of[s] == part_of[chosen]), None):
                role_of[other] = role_of[chosen]
        role_of[chosen] = role
        settled.add(chosen)
