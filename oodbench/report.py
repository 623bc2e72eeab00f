"""Results summarised over seeds, for one suite and one protocol."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

from oodbench.results import FORMAT, Result


@dataclass(frozen=True)
class Summary:
    """A metric over the seeds where it has a value. One seed gives no standard deviation."""

    mean: float | None
    std: float | None
    per_seed: list[float | None]

    @classmethod
    def of(cls, per_seed: list[float | None]) -> "Summary":
        values = [value for value in per_seed if value is not None]
        return cls(
            fmean(values) if values else None, stdev(values) if values[1:] else None, per_seed
        )


@dataclass(frozen=True)
class Row:
    """One method, with one choice of settings and code, on each of its seeds."""

    results: list[Result]

    @property
    def method(self) -> str:
        return self.results[0].method

    @property
    def seeds(self) -> list[int]:
        return [result.seed for result in self.results]

    @cached_property
    def metrics(self) -> dict[str, Summary]:
        names = dict.fromkeys(name for result in self.results for name in result.metrics)
        return {name: Summary.of([r.metrics.get(name) for r in self.results]) for name in names}

    def to_json(self) -> dict[str, Any]:
        per_seed = ("thresholds", "timings", "shifts", "scorer_report")
        stored = [result.model_dump(include=set(per_seed)) for result in self.results]
        return {
            "method": self.method,
            "seeds": self.seeds,
            "settings": self.results[0].settings,
            "metrics": {name: vars(summary) for name, summary in self.metrics.items()},
            "pretrained": self.results[0].pretrained,
            "trained_on": self.results[0].trained_on,
            "averages": self.results[0].averages,
            **{name: [result[name] for result in stored] for name in per_seed},
        }


@dataclass(frozen=True)
class Report:
    """The rows of one protocol, best AUROC first, and why any other method failed."""

    suite: str
    rows: list[Row]
    failures: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, suite: str, results: Iterable[Result], failures: dict[str, str]) -> "Report":
        variants: dict[str, dict[int, Result]] = defaultdict(dict)
        for result in results:
            variants[result.variant][result.seed] = result
        rows = [Row(list(by_seed.values())) for by_seed in variants.values()]
        rows.sort(key=lambda row: (-(row.metrics["auroc"].mean or 0), row.method))
        return cls(suite, rows, failures)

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
        first = self.rows[0].results[0] if self.rows else None
        return {
            "format": FORMAT,
            "suite": self.suite,
            "protocol": first and first.protocol.id,
            "units": first and first.units,
            "groups": first and first.groups,
            "too_short": first and first.too_short,
            "notes": self.notes,
            "rows": [row.to_json() for row in self.rows],
            "failures": [{"method": m, "error": error} for m, error in self.failures.items()],
        }
