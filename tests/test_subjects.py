"""The units of one person or machine never land on both sides of a split."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oodbench as ob
from oodbench.toolkit.splits import deal, standard_split
from oodbench.units import POOL, ROLES
from oodbench_datasets.arrays import Arrays, Precomputed
from oodbench_datasets.image_sets import ImageFolder
from oodbench_datasets.own_tables import CsvRuns, LongTable
from support import cached, unit_table

KNOWN = ["a", "b"]
LAYOUTS = {  # the classes of each subject; p is for the pool, and u, v and w are unknown
    "every class": ["abup"] * 10,
    "one class": [*"aaaaabbbbbuuvp"],
    "rare classes": ["ab", "a", "au", "av", "aw", "a", "ap", "b", "a", "a", "up", "a"],
    "the fewest": ["abup"] * 5,
}


def units_of(layout, each=3, part=lambda subject: ""):
    listed = [(s, group) for s, groups in enumerate(layout) for group in groups * each]
    return ob.Units(
        rows=np.random.default_rng(0).normal(size=(len(listed), 2)),
        ids=[f"{part(subject)}{n}" for n, (subject, _) in enumerate(listed)],
        groups=[group for _, group in listed],
        subjects=[f"s{subject}" for subject, _ in listed],
    )


def in_role(names, split, role):
    return {names[unit] for unit in split.role(role)}


def own_split(units, seed=0, **options):
    return Arrays(path=".", known=KNOWN, **options).split(units, seed)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_subject_has_one_role_and_no_seed_loses_a_class(layout):
    units, tested = units_of(LAYOUTS[layout]), set()
    for seed in range(30):
        for split in (own_split(units, seed, pool=["p"]), standard_split(units, KNOWN, seed)):
            subjects = [in_role(units.subjects, split, role) for role in ROLES]
            assert all(subjects) and sum(map(len, subjects)) == len(set.union(*subjects))
            assert in_role(units.groups, split, "train") == {*KNOWN}
            assert in_role(units.groups, split, "test") >= set(units.groups) - {*KNOWN, "p"}
            assert sum(np.isin(units.groups, KNOWN)) == sum(
                units.groups[unit] in KNOWN for role in ROLES for unit in split.role(role)
            )
            split.check(units)
        assert len(own_split(units, seed, pool=["p"]).pool)
        tested |= subjects[-1]
    assert len(tested) > 0.8 * len(LAYOUTS[layout])


def test_the_shares_of_ten_subjects():
    units = units_of(LAYOUTS["every class"])
    dealt = deal(units, KNOWN, 0, np.flatnonzero(np.isin(units.groups, KNOWN)))
    assert [len({units.subjects[unit] for unit in dealt[role]}) for role in ROLES] == [5, 1, 2, 2]


@pytest.mark.parametrize(
    ("layout", "message"),
    [(["abu"] * 4, "from 4 subjects.*at least 5"), (["a"] * 6 + ["bu"], "can be spared")],
)
def test_too_few_subjects_stop_the_run(layout, message):
    with pytest.raises(ob.InputError, match=f"{message}.*`subject: none`"):
        own_split(units_of(layout))


@pytest.mark.parametrize(
    ("role", "source"), [("test", "train"), ("test", "calibration"), (POOL, "test")]
)
def test_a_plugins_split_may_not_share_a_subject(role, source):
    units = units_of(LAYOUTS["every class"])
    split = own_split(units, pool=["p"])
    subject = units.subjects[split.role(source)[0]]
    stray = np.flatnonzero((np.array(units.subjects) == subject) & (np.array(units.groups) == "p"))
    with pytest.raises(ob.InputError, match=f"subject '{subject}' in both {source} and {role}"):
        replace(split, **{role: np.union1d(split.role(role), stray)}).check(units)


def test_a_users_test_part_loses_the_subjects_that_train():
    units = units_of(["abu"] * 10, part=lambda subject: "train/" if subject < 6 else "test/")
    shared = replace(units, subjects=[s.replace("s9", "s0") for s in units.subjects])
    split = own_split(shared)
    held_out = in_role(shared.subjects, split, "test") | in_role(
        shared.subjects, split, "calibration"
    )
    assert held_out == {"s6", "s7", "s8"}
    assert all(shared.ids[unit].startswith("train/") for unit in [*split.train, *split.validation])
    assert split.notes == ["Test units left out because another part has their subject: 9."]
    with pytest.raises(ob.InputError, match="divide the data by subject"):
        own_split(replace(units, subjects=[f"s{int(s[1]) % 5}" for s in units.subjects]))


def test_a_copy_under_a_second_subject_is_left_out():
    units = units_of(["abu"] * 10)
    units.rows[9::9] = units.rows[0]
    split = own_split(units, repeats="copies")
    assert [unit for role in ROLES for unit in split.role(role) if unit % 9 == 0] == [0]


def save_every_way():
    random, frames = np.random.default_rng(0), []
    for number in range(36):
        label, pump = "abu"[number % 3], f"P{number // 6:0{1 + number % 2}}"
        frame = pd.DataFrame(random.normal(size=(4, 2)), columns=["x", "y"])
        for folder in (f"nested/{label}/{pump}", f"flat/{label}", f"photos/{label}/{pump}"):
            Path(folder).mkdir(parents=True, exist_ok=True)
        frame.to_csv(f"nested/{label}/{pump}/{number}.csv", index=False)
        frame.assign(pump=pump).to_csv(f"flat/{label}/{number}.csv", index=False)
        pixels = random.integers(256, size=(8, 8), dtype=np.uint8)
        Image.fromarray(pixels).save(f"photos/{label}/{pump}/{number}.png")
        frames.append(frame.assign(label=label, pump=pump, run=number))
    long = pd.concat(frames)
    long.to_csv("runs.csv", index=False)
    rows = long.loc[0].drop(columns="run")
    rows.to_csv("rows.csv", index=False)
    rows.rename(columns={"pump": "Subject"}).to_csv("named.csv", index=False)
    x, y, pump = rows[["x", "y"]], rows.label.to_numpy(str), rows.pump.to_numpy(str)
    np.savez("data.npz", x=x, features=x, y=y, pump=pump)


def test_every_reader_takes_subjects():
    save_every_way()
    for dataset in [
        CsvRuns(path="nested", known=KNOWN, window=2, subject="folder"),
        CsvRuns(path="nested", known=KNOWN, window=2, subject=1),
        CsvRuns(path="flat", known=KNOWN, window=2, subject="Pump"),
        LongTable(path="runs.csv", known=KNOWN, window=2, subject="pump"),
        LongTable(path="rows.csv", known=KNOWN, subject="pump"),
        LongTable(path="named.csv", known=KNOWN),
        Arrays(path="data.npz", known=KNOWN, subject="pump"),
        Precomputed(path="data.npz", known=KNOWN, subject="pump", unseen=True),
        ImageFolder(path="photos", known=KNOWN, size=8, subject="folder"),
    ]:
        units = dataset.load()
        pairs = pd.crosstab(pd.Series(units.subjects), pd.Series(units.groups))
        assert (list(pairs.index), set(pairs.to_numpy().flat)) == ([f"p{n}" for n in range(6)], {2})
        assert "pump" not in units.channels
        assert units.digest != replace(units, subjects=None).digest
        dataset.split(units, 0).check(units)


@pytest.mark.parametrize(("cls", "path"), [(CsvRuns, "nested"), (ImageFolder, "photos")])
def test_a_folder_under_the_class_stops_the_run_until_it_is_explained(cls, path, cli, write):
    save_every_way()
    dataset = f"dataset: {{name: {cls.name}, path: {path}, known: [a, b]}}"
    result = cli("run", write("own.yaml", f"{dataset}\nencoder: mlp\nscorers: [msp]"))
    assert result.exit_code == 2 and not cached("train")
    assert "`subject: folder`" in result.output and "`subject: none`" in result.output
    assert cls(path=path, known=KNOWN, subject="none").load().subjects is None


def test_false_alarms_are_those_of_new_subjects():
    """Each subject has an offset, and the unknown class is just like the known ones."""
    random = np.random.default_rng(0)
    subject, y = np.arange(1200) // 120, np.arange(1200) % 4
    x = 3 * random.normal(size=(10, 6))[subject] + random.normal(size=(1200, 6))
    np.savez("data.npz", x=x, y=y, subject=subject)
    dataset = {"name": "arrays", "path": "data.npz", "known": [0, 1, 2]}
    options = {"encoder": "linear-probe", "seeds": range(10)}
    by_subject = ob.run(dataset=dataset, scorers="knn", **options)["knn"]
    mixed = ob.run(dataset=dataset | {"subject": "none"}, scorers="knn", out="mixed", **options)
    alarms = [row.metrics["false_alarm_rate@0.05"].mean for row in (by_subject, mixed["knn"])]
    assert alarms[0] > 0.1 and alarms[1] < 0.07
    # Unknown units of training subjects would look familiar, in the test set or in a trial.
    assert by_subject.metrics["auroc"].mean == pytest.approx(0.5, abs=0.04)
    knn = {"name": "knn", "tune": {"k": [1, 2]}, "as": "tuned"}
    (tuned,) = ob.run(dataset=dataset, encoder="linear-probe", scorers=[knn])["tuned"].results
    assert list(tuned.tuning.auroc.values()) == pytest.approx([0.5, 0.5], abs=0.08)
    table = unit_table("knn")
    assert table["subject"] == [str(subject[int(unit)]) for unit in table["id"]]
    assert "subject" not in unit_table("knn", out=Path("mixed"))


def test_shifted_units_keep_their_subject():
    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    np.savez(
        "data.npz", x=y[:, None] + random.normal(size=(200, 2)), y=y, subject=np.arange(200) // 20
    )

    class Mirror(ob.Shift):
        name = "mirror"

        def apply(self, inputs, labels, model):
            return -inputs

    dataset = {"name": "arrays", "path": "data.npz", "known": [0, 1]}
    suite = {"task": "oms", "dataset": dataset, "encoder": "linear-probe", "shifts": [Mirror]}
    ob.run(suite | {"scorers": ["msp"]})
    table = unit_table("msp")
    assert "mirror" in table["kind"]
    assert table["subject"] == [str(int(unit) // 20) for unit in table["id"]]
