"""Two rows of one table, compared on the same seeds and units."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from oodbench import tables
from oodbench.board.evidence import Evidence, Sample
from oodbench.board.finding import position
from oodbench.board.inference import LEVEL, Estimate
from oodbench.board.resampling import placements
from oodbench.board.sections import ranked
from oodbench.errors import InputError
from oodbench.labels import labelled
from oodbench.report import Report
from oodbench.tables import Table

UNITS_SHOWN = 10
FEWEST_CLUSTERS = 5  # with fewer, resampling cannot show how a group's units vary
LOWER_IS_BETTER = ("fpr95", "false_alarm_rate")


def compare(report: Report, first: str, second: str) -> dict[str, Any]:
    """Each difference is the first row's figure less the second's."""
    places = [position(report, name) for name in (first, second)]
    if places[0] == places[1]:
        raise InputError("name two different rows")
    named = labelled(ranked(report))
    names, rows = zip(*(named[n] for n in places), strict=True)
    if not (seeds := sorted({*rows[0].seeds} & {*rows[1].seeds})):
        raise InputError(f"{names[0]} and {names[1]} share no seed; run both on the same ones")
    evidence = Evidence(rows, report.out)
    one, other = ([s for s in samples if s.result.seed in seeds] for samples in evidence.rows)
    ours, theirs = evidence.headlines(one), evidence.headlines(other)
    kinds = tables.kinds(report)
    groups = {
        kind: (evidence.auroc_on(one, kind), evidence.auroc_on(other, kind)) for kind in kinds
    }
    return {
        "suite": report.suite,
        "protocol": rows[0].protocol,
        "methods": names,
        "seeds": seeds,
        "tiers": [row.tier for row in rows],
        "metrics": {
            name: _difference(
                ours[name], theirs[name], names, LEVEL, name.startswith(LOWER_IS_BETTER)
            )
            for name in ours
            if name in theirs
        },
        "groups": {
            kind: _difference(*pair, names, LEVEL / len(groups), False)
            for kind, pair in groups.items()
            if pair[0].values
        },
        "units": _disagreements(one, other),
    }


def _difference(
    one: Estimate, other: Estimate, names: Sequence[str], level: float, lower_wins: bool
) -> dict[str, Any]:
    difference = one - other
    low, high = difference.interval(level)
    found = {
        "means": [one.mean, other.mean],
        "difference": difference.mean,
        "clusters": difference.clusters,
    }
    if difference.clusters < FEWEST_CLUSTERS:
        return found | {"interval": None, "winner": None}
    winner = None if low <= 0 <= high else names[(low > 0) == lower_wins]
    return found | {"interval": [max(low, -1), min(high, 1)], "winner": winner}


def _disagreements(*rows: Sequence[Sample]) -> list[dict[str, Any]]:
    """By the share of the known test units that each is ranked above. One unit shows its copies."""
    shares: dict[tuple[str, str, str], list[list[float]]] = defaultdict(lambda: [[], []])
    for side, samples in enumerate(rows):
        for sample in samples:
            roster, found = sample.roster, placements(sample.everyone.scores, sample.known.scores)
            units = zip(
                roster.columns["id"], roster.kinds.tolist(), roster.clusters.tolist(), strict=True
            )
            for unit, share in zip(units, found.tolist(), strict=True):
                shares[unit][side].append(share)
    means = {unit: [fmean(each) for each in pair] for unit, pair in shares.items() if all(pair)}
    means = {unit: pair for unit, pair in means.items() if pair[0] != pair[1]}
    shown: dict[str, dict[str, Any]] = {}
    for unit in sorted(means, key=lambda unit: (-abs(means[unit][0] - means[unit][1]), unit)):
        shown.setdefault(unit[2], {"id": unit[0], "kind": unit[1], "above_known": means[unit]})
    return list(shown.values())[:UNITS_SHOWN]


def tables_of(found: dict[str, Any]) -> list[Table]:
    one, other = found["methods"]

    def cells(name: str, each: dict[str, Any]) -> list[str]:
        interval = (
            "{:+.3f} to {:+.3f}".format(*each["interval"]) if each["interval"] else "too few units"
        )
        means = (f"{mean:.3f}" for mean in each["means"])
        return [name, *means, f"{each['difference']:+.3f}", interval, each["winner"] or "neither"]

    header = [one, other, "Difference", "95% interval", "Better"]
    units = [
        [u["id"], u["kind"] or "(known)", *(f"{x:.2f}" for x in u["above_known"])]
        for u in found["units"]
    ]
    return [
        Table(
            f"{found['suite']}: {one} less {other}",
            ["Metric", *header],
            [cells(*item) for item in found["metrics"].items()],
        ),
        Table(
            "AUROC by group, with intervals corrected for their number",
            ["Group", *header],
            [cells(*item) for item in found["groups"].items()],
        ),
        Table(
            "Where they disagree most: the share of known units ranked below",
            ["Unit", "Group", one, other],
            units,
        ),
    ]


def verdict(found: dict[str, Any]) -> str:
    winner, seeds = found["metrics"]["auroc"]["winner"], len(found["seeds"])
    said = f"{winner} has the higher AUROC" if winner else "Their AUROCs cannot be told apart"
    scope = (
        f"over {seeds} seeds and the test units" if seeds > 1 else "over the test units of one seed"
    )
    tiers = " and ".join(str(tier or "none") for tier in found["tiers"])
    return f"{said}, {scope}. Corrected for all the table's methods, their tiers are {tiers}."
