"""Checks that each stored figure follows from the stored unit scores."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oodbench import unit_tables
from oodbench.board.pages import build
from oodbench.components import Calibrator
from oodbench.digests import digest
from oodbench.errors import PLUGIN_FAULTS, InputError, describe
from oodbench.evaluation import count_units
from oodbench.metrics import compute_metrics
from oodbench.registry import Registry
from oodbench.results import Result, read_all
from oodbench.unit_tables import calibration_scores


def verify(out: Path) -> tuple[int, list[str]]:
    """The number of results, and a line about each fault. Nothing is written in `out`."""
    (results, problems), registry = read_all(out), Registry()
    if not (count := len(results) + len(problems)):
        raise InputError(f"{out}: no stored results here; `oodbench run SUITE` makes some")
    rosters: dict[tuple[str, int], dict[Path, str]] = defaultdict(dict)
    for result in results:
        file = result.file(out)
        if problem := result.damaged_file(out):
            problems.append(problem)
            continue
        try:
            table = unit_tables.read(result, out)
            rosters[result.protocol.id, result.seed][file] = _roster(result, table)
            problems += [f"{file}: {fault}" for fault in _faults(result, table, registry)][:3]
        except PLUGIN_FAULTS as error:
            problems.append(f"{file}: its units cannot be evaluated: {describe(error)}")
    for found in rosters.values():
        (usual, votes), *others = Counter(found.values()).most_common()
        tied = any(count == votes for _, count in others)
        problems += [
            f"{file}: its units differ from those of other results of this protocol and seed"
            for file, roster in found.items()
            if tied or roster != usual
        ]
    for name, text in {} if problems else build(out).texts.items():
        if not ((out / name).is_file() and (out / name).read_text(encoding="utf-8") == text):
            problems.append(f"{out / name}: is not current; run `oodbench leaderboard`")
    return count, problems


def _roster(result: Result, table: unit_tables.Columns) -> str:
    """Which shifted units are kept depends on the trained model, so they are left out."""
    clean = ~np.isin(table.get("kind", np.full(len(table["id"]), "")), list(result.shifts))
    units = [table[name][clean].tolist() for name in ("id", "role", "group", "label")]
    return digest(units, result.classes, result.units.get("train"), result.units.get("validation"))


def _faults(result: Result, table: unit_tables.Columns, registry: Registry) -> Iterator[str]:
    counted = count_units(table)
    if counted["groups"] != result.groups or counted["units"].items() - result.units.items():
        yield f"it counts {result.units} and {result.groups}, but its table holds {counted}"
    levels = {float(alpha): threshold.levels for alpha, threshold in result.thresholds.items()}
    recomputed = compute_metrics(table, levels, result.averages)
    # Results from before units were shared also lack some of today's metrics.
    for name in sorted(recomputed.keys() - result.metrics.keys()) if result.unit_list else ():
        yield f"the metric {name} is missing"
    for name, stored in result.metrics.items():
        found = recomputed.get(name)
        if found != stored and (found is None or stored is None or abs(found - stored) > 1e-9):
            yield f"{name} is stored as {stored}, but its unit scores give {found}"
    parameters = dict(result.settings["calibrator"])
    try:
        calibrator = registry.find("calibrators", parameters.pop("name")).cls(**parameters)
    except InputError:
        return  # a contributor's own, which is not installed here
    assert isinstance(calibrator, Calibrator)
    strata = calibration_scores(table, len(result.classes) if calibrator.by_class else None)
    # A threshold between two scores moves when they are shortened.
    rough = len(table["score"]) > unit_tables.EXACT_UP_TO
    for alpha, stored_levels in levels.items():
        for scores, level in zip(strata, stored_levels, strict=True):
            value = calibrator.threshold(scores.copy(), alpha).value
            if not math.isclose(value, level, rel_tol=1e-3 if rough else 1e-9):
                yield f"its threshold at {alpha} is {level}, but its scores give {value}"
