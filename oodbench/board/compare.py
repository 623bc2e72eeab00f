"""Two rows of one table, compared on the same seeds and units."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from oodbench import tables
from oodbench.board.evidence import Sample, auroc_on, headlines, samples_of
from oodbench.board.finding import position
from oodbench.board.inference import LEVEL, Estimate
from oodbench.board.ranks import least_leads
from oodbench.board.resampling import placements
from oodbench.board.sections import ranked, section_of
from oodbench.errors import InputError
from oodbench.labels import labelled
from oodbench.report import Report
from oodbench.tables import Table

UNITS_SHOWN = 10
FEWEST_CLUSTERS = 5  # with fewer, a jackknife cannot show how a group's units vary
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
    one, other = (
        [s for s in own if s.result.seed in seeds] for own in samples_of(rows, report.out)
    )
    ours, theirs = headlines(one), headlines(other)
    metrics = {
        name: _difference(ours[name], theirs[name], names, LEVEL, name.startswith(LOWER_IS_BETTER))
        for name in ours
        if name in theirs
    }
    # AUROC takes the test that makes the tiers: its interval for this pair alone, and its winner
    # from the whole table.
    if metrics["auroc"]["interval"]:
        leads = least_leads([ours["auroc"], theirs["auroc"]])
        metrics["auroc"] |= _judged(leads[0, 1], -leads[1, 0], names, False)
    wins = section_of(report)["wins"]
    winners = [names[n] for n in (0, 1) if wins[places[n]][places[1 - n]] == "1"]
    metrics["auroc"] |= {
        "winner": next(iter(winners), None),
        "winner_alone": metrics["auroc"]["winner"],
    }
    groups, kinds = {}, tables.kinds(report)
    for kind in kinds:
        pairs = [p for p in zip(one, other, strict=True) if all(kind in s.result.groups for s in p)]
        if pairs:
            first_row, second_row = (auroc_on(own, kind) for own in zip(*pairs, strict=True))
            groups[kind] = _difference(first_row, second_row, names, LEVEL / len(kinds), False)
    return {
        "suite": report.suite,
        "protocol": rows[0].protocol,
        "methods": names,
        "seeds": seeds,
        "tiers": [row.tier for row in rows],
        "rank_intervals": [row.rank_interval for row in rows],
        "rows": len(named),
        "metrics": metrics,
        "groups": groups,
        "units": _disagreements(one, other),
    }


def _difference(
    one: Estimate, other: Estimate, names: Sequence[str], level: float, lower_wins: bool
) -> dict[str, Any]:
    difference = one - other
    found = {
        "means": [one.mean, other.mean],
        "difference": difference.mean,
        "clusters": round(difference.clusters),
    }
    if round(difference.clusters) < FEWEST_CLUSTERS:
        return found | {"interval": None, "winner": None}
    return found | _judged(*difference.interval(level), names, lower_wins)


def _judged(low: float, high: float, names: Sequence[str], lower_wins: bool) -> dict[str, Any]:
    winner = None if low <= 0 <= high else names[bool(low > 0) == lower_wins]
    return {"interval": [max(float(low), -1), min(float(high), 1)], "winner": winner}


def _disagreements(*rows: Sequence[Sample]) -> list[dict[str, Any]]:
    """By the share of the known test units that each is ranked above. One unit shows its copies."""
    shares: dict[tuple[str, str, str], list[list[float]]] = defaultdict(lambda: [[], []])
    for side, samples in enumerate(rows):
        for sample in samples:
            roster, tested = sample.roster, sample.roster.tested
            found = placements(sample.own["score"][tested], sample.known)
            columns = (roster.columns["id"], roster.kinds, roster.clusters)
            units = zip(*(column[tested].tolist() for column in columns), strict=True)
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
        neither = "neither, once corrected" if each.get("winner_alone") else "neither"
        return [name, *means, f"{each['difference']:+.3f}", interval, each["winner"] or neither]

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
    auroc, seeds = found["metrics"]["auroc"], len(found["seeds"])
    scope = (
        f"over {seeds} seeds and the test units" if seeds > 1 else "over the test units of one seed"
    )
    if auroc["winner"]:
        said = f"{auroc['winner']} has the higher AUROC, {scope}."
    elif auroc["winner_alone"]:
        said = (
            f"Their AUROCs cannot be told apart in the test of all the table's {found['rows']} "
            f"rows. If you chose this pair before you saw the table, {auroc['winner_alone']} has "
            f"the higher, {scope}."
        )
    else:
        said = f"Their AUROCs cannot be told apart, {scope}."
    ranks = " and ".join("{} to {}".format(*ends) for ends in found["rank_intervals"])
    return f"{said} Their tiers are {' and '.join(map(str, found['tiers']))}, and ranks {ranks}."
