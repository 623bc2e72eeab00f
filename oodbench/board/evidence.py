"""The stored test units of one table's rows, read once for its statistics and its figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from oodbench import unit_tables
from oodbench.board.inference import Estimate
from oodbench.board.resampling import Array, Resampler, Side
from oodbench.kinds import clean_and_known, kinds_of, rejections
from oodbench.report import Row
from oodbench.results import Result


@dataclass(frozen=True)
class Roster:
    """One seed's test units, as all the methods on one encoder share them."""

    tested: Array  # which rows of a result's table they are
    columns: unit_tables.Columns
    kinds: Array
    clusters: Array

    @classmethod
    def of(cls, table: unit_tables.Columns) -> "Roster":
        tested = table["role"] == "test"
        columns = {name: table[name][tested] for name in unit_tables.DESCRIPTIVE if name in table}
        # A shifted unit has its source's id.
        ids = columns["id"].astype(str)
        copy_of = columns.get("copy_of", ids).astype(str)
        clusters = np.where(copy_of == "", ids, copy_of)
        return cls(tested, columns, kinds_of(columns).astype(str), clusters)

    @cached_property
    def positive(self) -> Array:
        return np.asarray(self.kinds != "")


@dataclass(frozen=True)
class Sample:
    """One result's test units."""

    result: Result
    roster: Roster
    own: unit_tables.Columns  # the score, and any times to rejection
    everyone: Side

    @cached_property
    def known(self) -> Side:
        return self.everyone[~self.roster.positive]

    @cached_property
    def unknown(self) -> Side:
        return self.everyone[self.roster.positive]

    def rejected(self, alpha: str) -> Array:
        levels = self.result.thresholds[alpha].levels
        return rejections(self.own["score"], self.roster.columns["prediction"], levels)


class Evidence:
    def __init__(self, rows: Sequence[Row], out: Path) -> None:
        results = [result for row in rows for result in row.results]
        rosters: dict[str, Roster] = {}
        own = []
        for result in results:
            own.append(unit_tables.read_own(result, out))
            if (name := result.unit_list or result.unit_scores) not in rosters:
                rosters[name] = Roster.of(unit_tables.read(result, out))
        self.resampler = Resampler(roster.clusters for roster in rosters.values())
        bundles = {name: self.resampler.bundles(each.clusters) for name, each in rosters.items()}
        samples = []
        for result, columns in zip(results, own, strict=True):
            roster = rosters[name := result.unit_list or result.unit_scores]
            columns = {column: values[roster.tested] for column, values in columns.items()}
            samples.append(Sample(result, roster, columns, Side(columns["score"], bundles[name])))
        remaining = iter(samples)
        self.rows = [[next(remaining) for _ in row.results] for row in rows]
        self._clusters: dict[tuple[int, bytes], int] = {}

    def headlines(self, row: Sequence[Sample]) -> dict[str, Estimate]:
        draw, first = self.resampler, row[0].roster
        known, unknown = self._count(first, ~first.positive), self._count(first, first.positive)

        def accuracy(sample: Sample) -> Array:
            columns, clean = (
                sample.roster.columns,
                clean_and_known(sample.roster.columns["label"], sample.roster.kinds),
            )
            return draw.mean(
                sample.everyone.bundles[clean], (columns["label"] == columns["prediction"])[clean]
            )

        fewer = min(known, unknown)
        found = {
            "auroc": _estimate(row, "auroc", lambda s: draw.auroc(s.known, s.unknown), fewer),
            "fpr95": _estimate(row, "fpr95", lambda s: draw.fpr95(s.known, s.unknown), fewer),
            "accuracy": _estimate(row, "accuracy", accuracy, known),
        }
        for alpha in row[0].result.thresholds:
            for name, count in {"detection_rate": unknown, "false_alarm_rate": known}.items():

                def rate(sample: Sample, alpha: str = alpha, name: str = name) -> Array:
                    side = sample.roster.positive == (name == "detection_rate")
                    return draw.mean(sample.everyone.bundles[side], sample.rejected(alpha)[side])

                found[f"{name}@{alpha}"] = _estimate(row, f"{name}@{alpha}", rate, count)
        return found

    def auroc_on(self, row: Sequence[Sample], kind: str) -> Estimate:
        row = [sample for sample in row if kind in sample.result.groups]
        clusters = self._count(row[0].roster, row[0].roster.kinds == kind) if row else 0

        def changes(sample: Sample) -> Array:
            return self.resampler.auroc(sample.known, sample.everyone[sample.roster.kinds == kind])

        return _estimate(row, f"auroc/{kind}", changes, clusters)

    def _count(self, roster: Roster, chosen: Array) -> int:
        if (key := (id(roster), np.packbits(chosen).tobytes())) not in self._clusters:
            self._clusters[key] = len(np.unique(roster.clusters[chosen]))
        return self._clusters[key]


def _estimate(
    row: Sequence[Sample], metric: str, changes: Callable[[Sample], Array], clusters: int
) -> Estimate:
    values = {sample.result.seed: sample.result.metrics.get(metric) or 0.0 for sample in row}
    return Estimate(values, {sample.result.seed: changes(sample) for sample in row}, clusters)
