"""The kinds of positive that a suite tests, and which of them a scorer may train on.

A kind is an unknown group, a shift, or the model's own errors. A family is a set of kinds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodbench.errors import InputError
from oodbench.units import UNKNOWN

ERRORS = "errors"  # clean known units that the model gets wrong
SEEN, UNSEEN = "seen", "unseen"


def kinds_of(table: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    """Why each unit is a positive, or "" for a negative. Only the `oms` task needs a column."""
    return table.get("kind", np.where(table["label"] == UNKNOWN, table["group"], ""))


def clean_and_known(labels: NDArray[Any], kinds: NDArray[Any]) -> NDArray[Any]:
    """The units on which accuracy is measured."""
    return np.asarray((labels != UNKNOWN) & ((kinds == "") | (kinds == ERRORS)))


def rejections(
    scores: NDArray[Any], predictions: NDArray[Any], levels: Sequence[float]
) -> NDArray[Any]:
    """`levels` is one threshold, or one for each predicted class."""
    return np.asarray(scores > (np.take(levels, predictions) if len(levels) > 1 else levels[0]))


@dataclass(frozen=True)
class Kinds:
    names: Sequence[str]
    families: Mapping[str, str]  # for each kind that has one
    pooled: Sequence[str]  # those that the training pool holds

    def __post_init__(self) -> None:
        # Each becomes the end of a metric's name, as in auroc/far.
        names = [*self.names, *set(self.families.values())]
        names += [SEEN, UNSEEN] if self.pooled else []
        if clashes := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(
                f"{clashes[0]!r} names two things among the unknown groups, shifts and families, "
                f"or is one of {ERRORS}, {SEEN} and {UNSEEN}; rename it"
            )

    def handed(self, trains_on: Sequence[str] | None) -> list[str]:
        """The pooled kinds that these kinds or families select."""
        if not self.pooled:
            raise InputError("it trains on outliers, but this suite sets none aside in a `pool`")
        if trains_on is None:
            return list(self.pooled)
        valid = {*self.pooled, *(self.families[k] for k in self.pooled if k in self.families)}
        for name in trains_on:
            if name not in valid:
                raise InputError.unknown("kind or family in the pool", name, valid)
        return [kind for kind in self.pooled if {kind, self.families.get(kind)} & {*trains_on}]

    def averages(self, trained_on: Sequence[str]) -> dict[str, list[str]]:
        """The sets of kinds that a row is summed up over. Errors keep a column of their own.

        A row that trains on none gets the suite's division, so that it can be compared.
        """
        averages: dict[str, list[str]] = {}
        for kind, family in sorted(self.families.items()):
            averages.setdefault(family, []).append(kind)
        seen = set(trained_on or self.pooled)
        if set(self.pooled) - {ERRORS}:
            others = [kind for kind in self.names if kind != ERRORS]
            averages[SEEN] = [kind for kind in others if kind in seen]
            averages[UNSEEN] = [kind for kind in others if kind not in seen]
        return {name: kinds for name, kinds in averages.items() if kinds}
