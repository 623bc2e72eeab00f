"""Columns, labels and layouts that would give a wrong figure are refused, whatever their names."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from ruamel.yaml import YAML
from sklearn import datasets

import oodbench as ob
from oodbench_datasets.arrays import Arrays, Precomputed
from oodbench_datasets.image_files import read_file
from oodbench_datasets.image_sets import ImageFolder
from oodbench_datasets.own_tables import CsvRuns, LongTable
from support import cached

Y = np.arange(300) // 100
RUNS, STEPS = 30, 20
RUN_Y = np.repeat(np.arange(RUNS) // 10, STEPS)


def draws():
    return np.random.default_rng(0)


def noise(y):
    return pd.DataFrame(draws().normal(size=(len(y), 2)), columns=["x", "z"]).assign(label=y)


def table(frame, **options):
    frame.to_csv("data.csv", index=False)
    return LongTable(path="data.csv", **{"known": [0, 1]} | options)


def advice(action):
    """Each line of YAML that the refusal offers, as a suite would read it."""
    with pytest.raises(ob.InputError) as refusal:
        action()
    lines = re.findall(r"`(\w+: [^`]+)`", str(refusal.value))
    return [YAML(typ="safe").load(line) for line in lines]


ROW_LEAKS = {
    "the class": Y,
    "a recoding": np.array([7.5, -1, 3])[Y],
    "one-hot": (Y == 1).astype(int),
    "a flag for the unknowns": Y == 2,
    "codes that one label lumps": np.where(Y == 2, 2 + np.arange(300) % 3, Y),
    "an id with gaps": draws().integers(1, 9, 300).cumsum(),
    "a falling id": 10**4 - draws().integers(1, 9, 300).cumsum(),
    "ids from a wide range": np.sort(draws().choice(10**6, 300, replace=False)),
    "ids in a range for each class": 10**4 * Y + draws().integers(1, 9, 300).cumsum(),
    "ids of five rows each": np.repeat(draws().integers(1, 9, 60).cumsum(), 5),
    "a jittered clock": np.arange(300) + draws().normal(0, 0.1, 300),
    "a clock whose jitter is as large as its step": np.arange(300) + draws().normal(0, 1, 300),
    "irregular times": draws().exponential(1, 300).cumsum(),
    "ids of unequal size": 20 * Y + np.sort(draws().integers(20, size=(3, 100))).ravel(),
    "two codes for each class": np.array([[5, 1], [2, 9], [7, 3]])[Y, np.arange(300) % 2],
    "the class, with three slips": np.where(np.arange(300) % 100 == 0, (Y + 1) % 3, Y),
    "a flag with one slip": (Y == 2) ^ (np.arange(300) == 5),
    "a severity for the unknowns": (Y == 2)
    * draws().choice([0.25, 0.5, 1], 300, p=[0.8, 0.1, 0.1]),
    "the class, with -1 for missing": np.where(np.arange(300) % 20 == 0, -1, Y),
    "dates": 20240101 + 200 * Y + draws().integers(28, size=300),
    "irregular Unix times": 1.7e18 + 1e9 * draws().exponential(1, 300).cumsum(),
}


@pytest.mark.parametrize("leak", ROW_LEAKS)
def test_a_column_that_gives_the_class_away_is_refused_until_it_is_settled(leak):
    ordered = noise(Y).assign(w=ROW_LEAKS[leak])
    for frame in (ordered, ordered.sample(frac=1, random_state=0)):
        ignore, _, measured = advice(table(frame).load)
        assert table(frame, **ignore).load().channels == ["x", "z"]
        assert table(frame, **measured).load().channels == ["w", "x", "z"]
    x = ordered[["x", "w", "z"]].to_numpy(float)
    np.savez("data.npz", x=x, y=Y)
    assert advice(Arrays(path="data.npz", known=[0, 1]).load) == [
        {"ignore": [1]},
        {"measured": [1]},
    ]
    assert (Arrays(path="data.npz", known=[0, 1], ignore=[1]).load().rows == x[:, ::2]).all()


TICKS = np.arange(RUNS * STEPS) + draws().normal(0, 0.1, RUNS * STEPS)
RUN_LEAKS = {
    "the class": RUN_Y,
    "nanoseconds": (1.7e18 + 1e7 * TICKS).astype(np.int64),
    "microseconds": 1e4 * TICKS,
    "a clock that starts again for each class": TICKS - 10 * STEPS * RUN_Y,
    "runs side by side": 1000 * RUN_Y + TICKS - np.arange(RUNS).repeat(STEPS) * STEPS,
    "jitter as large as the step": TICKS + draws().normal(0, 1, RUNS * STEPS),
    "the class, from the fault's onset": RUN_Y * (np.arange(RUNS * STEPS) % STEPS > 4),
    "a totaliser": draws().exponential(1, RUNS * STEPS).cumsum(),
    "an id for each run": draws().integers(1, 9, RUNS).cumsum().repeat(STEPS),
}


def runs_with(column):
    return noise(RUN_Y).assign(run=np.arange(RUNS).repeat(STEPS), w=column)


@pytest.mark.parametrize("leak", RUN_LEAKS)
def test_the_same_in_runs(leak):
    assert advice(table(runs_with(RUN_LEAKS[leak]), window=5).load)[0] == {"ignore": ["w"]}


def test_a_clock_is_seen_in_shuffled_runs_and_stops_the_command(cli, write):
    frame = runs_with(RUN_LEAKS["microseconds"]).sample(frac=1, random_state=0)
    for (label, run), rows in frame.groupby(["label", "run"]):
        Path(f"runs/{label}").mkdir(parents=True, exist_ok=True)
        rows.to_csv(f"runs/{label}/{run}.csv", index=False)
    dataset = "dataset: {name: csv-runs, path: runs, known: [0, 1], window: 5}"
    result = cli("run", write("own.yaml", f"{dataset}\nencoder: mlp\nscorers: [msp]"))
    assert (result.exit_code, cached("train")) == (2, set())
    assert "`ignore: ['w']`" in result.output


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer"])
def test_real_tables_are_read_however_they_are_sorted(name):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    telling = frame.corrwith(frame.target).abs().drop("target").idxmax()
    for order in (["target"], [telling], ["target", telling]):
        units = table(frame.sort_values(order), label="target").load()
        assert len(units.channels) == frame.shape[1] - 1


def test_measurements_that_separate_the_classes_perfectly_are_read():
    random = draws()
    frame = noise(Y).assign(
        apart=random.normal(20 * Y),
        whole=random.normal(20 * Y, 2).round(),
        converted=(1.8 * random.normal(20 * Y, 2).round()).round(),
        large=(1e5 * random.normal(7 * Y)).round(),
        flat=2 * Y + random.random(300),
        still=np.where(Y == 2, random.normal(size=300), 0),
    )
    assert len(table(frame).load().channels) == 8
    steps = np.tile(np.arange(STEPS), RUNS)
    frame = runs_with((1 + RUN_Y) * steps + random.normal(0, 0.1, len(steps))).assign(
        level=random.normal(100 * RUN_Y),
        setting=random.normal(10 * RUN_Y[::STEPS]).repeat(STEPS),
        offset=random.normal(0, 1000, RUNS).repeat(STEPS) + random.normal(size=len(steps)),
    )
    assert len(table(frame, window=5).load().channels) == 6


def test_padding_is_refused_until_it_is_settled():
    x, y = draws().normal(size=(30, 40, 2)), np.arange(30) % 3
    x[y < 2, 10:] = 0
    np.savez("data.npz", x=x, y=y)
    options = {"path": "data.npz", "known": [0, 1], "window": 5}
    padded, measured = advice(Arrays(**options).load)
    units = Arrays(**options | padded).load()
    assert units.lengths == [10, 10, 40] * 10
    assert (units.rows_of(1) == x[1, :10]).all()
    assert Arrays(**options | measured).load().lengths == [40] * 30


def readers(labels):
    """Each reader of twenty units a label, as a function of its options."""
    y = np.repeat(labels, 20)
    frame = noise(y)
    frame.to_csv("data.csv", index=False)
    np.savez("data.npz", x=frame[["x", "z"]], features=frame[["x", "z"]], y=y)
    for number, label in enumerate(y):
        Path("files", label).mkdir(parents=True, exist_ok=True)
        frame.iloc[[number], :2].to_csv(f"files/{label}/{number}.csv", index=False)
        Image.new("L", (8, 8), number).save(f"files/{label}/{number}.png")
    return [
        (LongTable, {"path": "data.csv"}),
        (Arrays, {"path": "data.npz"}),
        (Precomputed, {"path": "data.npz", "unseen": True}),
        (CsvRuns, {"path": "files", "window": 1}),
        (ImageFolder, {"path": "files", "size": 8}),
    ]


@pytest.mark.parametrize(
    ("odd", "settled"), [("01", {"0": 20, "1": 40, "2": 20}), ("NA", {"0": 20, "1": 20, "2": 20})]
)
def test_a_doubtful_label_stops_every_reader(odd, settled):
    for cls, options in readers(["0", "1", "2", odd]):

        def classes(cls=cls, options=options, **more):
            dataset = cls(known=[0, 1], **options, **more)
            dataset.split(units := dataset.load(), 0)
            return pd.Series(units.groups).value_counts().to_dict()

        mended, meant = advice(classes)
        assert (classes(**mended), classes(**meant)[odd]) == (settled, 20)


@pytest.mark.parametrize("odd", ["?", "nan", "N/A", "-", "None", "+1", "1e0", np.nan])
def test_other_doubtful_labels(odd):
    np.savez("data.npz", x=draws().normal(size=(80, 2)), y=np.repeat([0, 1, 2, odd], 20))
    dataset = Arrays(path="data.npz", known=[0, 1])
    assert "relabel" in advice(lambda: dataset.split(dataset.load(), 0))[0]


def test_a_class_that_the_suite_lists_is_meant():
    dataset = table(noise(np.array(["none", "leak", "crack"])[Y]), known=["none", "leak"])
    assert dataset.split(dataset.load(), 0).classes == ["none", "leak"]


@pytest.mark.parametrize(
    ("shape", "window"), [((80, 6, 100), 5), ((80, 6, 100), None), ((80, 60, 40), 5)]
)
def test_series_stored_with_channels_first(shape, window):
    x, y = draws().normal(size=shape).cumsum(axis=2), np.arange(80) % 3
    np.savez("first.npz", x=x, y=y)
    np.savez("last.npz", x=x.transpose(0, 2, 1), y=y)

    def load(path, **options):
        return Arrays(path=path, known=[0, 1], window=window, **options).load()

    first, last = advice(lambda: load("first.npz"))
    assert load("first.npz", **first).digest == load("last.npz", **last).digest
    if shape[1] < shape[2]:
        assert load("last.npz").rows.shape[-1] == 6


def test_a_very_wide_table_is_read():
    x = draws().normal(size=(6, 8000))
    units = table(pd.DataFrame(x).add_prefix("c").assign(label=[0, 1] * 3)).load()
    assert (units.rows[:, units.channels.index("c7999")] == x[:, -1]).all()


def test_a_workbook_is_named_as_one():
    Path("runs/a").mkdir(parents=True)
    Path("runs/a/1.XLSX").write_bytes(b"PK\x03\x04\xff")
    for cls, path in [(LongTable, "runs/a/1.XLSX"), (CsvRuns, "runs")]:
        with pytest.raises(ob.InputError, match=r"1\.XLSX: is a spreadsheet workbook"):
            cls(path=path, known=[0, 1]).load()


@pytest.mark.parametrize("white", [65535, 4095])
def test_a_pgm_of_more_than_8_bits_is_read(white):
    levels = 4 * np.arange(64).reshape(8, 8)
    pixels = (levels * white / 255).round().astype(">u2")
    Path("a.pgm").write_bytes(f"P5 8 8 {white}\n".encode() + pixels.tobytes())
    assert (read_file(Path("a.pgm"), 8) == levels).all()


def test_of_equal_images_the_training_copy_stays():
    for part, shades in {"train": range(20), "test": range(15, 40)}.items():
        for shade in shades:
            Path("photos", part, "ab"[shade % 2]).mkdir(parents=True, exist_ok=True)
            Image.new("L", (8, 8), shade).save(f"photos/{part}/{'ab'[shade % 2]}/{shade}.png")
    np.savez("others.npz", images=np.array([0, 99], np.uint8).repeat(64).reshape(2, 8, 8))
    outliers = [{"name": "others", "path": "others.npz"}]
    units = ImageFolder(path="photos", size=8, outliers=outliers).load()
    parts = pd.Series(units.rows[:, 0, 0, 0]).groupby([i.split("/")[0] for i in units.ids])
    assert parts.agg(set).to_dict() == {
        "train": {*range(20)},
        "test": {*range(20, 40)},
        "others": {99},
    }
