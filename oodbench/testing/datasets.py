"""The contract of a dataset. It is tried on the data itself, which is read twice."""

from dataclasses import replace

import numpy as np

from oodbench.choice import Choice
from oodbench.components import Dataset
from oodbench.isolation import isolated
from oodbench.testing.outcome import Failed, Outcome, run_checks
from oodbench.units import POOL, ROLES, UNKNOWN, Split, Units


def contract(choice: Choice[Dataset]) -> list[Outcome]:
    trial = _Trial(choice)
    return run_checks(
        choice,
        {"units": trial.loads, "split": trial.splits},
        {
            "repeatability": trial.repeatability,
            "seeds": trial.seeds,
            "scaling from training units alone": trial.scaling,
        },
    )


class _Trial:
    def __init__(self, choice: Choice[Dataset]) -> None:
        self.choice = choice

    def loads(self) -> str:
        self.choice.create().sources()
        self.units = self.choice.create().load()
        if not isinstance(self.units, Units):
            raise Failed(f"load() must return ob.Units, not a {type(self.units).__name__}")
        self.units.check()
        return f"{len(self.units.ids):,} in {len(set(self.units.groups))} groups"

    def splits(self) -> str:
        self.split = self._split(self.units, 0)
        self.split.check(self.units)
        unknown = int((self.split.labels(self.units)[self.split.test] == UNKNOWN).sum())
        counts = ", ".join(f"{len(self.split.role(role)):,} {role}" for role in ROLES)
        return f"{counts}, of which {unknown:,} are unknown"

    def repeatability(self) -> None:
        if self.choice.create().load().digest != self.units.digest:
            raise Failed("load() gives other units each time; sort any files, and seed any draws")
        if _roles(self._split(self.units, 0)) != _roles(self.split):
            raise Failed("split() gives another split for the same seed; draw from `seed` alone")

    def seeds(self) -> str:
        other = self._split(self.units, 1)
        other.check(self.units)
        if list(other.classes) != list(self.split.classes):
            raise Failed("the known classes change with the seed, so seeds cannot share a row")
        return "all seeds get one split" if _roles(other) == _roles(self.split) else ""

    def scaling(self) -> None:
        held_out = np.zeros(len(self.units.ids), dtype=bool)
        held_out[np.concatenate([self.split.calibration, self.split.test])] = True
        rows = np.array(self.units.rows)
        rows[np.repeat(held_out, np.diff(self.units.bounds))] += np.ones(1, rows.dtype)
        other = self._split(replace(self.units, rows=rows), 0)
        same = (
            np.allclose(vars(other)[n], vars(self.split)[n], 1e-9, 0) for n in ("centre", "scale")
        )
        if _roles(other) == _roles(self.split) and not all(same):
            raise Failed("the centre or the scale depends on calibration or test units: a leak")

    def _split(self, units: Units, seed: int) -> Split:
        with isolated(seed, "split"):
            split = self.choice.create().split(units, seed)
        if not isinstance(split, Split):
            raise Failed(f"split() must return an ob.Split, not a {type(split).__name__}")
        return split.without_short_units(units)


def _roles(split: Split) -> list[list[int]]:
    return [split.role(role).tolist() for role in (*ROLES, POOL)]
