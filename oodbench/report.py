"""Results summarised over seeds, for one suite."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from oodbench.results import Result

if TYPE_CHECKING:
    from pandas import DataFrame

JSON_FORMAT = 1  # of what `--json` prints


@dataclass(frozen=True)
class Summary:
    """A metric over the seeds where it has a value. One seed gives no standard deviation."""

    mean: float | None
    std: float | None
    per_seed: list[float | None]

    @classmethod
    def of(cls, per_seed: list[float | None]) -> "Summary":
        values = [value for value in per_seed if value is not None]
        try:
            mean, std = fmean(values) if values else None, stdev(values) if values[1:] else None
        except OverflowError:  # a scorer may record any number
            mean, std = sum(value / len(values) for value in values), None
        return cls(mean, std, per_seed)

    @property
    def partial(self) -> str:
        """Such as "1 of 5 seeds", if only some seeds have a value."""
        seeds, missing = len(self.per_seed), self.per_seed.count(None)
        return f"{seeds - missing} of {seeds} seeds" if 0 < missing < seeds else ""


@dataclass(frozen=True)
class Row:
    """One method, with one choice of settings and code, on each of its seeds."""

    results: list[Result]
    tier: int | None = None  # among the rows of its report
    intervals: dict[str, list[float]] = field(default_factory=dict)  # 95%, of the headline metrics
    rank_interval: list[int] | None = None  # its best and worst rank by AUROC, 95% for all at once

    @property
    def method(self) -> str:
        return self.results[0].method

    @property
    def protocol(self) -> str:
        return self.results[0].protocol.id

    @property
    def seeds(self) -> list[int]:
        return [result.seed for result in self.results]

    @cached_property
    def metrics(self) -> dict[str, Summary]:
        names = dict.fromkeys(name for result in self.results for name in result.metrics)
        return {name: Summary.of([r.metrics.get(name) for r in self.results]) for name in names}

    @property
    def command(self) -> str:
        command = self.results[0].command
        return command and f"{command} --seeds {','.join(map(str, self.seeds))}"

    def seconds(self, step: str) -> float:
        """The mean for one seed. Tuning counts as fitting."""
        steps = ("fit", "tune") if step == "fit" else (step,)
        return fmean(sum(result.timings.get(s, 0.0) for s in steps) for result in self.results)

    def promise(self, alpha: str) -> str | None:
        """Whether the mean false-alarm rate is within alpha, or else its interval reaches it."""
        if (name := f"false_alarm_rate@{alpha}") not in self.intervals:
            return None
        if (self.metrics[name].mean or 0.0) <= float(alpha) + 1e-12:
            return "kept"
        return "within chance" if self.intervals[name][0] <= float(alpha) else "broken"

    def to_json(self) -> dict[str, Any]:
        per_seed = ("thresholds", "timings", "shifts", "encoder_report", "scorer_report", "tuning")
        stored = [result.model_dump(include=set(per_seed)) for result in self.results]
        return {
            "method": self.method,
            "protocol": self.protocol,
            "seeds": self.seeds,
            "settings": self.results[0].settings,
            "tier": self.tier,
            "rank_interval": self.rank_interval,
            "metrics": {
                name: vars(summary)
                | ({"interval": self.intervals[name]} if name in self.intervals else {})
                for name, summary in self.metrics.items()
            },
            "pretrained": self.results[0].pretrained,
            "trained_on": self.results[0].trained_on,
            "averages": self.results[0].averages,
            **{name: [result[name] for result in stored] for name in per_seed},
        }


@dataclass(frozen=True)
class Report:
    """A suite's rows, best AUROC first, and why any other method failed.

    A grid on the dataset may give several protocols. Their rows are then apart, in turn.
    """

    suite: str
    rows: list[Row]
    failures: dict[str, str] = field(default_factory=dict)
    out: Path = Path()  # where the results are stored

    @classmethod
    def of(
        cls, suite: str, results: Iterable[Result], failures: dict[str, str], out: Path = Path()
    ) -> "Report":
        variants: dict[tuple[str, str], dict[int, Result]] = defaultdict(dict)
        for result in results:
            variants[result.protocol.id, result.variant][result.seed] = result
        rows = [Row(list(by_seed.values())) for by_seed in variants.values()]
        order = list(dict.fromkeys(row.protocol for row in rows))
        rows.sort(
            key=lambda r: (order.index(r.protocol), -(r.metrics["auroc"].mean or 0), r.method)
        )
        return cls(suite, rows, failures, out)

    def by_protocol(self) -> list["Report"]:
        groups = groupby(self.rows, key=lambda row: row.protocol)
        return [replace(self, rows=list(rows)) for _, rows in groups]

    def to_frame(self) -> "DataFrame":
        """A pandas data frame with a row for each method and seed, and a column for each metric."""
        from pandas import DataFrame

        records = []
        for result in (result for row in self.rows for result in row.results):
            scorer = result.settings["scorer"] | (result.tuning.settings if result.tuning else {})
            settings = result.settings | {"scorer": scorer}
            records.append(
                {"method": result.method, "seed": result.seed, "protocol": result.protocol.id}
                | {name: math.nan if v is None else v for name, v in result.metrics.items()}
                | {f"{step}_seconds": seconds for step, seconds in result.timings.items()}
                | {f"{kind}.{n}": v for kind, own in settings.items() for n, v in own.items()}
            )
        return DataFrame(records)

    def unit_frame(self, method: str) -> "DataFrame":
        """A pandas data frame of one method's calibration and test units, on every seed."""
        import pandas

        from oodbench import unit_tables

        tables = [{"seed": r.seed} | unit_tables.read(r, self.out) for r in self[method].results]
        return pandas.concat(map(pandas.DataFrame, tables), ignore_index=True)

    def __repr__(self) -> str:
        from oodbench.summary import plain_text

        return plain_text(self)

    def __getitem__(self, method: str) -> Row:
        return {row.method: row for row in self.rows}[method]

    @property
    def notes(self) -> list[str]:
        """What a reader must know about the data and the thresholds."""
        if not self.rows:
            return []
        results = [result for row in self.rows for result in row.results]
        notes = list(dict.fromkeys(note for result in results for note in result.notes))
        if pretrained := {r.settings["encoder"]["name"] for r in results if r.pretrained}:
            notes.append(
                f"The encoder {' and '.join(sorted(pretrained))} was pretrained on other data."
            )
        if too_short := results[0].too_short:
            groups = ", ".join(f"{count} {group}" for group, count in too_short.items())
            total = sum(too_short.values())
            notes.append(f"Runs shorter than a window, left unscored: {total} ({groups}).")
        by_alpha: dict[str, Counter[str]] = defaultdict(Counter)
        for result in results:
            for alpha, threshold in result.thresholds.items():
                by_alpha[alpha][threshold.note] += 1
        for alpha, remarks in by_alpha.items():
            total = remarks.total()
            del remarks[""]
            if remarks:
                example = "" if len(remarks) == 1 else ", for example"
                notes.append(
                    f"At alpha {alpha}, in {remarks.total()} of {total} results{example}: "
                    + remarks.most_common(1)[0][0]
                )
        return notes

    def to_json(self) -> dict[str, Any]:
        first = self.rows[0].results[0] if len(self.by_protocol()) == 1 else None
        return {
            "format": JSON_FORMAT,
            "suite": self.suite,
            "protocol": first and first.protocol.id,
            "units": first and first.units,
            "groups": first and first.groups,
            "too_short": first and first.too_short,
            "notes": self.notes,
            "rows": [row.to_json() for row in self.rows],
            "failures": [{"method": m, "error": error} for m, error in self.failures.items()],
        }
