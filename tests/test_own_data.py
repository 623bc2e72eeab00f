"""A user's own runs, tables and arrays, as people really save them."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench as ob
from oodbench.testing import check
from oodbench.toolkit.duplicates import originals
from oodbench.units import POOL, ROLES
from oodbench_datasets.arrays import Arrays, Precomputed
from oodbench_datasets.own_tables import CsvRuns, LongTable
from support import metrics_of

KNOWN = ["a", "b"]


def invent_runs():
    random = np.random.default_rng(0)
    return {
        (label, f"run{n}"): pd.DataFrame(
            (random.normal(size=(8 + n, 3)) + 4 * np.eye(3)[number]).round(4),
            columns=["Flow", "Pressure", "Temp"],
        )
        for number, label in enumerate("abC")
        for n in range(10)
    }


RUNS = invent_runs()
LONG = pd.concat(run.assign(run=f"{name}", label=label) for (label, name), run in RUNS.items())


def save_runs(save=lambda run, file: run.to_csv(file, index=False)):
    shutil.rmtree("runs", ignore_errors=True)
    for (label, name), run in RUNS.items():
        Path("runs", label).mkdir(parents=True, exist_ok=True)
        save(run, Path("runs", label, f"{name}.csv"))


def runs(**options):
    return CsvRuns(path="runs", known=KNOWN, window=5, **options)


def table(path="long.csv", **options):
    return LongTable(path=path, known=KNOWN, **{"window": 5, "run": ["label", "run"]} | options)


def as_csv(frame=lambda run: run, text=lambda text: text, encoding="utf-8", **options):
    def save(run, file):
        written = frame(run).to_csv(**{"index": False, "lineterminator": "\n"} | options)
        file.write_bytes(text(written).encode(encoding))

    return save


def with_times(name, pattern=None):
    def frame(run):
        times = pd.date_range("2024-01-12 23:59:30", periods=len(run), freq="10s")
        return run.assign(**{name: times.strftime(pattern) if pattern else times})

    return as_csv(frame)


RESAVED = {
    "semicolons": as_csv(sep=";"),
    "decimal commas": as_csv(sep=";", decimal=","),
    "quoted decimal commas": as_csv(decimal=","),
    "tabs, UTF-16": as_csv(sep="\t", encoding="utf-16"),
    "byte-order mark": as_csv(encoding="utf-8-sig"),
    "CRLF": as_csv(lineterminator="\r\n"),
    "CR": as_csv(lineterminator="\r"),
    "blank lines": as_csv(text=lambda t: "\n\n" + t.replace("\n", "\n\n \n,,\n")),
    "spaces": as_csv(text=lambda t: t.replace(",", " , ")),
    "exponents": as_csv(float_format="%.6e"),
    "quotes": as_csv(quoting=1),
    "closing commas": as_csv(text=lambda t: t.replace("\n", ",\n")),
    "index": as_csv(index=True),
    "reordered": as_csv(lambda run: run.sample(frac=1, axis=1, random_state=len(run))),
    "letter case": as_csv(lambda run: run.rename(columns=str.upper if len(run) % 2 else str.lower)),
    "ISO times": with_times("when"),
    "European times": with_times("Zeit", "%d.%m.%Y %H:%M:%S"),
    "US times": with_times("Timestamp", "%m/%d/%Y %I:%M:%S %p"),
    "seconds": as_csv(lambda run: run.assign(**{"Time (s)": 0.5 * run.index})),
    "epoch": as_csv(lambda run: run.assign(ts=1.7e9 + run.index**2)),
    "date and time": as_csv(
        lambda run: run.assign(date="2024-01-02", time=[f"1:{n:02}" for n in run.index])
    ),
    "repeated t": as_csv(lambda run: run.assign(t=run.index // 2)),
    "spaces before quotes": as_csv(quoting=1, text=lambda t: t.replace(",", ", ")),
    "label column": as_csv(lambda run: run.assign(label=1)),
    "Parquet": lambda run, file: run.to_parquet(file.with_suffix(".parquet")),
    "file names": lambda run, file: run.to_csv(file.with_name(file.name.upper()), index=False),
}


@pytest.mark.parametrize("form", RESAVED)
def test_resaved_runs_read_the_same(form):
    save_runs(RESAVED[form])
    Path("runs/a/._run0.csv").write_bytes(b"\x00\x05")
    units = runs().load()
    assert (units.channels, units.ids[0], units.groups[-1]) == (
        ["flow", "pressure", "temp"],
        "a/run0",
        "C",
    )
    np.testing.assert_array_equal(units.rows, np.concatenate(list(RUNS.values())))


HEADER = "Flow,Pressure,Temp\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,2,3\n\n,,\n1,,3\n", "line 5, column 'pressure': a value is missing"),
        (HEADER + "1,2,3\n1,2,NaN\n", "line 3, column 'temp': a value is missing"),
        (HEADER + "1,2,3\n1,2,err\n", "line 3, column 'temp': 'err' is not a number"),
        (HEADER + "1,2,inf\n1,2,3\n", "line 2, column 'temp': 'inf' is not a number"),
        (HEADER + "l/s,bar,K\n1,2,3\n", "line 2, column 'flow': 'l/s' is not a number"),
        (HEADER + "1,2,3\n1,2\n", "line 3, column 3: the line has 2 cells"),
        ("Flow,Temp\n1,2\n", "line 1: lacks column 'pressure'"),
        ("Flow,flow ,Temp\n1,2,3\n", "line 1: two columns are named 'flow'"),
        ("Test 7\n" + HEADER + "1,2,3\n", "line 1, column 1: is no header; if it is a title"),
        (
            "Test 7,,\n" + HEADER + "1,2,3\n",
            "line 1, column 2: has no name, so this is no header",
        ),
        ("1.5,2,3\n4,5,6\n", "line 1: holds numbers"),
        ("Flow;Pressure;Temp\n1.234;2;3\n", "line 2, column 'flow': the '.' in 1.234 could mark"),
        (HEADER + '1,"1,234",3\n', "line 2, column 'pressure': the ',' in 1,234 could mark"),
        ("Flow;Pressure;Temp\n1,5;2,5;1.234\n", "line 2, column 'temp': '1.234' is not a number"),
        ("time," + HEADER + "2,1,2,3\n1,1,2,3\n", "line 3, column 'time': time goes back"),
        ("time," + HEADER + "12:00,1,2,3\nTotal,1,2,3\n", "line 3, column 'time': 'Total' is not"),
        ("time," + HEADER + "2,1,2,3\n,1,2,3\n", "line 3, column 'time': a value is missing"),
        ("date,time," + HEADER + "2024-01-02,01:00,1,2,3\n2024-01-01,02:00,1,2,3\n", "goes back"),
        ("Flow,Pressure,Temp °C\n1,2,3\n", "not UTF-8 text"),
        ("", "holds no header"),
    ],
)
def test_an_ambiguous_file_is_named_with_its_line_and_column(text, message):
    save_runs()
    Path("runs/b/run3.csv").write_bytes(text.encode("cp1252"))
    with pytest.raises(ob.InputError, match=rf"run3\.csv.*{re.escape(message)}"):
        runs().load()


@pytest.mark.parametrize(
    ("save", "options"),
    [
        (as_csv(text=lambda t: "Test 7\n\n" + t), {"header_line": 3}),
        (
            as_csv(lambda run: run.assign(Note="°C"), encoding="cp1252"),
            {"ignore": ["note"], "encoding": "cp1252"},
        ),
        (as_csv(lambda run: run.assign(Time=run.index)[::-1]), {"time": "Time"}),
        (as_csv(lambda run: run.assign(t=run.index).sample(frac=1, random_state=0)), {"time": "t"}),
        (as_csv(lambda run: run.assign(n=run.index)), {"channels": ["Temp", "flow", "pressure"]}),
    ],
)
def test_an_option_settles_what_was_refused(save, options):
    save_runs(save)
    with pytest.raises(ob.InputError):
        runs().load()
    np.testing.assert_array_equal(runs(**options).load().rows, np.concatenate(list(RUNS.values())))


def test_a_long_table_is_the_same_data_as_a_folder():
    save_runs()
    LONG.to_csv("long.csv", index=False, sep=";", decimal=",")
    LONG.assign(time=LONG.index).sample(frac=1, random_state=0).to_parquet("long.parquet")
    assert (
        runs().load().digest
        == table().load().digest
        == table("long.parquet", time="time").load().digest
    )


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (LONG, {"run": "run"}, r"line 127, column 'label'.*`run: \[label, run\]`"),
        (LONG, {"ignore": ["flwo"]}, "ignore: unknown column 'flwo'; did you mean 'flow'"),
        (LONG, {"window": None}, "needs a `window`"),
        (LONG, {"label": "lable"}, "did you mean 'label'"),
        (
            pd.concat([LONG, LONG[:1].assign(label="A")]),
            {},
            "line 377, column 'label': 'A' and 'a'",
        ),
        (
            pd.concat([LONG, LONG[:1].assign(run=None)]),
            {},
            "line 377, column 'run': a value is missing",
        ),
    ],
)
def test_a_bad_long_table(frame, options, message):
    frame.to_csv("long.csv", index=False)
    with pytest.raises(ob.InputError, match=message):
        table(**options).load()


def test_rows_of_a_table_are_the_same_data_as_arrays():
    rows = LONG.drop(columns="run").reset_index(drop=True)
    rows.assign(ID=np.random.default_rng(0).permutation(1000)[: len(rows)]).to_csv(
        "long.csv", index=False
    )
    np.savez("data.npz", X=rows.iloc[:, :3], y=rows.label.to_numpy(str))
    assert (
        table(window=None, run="run").load().digest
        == Arrays(path="data.npz", known=KNOWN).load().digest
    )


def test_own_data_runs_with_no_code(write):
    save_runs()
    text = "dataset: {name: csv-runs, path: ../runs/, known: [A, b], window: 5, step_seconds: 2}\n"
    text += "encoder: {name: supcon-tcn, steps: 30, width: 8}\nscorers: [knn]\n"
    report = ob.run(write("suites/own.yaml", text + "calibrator: {name: conformal, alpha: 0.25}"))
    assert metrics_of(report)["knn"]["auroc/C"] == [1]
    assert metrics_of(report)["knn"]["time_to_rejection_median@0.25"] == [8]


def test_each_dataset_keeps_the_contract():
    save_runs()
    LONG.to_csv("long.csv", index=False)
    np.savez("data.npz", x=LONG.iloc[:, :3], features=LONG.iloc[:, :3], y=LONG.label.to_numpy(str))
    for dataset in (
        runs(),
        table(),
        *(cls(path="data.npz", known=KNOWN, unseen=True) for cls in (Arrays, Precomputed)),
    ):
        check(dataset)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": [1]}, "has no array `x`, only data"),
        ({"features": [[1]]}, "its dataset is `precomputed`"),
        ({"x": [[1, 2], [3, np.nan]], "y": [0, 1]}, r"x\[1, 1\] is missing"),
        ({"x": [[1], [2]], "y": [0]}, "one entry for each of 2 samples"),
        ({"x": [[1], [2]], "y": [0, 0.5]}, r"y\[1\] is 0.5"),
        ({"x": [[1], [2]], "y": np.array([0, "a"], object)}, r"astype\(str\)"),
        ({"x": [[1], [2]], "y": [0, 1], "split": ["train", "dev"]}, r"split\[1\] is dev"),
    ],
)
def test_bad_arrays(arrays, message):
    np.savez("data.npz", **arrays)
    with pytest.raises(ob.InputError, match=message):
        Arrays(path="data.npz", known=[0, 1]).load()


@pytest.mark.parametrize("seed", range(8))
def test_copies_never_land_on_both_sides_of_a_split(seed):
    random = np.random.default_rng(seed)
    sources, lengths = random.integers(90, size=150), random.integers(2, 9, size=150)
    distinct = random.normal(size=(90, 8, 2))
    labels = np.where(random.random(150) < 0.1, random.integers(4, size=150), sources % 4)
    parts = random.choice(["train/", "test/"], 150) if seed % 2 else [""] * 150
    units = ob.Units(
        rows=np.concatenate([distinct[s, :n] for s, n in zip(sources, lengths, strict=True)]),
        ids=[f"{part}{n}" for n, part in enumerate(parts)],
        groups=list(map(str, labels)),
        lengths=lengths.tolist(),
    )
    long_enough = lengths >= 3
    assert (sources[originals(units, 3)] == sources).all()
    split = CsvRuns(path=".", known=[0, 1], pool=[2], window=3, repeats="copies").split(units, seed)
    split.check(units)
    by_role = [set(sources[split.role(role)]) for role in (*ROLES, POOL)]
    assert sum(map(len, by_role)) == len(set.union(*by_role))
    if seed % 2:
        assert all(
            units.ids[unit].startswith("test/") for unit in [*split.calibration, *split.test]
        )
        assert all(
            units.ids[unit].startswith("train/") for unit in [*split.train, *split.validation]
        )
    else:
        both = (labels < 2) & np.isin(sources, sources[long_enough & (labels == 3)])
        assert sum(len(split.role(r)) for r in ROLES) == (long_enough & (labels != 2) & ~both).sum()


def test_rows_that_repeat_by_chance_keep_the_guarantee():
    y = np.arange(3000) % 3
    np.savez(
        "data.npz", x=(np.eye(3)[y] + np.random.default_rng(0).normal(size=(3000, 3))).round(), y=y
    )
    dataset = {"name": "arrays", "path": "data.npz", "known": [0, 1]}
    options = {"encoder": "linear-probe", "scorers": "mahalanobis", "seeds": range(4)}
    with pytest.raises(ob.InputError, match="`repeats: chance`"):
        ob.run(dataset=dataset, **options)
    (row,) = ob.run(dataset=dataset | {"repeats": "chance"}, **options).rows
    assert row.metrics["false_alarm_rate@0.05"].mean < 0.065


def test_truths_are_numbers_and_the_note_says_what_was_read():
    LONG.assign(Open=LONG.Flow > 0, time=LONG.index).to_csv("long.csv", index=False)
    units = table().load()
    assert (units.rows[:, 1] == (units.rows[:, 0] > 0)).all()
    assert units.notes == ["Channels: flow, open, pressure, temp. Other columns: label, run, time."]


@pytest.mark.parametrize("form", ["%.3e", "%.3E", "%+.9f", "%g"])
def test_tiny_numbers_are_never_taken_for_dates(form):
    LONG.assign(Leak=1e-5 * LONG.Flow).to_csv("long.csv", index=False, float_format=form)
    assert table().load().channels == ["flow", "leak", "pressure", "temp"]
