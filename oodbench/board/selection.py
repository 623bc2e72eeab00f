"""Compares the encoders of a grid by validation macro-F1, and names the one to select."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

from oodbench.report import Report
from oodbench.results import Result
from oodbench.tables import Table

# The second, by sample and not by unit, breaks ties in the first.
CRITERIA = ("validation_macro_f1", "validation_sample_macro_f1")


@dataclass(frozen=True)
class Candidate:
    setting: dict[str, str]  # what sets it apart
    quality: tuple[float, ...]

    @property
    def label(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.setting.items())


def candidates(results: Sequence[Result]) -> list[Candidate]:
    """Best first. There are none unless several encoders learnt the same classes and data."""
    if len({(r.protocol.data, *r.classes) for r in results}) > 1:
        return []
    reports: dict[str, dict[int, list[float]]] = {}  # by setting and by seed
    for result in results:
        if result.encoder_report.get(CRITERIA[0]) is not None:
            setting = {
                f"{kind}.{name}": value if isinstance(value, str) else json.dumps(value)
                for kind in ("dataset", "encoder")
                for name, value in result.settings[kind].items()
            }
            figures = [result.encoder_report.get(name) or 0.0 for name in CRITERIA]
            reports.setdefault(json.dumps(setting), {})[result.seed] = figures
    settings = [json.loads(text) for text in reports]
    seeds = set.intersection(*map(set, reports.values())) if reports else set()
    if len(settings) < 2 or not seeds:
        return []
    found = [
        Candidate(
            {n: v for n, v in setting.items() if any(other.get(n) != v for other in settings)},
            tuple(map(fmean, zip(*(by_seed[seed] for seed in seeds), strict=True))),
        )
        for setting, by_seed in zip(settings, reports.values(), strict=True)
    ]
    return sorted(found, key=lambda each: ([-figure for figure in each.quality], each.label))


def results_of(reports: Iterable[Report]) -> list[Result]:
    return [result for report in reports for row in report.rows for result in row.results]


def tables(results: Sequence[Result]) -> list[Table]:
    if not (found := candidates(results)):
        return []
    ranking = [[each.label, *(f"{figure:.4f}" for figure in each.quality)] for each in found]
    title = f"Encoders by validation macro-F1, which selects {found[0].label}"
    shown = [Table(title, ["Setting", "By unit", "By sample"], ranking)]
    if len(found[0].setting) > 1:
        by_value: dict[tuple[str, str], list[float]] = {}
        for each in found:
            for item in each.setting.items():
                by_value.setdefault(item, []).append(each.quality[0])
        cells = [
            [*item, *(f"{x:.3f}" for x in (fmean(f1), max(f1), pstdev(f1), max(f1) - fmean(f1)))]
            for item, f1 in sorted(by_value.items(), key=lambda pair: _natural(*pair[0]))
        ]
        header = ["Parameter", "Value", "Mean", "Peak", "Deviation", "Peak less mean"]
        shown.append(Table("Validation macro-F1 by unit, over the other parameters", header, cells))
    return shown


def _natural(name: str, value: str) -> tuple[str, int, str]:
    """Puts 32 before 128."""
    return name, len(value.partition(".")[0]), value
