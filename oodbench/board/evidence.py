"""The stored units of one table's rows, read once for its statistics and its figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from oodbench import unit_tables
from oodbench.board import resampling
from oodbench.board.clusters import bundles_of, clusters_of, dominant
from oodbench.board.inference import Estimate, effective_count
from oodbench.board.resampling import Array, Jackknife, Measured, Side
from oodbench.kinds import clean_and_known, kinds_of
from oodbench.report import Row
from oodbench.results import Result


@dataclass(frozen=True)
class Members:
    """Some of a roster's units."""

    rows: Array  # of a result's table
    bundles: Array
    dominant: Array
    clusters: float  # how many of equal size would tell as much, leaving out a dominant one

    def side(self, column: Array) -> Side:
        return Side(column[self.rows], self.bundles, self.dominant)


@dataclass(frozen=True)
class Roster:
    """One seed's calibration and test units, as all the methods on one encoder share them."""

    columns: unit_tables.Columns
    clusters: Array
    bundles: Array
    _by_kind: dict[str, Members] = field(default_factory=dict)

    @cached_property
    def tested(self) -> Array:
        return np.asarray(self.columns["role"] == "test")

    @cached_property
    def kinds(self) -> Array:
        return kinds_of(self.columns).astype(str)

    @property
    def known(self) -> Members:
        return self.of_kind("")

    @cached_property
    def unknown(self) -> Members:
        return self._members(self.tested & (self.kinds != ""))

    @cached_property
    def clean(self) -> Members:
        return self._members(self.tested & clean_and_known(self.columns["label"], self.kinds))

    @cached_property
    def calibration(self) -> Members:
        # The threshold is never set again without a dominant cluster, so none is set apart.
        return self._members(~self.tested & (self.kinds == ""), set_apart=False)

    def of_kind(self, kind: str) -> Members:
        if kind not in self._by_kind:
            self._by_kind[kind] = self._members(self.tested & (self.kinds == kind))
        return self._by_kind[kind]

    def _members(self, chosen: Array, set_apart: bool = True) -> Members:
        clusters = self.clusters[chosen]
        apart = dominant(clusters) & set_apart
        sizes = np.unique(clusters[~apart], return_counts=True)[1]
        count = float(effective_count(sizes / sizes.sum()))
        return Members(np.flatnonzero(chosen), self.bundles[chosen], apart, count)


@dataclass(frozen=True)
class Sample:
    """One result's units."""

    result: Result
    roster: Roster
    own: unit_tables.Columns  # the score, and any times to rejection

    @property
    def known(self) -> Array:
        return np.asarray(self.own["score"][self.roster.known.rows])

    @property
    def unknown(self) -> Array:
        return np.asarray(self.own["score"][self.roster.unknown.rows])

    def excess(self, alpha: str) -> Array:
        """How far each unit's score is above its threshold."""
        levels = np.array(self.result.thresholds[alpha].levels)
        own = levels[self.roster.columns["prediction"]] if len(levels) > 1 else levels
        with np.errstate(over="ignore"):  # an infinite excess still has the right sign
            return np.asarray(self.own["score"] - own)


def samples_of(rows: Sequence[Row], out: Path) -> list[list[Sample]]:
    """Each row's units, on each of its seeds."""

    def list_of(result: Result) -> str:
        return result.unit_list or result.unit_scores

    holders = {list_of(result): result for row in rows for result in row.results}
    tables = [unit_tables.read(result, out) for result in holders.values()]
    clusters = [clusters_of(table) for table in tables]
    shared = ({n: table[n] for n in unit_tables.DESCRIPTIVE if n in table} for table in tables)
    rosters = dict(zip(holders, map(Roster, shared, clusters, bundles_of(clusters)), strict=True))
    return [
        [Sample(r, rosters[list_of(r)], unit_tables.read_own(r, out)) for r in row.results]
        for row in rows
    ]


def headlines(row: Sequence[Sample]) -> dict[str, Estimate]:
    """The metrics that get an interval."""
    scores = [sample.own["score"] for sample in row]
    rosters = [sample.roster for sample in row]
    right = [each.columns["label"] == each.columns["prediction"] for each in rosters]
    both = [(each.known, each.unknown) for each in rosters]
    estimate = partial(_estimate, row)
    found = {
        "auroc": estimate("auroc", resampling.auroc, scores, both),
        "fpr95": estimate("fpr95", resampling.fpr95, scores, both),
        "accuracy": estimate("accuracy", resampling.mean, right, [(r.clean,) for r in rosters]),
    }
    for alpha in row[0].result.thresholds:
        excess = [sample.excess(alpha) for sample in row]
        for name, sides in {
            f"detection_rate@{alpha}": [(each.unknown, each.calibration) for each in rosters],
            f"false_alarm_rate@{alpha}": [(each.known, each.calibration) for each in rosters],
        }.items():
            found[name] = estimate(name, resampling.rejected, excess, sides)
    return found


def auroc_on(row: Sequence[Sample], kind: str) -> Estimate:
    """Every one of these seeds must have units of that kind."""
    sides = [(sample.roster.known, sample.roster.of_kind(kind)) for sample in row]
    scores = [sample.own["score"] for sample in row]
    return _estimate(row, f"auroc/{kind}", resampling.auroc, scores, sides)


def _estimate(
    row: Sequence[Sample],
    metric: str,
    measure: Callable[..., Measured],
    columns: Sequence[Array],
    sides: Sequence[Sequence[Members]],
) -> Estimate:
    """For each seed, `columns` has a value for every unit, and `sides` has the units to measure."""
    by_seed = {}
    for sample, column, members in zip(row, columns, sides, strict=True):
        found = Jackknife.of(measure, *(each.side(column) for each in members))
        if (stored := sample.result.metrics.get(metric)) is not None:
            # So that an interval holds the figure that is shown beside it, to the last digit.
            found = replace(found, values=found.values - found.values[0] + stored)
        by_seed[sample.result.seed] = found
    return Estimate.of(by_seed, min(each.clusters for members in sides for each in members))
