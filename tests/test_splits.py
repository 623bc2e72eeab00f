from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import oodbench as ob
from oodbench.toolkit.splits import standard_split
from oodbench.units import ROLES

SIZES = {"LOCA": 200, "SGTR": 210, "MSLB": 201, "FLB": 100, "MD": 30}
KNOWN = list(SIZES)[:4]


@pytest.fixture
def units():
    groups = [group for group, size in SIZES.items() for _ in range(size)]
    rows = np.random.default_rng(0).normal(5, 3, (len(groups), 3)).astype(np.float32)
    return ob.Units(rows=rows, ids=[f"run{i}" for i in range(len(groups))], groups=groups)


@pytest.mark.parametrize("seed", range(4))
def test_the_papers_counts_with_every_unit_used_once(units, seed):
    split = standard_split(units, KNOWN, seed)
    split.check(units)
    assert [len(split.role(role)) for role in ROLES] == [355, 71, 142, 143 + 30]
    assert sorted(np.concatenate([split.role(role) for role in ROLES])) == list(range(741))
    trained = Counter(units.groups[unit] for unit in split.train)
    assert trained == {"LOCA": 100, "SGTR": 105, "MSLB": 100, "FLB": 50}


def test_the_draw_follows_the_seed_and_the_ids_but_not_their_order(units):
    def calibration(units, seed):
        return {units.ids[unit] for unit in standard_split(units, KNOWN, seed).calibration}

    backwards = ob.Units(rows=units.rows[::-1], ids=units.ids[::-1], groups=units.groups[::-1])
    assert calibration(units, 0) == calibration(backwards, 0) != calibration(units, 1)


def test_calibration_and_test_are_exchangeable(units):
    # Dealt without regard to class, a class's count in calibration is hypergeometric.
    splits = [standard_split(units, KNOWN, seed) for seed in range(200)]
    counts = [sum(units.groups[unit] == "FLB" for unit in s.calibration) for s in splits]
    assert np.mean(counts) == pytest.approx(40 * 142 / 285, abs=0.7)
    assert np.std(counts) == pytest.approx(2.94, abs=0.5)


def test_standardisation_comes_from_training_units_alone(units):
    train = standard_split(units, KNOWN, 0).train
    rows = np.full_like(units.rows, 1e6)
    rows[train] = units.rows[train]
    rows[train, 2] = 0.1
    split = standard_split(replace(units, rows=rows), KNOWN, 0)
    np.testing.assert_allclose(split.centre, rows[train].mean(axis=0, dtype=float))
    np.testing.assert_allclose(split.scale, [*rows[train, :2].std(axis=0, dtype=float), 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"test": np.append(s.test, s.train[0])}, "at most once"),
        (
            lambda s: {"train": np.append(s.train, 740), "test": s.test[:-1]},
            "unknown class in train",
        ),
        (lambda s: {"calibration": []}, "no known unit is left for calibration"),
        (lambda s: {"train": s.train[:100]}, "class 'SGTR'"),
    ],
)
def test_a_leaky_or_empty_split_is_refused(units, change, message):
    split = standard_split(units, KNOWN, 0)
    with pytest.raises(ob.InputError, match=message):
        replace(split, **change(split)).check(units)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ids": ["a", "a"]}, "two units have the id 'a'"),
        ({"groups": ["x"]}, "one entry a unit"),
        ({"groups": [0, 1]}, "must be text"),
        ({"lengths": [1, 1]}, "own 2 rows, but 3 came"),
        ({"rows": np.array([[0], [np.nan], [0]])}, "unit 'b' holds a missing"),
    ],
)
def test_inconsistent_units_are_refused(change, message):
    good = {"rows": np.zeros((3, 1)), "ids": ["a", "b"], "groups": ["x", "y"], "lengths": [1, 2]}
    with pytest.raises(ob.InputError, match=message):
        ob.Units(**good | change).check()
