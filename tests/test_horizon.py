"""A run's score is the largest of its windows', so its length must not give its class away."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import oodbench as ob
from oodbench.toolkit.horizons import length_confound
from oodbench.toolkit.splits import standard_split
from oodbench_datasets import sensor_faults
from oodbench_datasets.nppad import Nppad
from support import cached, load_suite

KNOWN = ["a", "b"]
DATASET = {"name": "table", "path": "runs.csv", "known": KNOWN, "window": 5}


def noise(lengths):
    """Runs of the given lengths, by class."""
    groups = [group for group, own in lengths.items() for _ in own]
    lengths = np.concatenate(list(lengths.values())).tolist()
    rows = np.random.default_rng(0).normal(size=(sum(lengths), 2))
    return ob.Units(
        rows=rows, ids=list(map(str, range(len(groups)))), groups=groups, lengths=lengths
    )


def save(lengths, runs=120):
    units = noise({group: [length] * runs for group, length in lengths.items()})
    label, run = (np.repeat(each, units.lengths) for each in (units.groups, units.ids))
    pd.DataFrame(units.rows, columns=["x", "y"]).assign(label=label, run=run).to_csv("runs.csv")


def run(scorers=("random-control",), seeds=(0, 1), **options):
    return ob.run(
        dataset=DATASET | options, encoder="linear-probe", scorers=list(scorers), seeds=seeds
    )


def confound_of(units):
    return length_confound(units, standard_split(units, KNOWN, 0, window=5))


def chance_auroc(known, unknown):
    return (unknown[:, None] / (unknown[:, None] + known)).mean()


def test_noise_gets_a_half_unless_length_is_meant_to_count():
    save({"a": 12, "b": 12, "u": 100})
    cut, whole = run(["random-control", "mahalanobis"]), run(horizon="whole")["random-control"]
    assert [row.metrics["auroc"].mean for row in cut.rows] == pytest.approx([0.5, 0.5], abs=0.07)
    assert whole.metrics["auroc"].mean == pytest.approx(96 / (96 + 8), abs=0.05)
    assert cut["random-control"].results[0].protocol != whole.results[0].protocol
    assert len(cached("train")) == 2  # one for each seed, whatever the horizon


def test_a_horizon_that_cannot_work_stops_the_run():
    save({"a": 12, "b": 12, "u": 100}, runs=20)
    with pytest.raises(ob.InputError, match=r"AUROC 0\.85.*`horizon: 12`.*`horizon: whole`"):
        run(horizon=50)
    with pytest.raises(ob.InputError, match="at least the window, 5 rows"):
        run(horizon=4)
    assert not cached("train")


def test_a_plugins_runs_get_one_horizon_for_every_seed():
    random = np.random.default_rng(0)
    lengths = {g: random.integers(low, 3 * low, 40) for g, low in {"a": 9, "b": 9, "u": 30}.items()}

    class Mine(ob.Dataset):
        name = "mine"

        def load(self):
            return noise(lengths)

        def split(self, units, seed):
            return standard_split(units, KNOWN, seed, window=5)

    ob.run(dataset=Mine(), encoder="linear-probe", scorers="random-control", seeds=range(4))
    folders = (ob.folders.cache_folder() / "split" / key for key in cached("split"))
    ((horizon, note),) = {(split.horizon, *split.notes) for split in map(ob.Split.open, folders)}
    assert note.startswith(f"Runs are scored on their first {horizon} rows")
    a, b, unknown = (each.clip(max=horizon) - 4 for each in lengths.values())
    assert horizon > 9 and chance_auroc(np.append(a, b), unknown) < 0.512


def test_lengths_that_are_alike_are_seldom_cut():
    random = np.random.default_rng(0)
    draws = ({group: random.integers(5, 60, 20) for group in "abu"} for _ in range(100))
    assert sum(confound_of(noise(lengths)) is not None for lengths in draws) <= 5


def test_a_long_and_a_short_group_do_not_cancel():
    found = confound_of(noise({"a": [24] * 20, "b": [24] * 20, "u": [14] * 20, "v": [44] * 20}))
    assert found.fair_horizon == 14


def test_long_training_runs_do_not_hide_short_test_runs():
    units = noise({"a": [100] * 500 + [12] * 5, "b": [100] * 500 + [12] * 5, "u": [100] * 10})
    short, long = (np.flatnonzero(np.array(units.lengths[:-10]) == n) for n in (12, 100))
    roles = {"train": long[1:], "validation": long[:1], "calibration": short[::2]}
    split = ob.Split(classes=KNOWN, window=5, test=[*short[1::2], *range(1010, 1020)], **roles)
    assert length_confound(units, split).fair_horizon == 12


@pytest.mark.parametrize(
    ("lengths", "options"),
    [
        ({"a": 60, "b": 60, "p": 8, "u": 60}, {"pool": ["p"]}),
        ({"a": 8, "b": 60, "c": 60, "u": 60}, {"known": ["a", "b", "c"], "horizon": 8}),
        ({"a": 8, "b": 60, "c": 60, "u": 8}, {"known": ["a", "b", "c"]}),
    ],
)
def test_tuning_compares_runs_over_one_horizon(lengths, options):
    save(lengths, runs=200)

    class Last(ob.Scorer):
        name, needs = "last", {"history"}
        power: int = 1

        def score(self, batch):
            return batch.elapsed**self.power

    report = run([{"name": Last, "tune": {"power": [1, 2]}}], seeds=[0], **options)
    assert set(report["last"].results[0].tuning.auroc.values()) == {0.5}


def test_random_numbers_are_uninformative_on_runs_in_which_nothing_changes():
    x = np.random.default_rng(0).normal(size=(600, 20, 2))
    x[2::3] = x[2::3, :1]
    np.savez("data.npz", x=x, y=np.arange(600) % 3)
    dataset = {"name": "arrays", "path": "data.npz", "known": [0, 1], "window": 2}
    report = ob.run(
        dataset=dataset, encoder="linear-probe", scorers="random-control", seeds=range(3)
    )
    assert report["random-control"].metrics["auroc"].mean == pytest.approx(0.5, abs=0.05)


def test_a_short_run_does_not_join_the_trajectories_that_it_starts():
    runs = {"stub": [1], "up": [1, 2, 3], "cut": [1, 2], "down": [1, 0]}
    rows, lengths = np.concatenate(list(runs.values()))[:, None], list(map(len, runs.values()))
    units = ob.Units(rows=rows, ids=runs, groups="aaaa", lengths=lengths)
    assert sensor_faults.distinct(units).ids == ["up", "down"]


def test_every_clean_nppad_run_reaches_the_horizon(real_data, monkeypatch):
    monkeypatch.setenv("OODBENCH_DATA", str(real_data))
    dataset = load_suite("nppad-clean").dataset.create()
    units = dataset.load()
    split = dataset.split(units, 0)
    assert min(units.lengths) == split.horizon
    assert set(split.sample_counts(units)[split.test]) == {126}
    assert (split.labels(units)[split.test] == -1).sum() == 387
    assert length_confound(units, replace(split, horizon=None))
    assert Nppad().horizon == "whole"
