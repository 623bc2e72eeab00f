"""`oodbench export` and `oodbench monitor`."""

import csv
import json
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

import oodbench as ob
from oodbench.bundle import Bundle
from oodbench.folders import cache_folder
from oodbench_datasets.nppad import Nppad
from oodbench_scope.tcn import Tcn
from support import unit_table

RUN = "Time,a,B\n" + "".join(f"{n},{0.1 * n:.2f},{n % 3}.5\n" for n in range(12))


@pytest.fixture
def bundle():
    """Format 1, written out by hand: windows of 3 rows, with one class along a and one along b."""
    along = torch.eye(2).repeat(1, 3)
    about = {"format": 1, "suite": "two", "method": "knn", "seed": 0, "versions": {}}
    about |= {"encoder": {"name": "linear-probe"}, "scorer": {"name": "knn", "k": 1}}
    about |= {"calibrator": {"name": "conformal", "alpha": [0.2]}, "alpha": 0.2, "threshold": 0.04}
    about |= {
        "classes": ["=left", "right"],
        "channels": ["a", "b"],
        "window": 3,
        "step_seconds": None,
    }
    tensors = {"model/head.weight": along, "model/head.bias": torch.zeros(2)}
    tensors |= {"scaling/centre": torch.zeros(2).double(), "scaling/scale": torch.ones(2).double()}
    tensors |= {"calibration/scores": torch.arange(1, 5).double() / 100}
    tensors |= {"probe/rows": torch.tensor([[3.0, 4]] * 3), "probe/scores": torch.tensor([0.1])}
    for role in ("train", "validation"):
        tensors |= {f"{role}/features": along.clone(), f"{role}/lengths": torch.tensor([3, 3])}
        tensors |= {f"{role}/{name}": torch.arange(2) for name in ("labels", "predictions")}
    save_file(tensors, "two.bundle", {"oodbench": json.dumps(about, separators=",:")})
    return Path("two.bundle")


def test_a_bundle_worked_by_hand(bundle):
    monitor = ob.Monitor(bundle, columns="ab")
    *_, last = (monitor.step([12, 5]) for _ in range(3))
    assert last == ob.Verdict(3, "known", pytest.approx((1 - 12 / 13) / 2), 0.4, "=left")


def test_the_names_of_the_weights_that_bundles_hold():
    layers = ["stem", "blocks.0.taps", "blocks.0.mix", "embed", "head"]
    names = {f"{layer}.{part}" for layer in layers for part in ("weight", "bias")}
    assert set(Tcn(2, 1, 1, 2, 2).state_dict()) == {"prototypes", *names}


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("scope", {}),
        ("odin", {"encoder": {"name": "mlp", "steps": 30}}),
        ("timeline", {}),
        ("mc-dropout", {"encoder.dropout": 0.2}),
        (
            "x",
            {
                "scorers": [
                    {
                        "name": "combine",
                        "as": "x",
                        "scorers": ["msp", {"name": "autoencoder", "steps": 9}],
                    }
                ]
            },
        ),
        ("knn", {"scorers": [{"name": "knn", "tune": {"k": [1, 9]}}], "encoder.steps": 9}),
    ],
)
def test_a_monitor_gives_the_benchmarks_scores_and_verdicts(plant, method, settings):
    ob.export(plant, method, "plant.bundle", alpha=0.2, set=settings)
    add = [method] if method in ("timeline", "mc-dropout") else []
    ob.run(plant, only=[] if add else [method], add=add, set=settings)
    table, units = unit_table(method), Nppad().load()
    shutil.rmtree(cache_folder())
    shutil.rmtree(ob.data_folder())
    monitor = ob.Monitor("plant.bundle", columns=units.channels)
    for n in np.flatnonzero(np.array(table["role"]) == "test")[::4]:
        monitor.reset()
        verdicts = [monitor.step(row) for row in units.rows_of(units.ids.index(table["id"][n]))]
        assert [each.verdict for each in verdicts[:5]] == ["waiting"] * 5
        highest = max(each.score for each in verdicts[5:])
        assert highest == pytest.approx(table["score"][n], rel=2e-3, abs=1e-6)
        assert verdicts[-1].p_value == table["p_value"][n]
        assert verdicts[-1].label == monitor.description.classes[table["prediction"][n]]
        rejected = [10 * (each.row - 1) for each in verdicts if each.verdict == "unknown"]
        assert min(rejected, default=None) == table["rejected_after@0.2"][n]


def with_calibration_runs(bundle, *windows):
    """The same bundle in format 2."""
    stored = Bundle.read(bundle)
    about = stored.description.model_copy(update={"format": 2})
    Bundle(about, stored.tensors | {"calibration/windows": torch.tensor(windows)}).write(bundle)
    return bundle


def test_a_rejection_is_final_until_reset(bundle):
    monitor = ob.Monitor(with_calibration_runs(bundle, 12, 12, 12, 12), columns="ab")
    rows = [[3, 0]] * 4 + [[-40, -40]] + [[3, 0]] * 9
    verdicts = [monitor.step(row) for row in rows]
    assert [each.verdict for each in verdicts] == 2 * ["waiting"] + 2 * ["known"] + 10 * ["unknown"]
    assert verdicts[-1].score == verdicts[3].score
    monitor.reset()
    assert [monitor.step({"B": b, "a": a, "time": 0}) for a, b in rows] == verdicts


def test_each_stretch_has_its_own_verdict_p_value_and_class(bundle):
    monitor = ob.Monitor(with_calibration_runs(bundle, 6, 2, 2, 2), columns="ab")
    rows = [[3, 0]] * 2 + [[-40, -40]] + [[3, 0]] * 3 + [[0, 3]] * 8
    verdicts = [monitor.step(row) for row in rows]
    assert [each.stretch for each in verdicts] == [1] * 8 + [2] * 3 + [3] * 3
    assert [each.verdict for each in verdicts[2:]] == ["unknown"] * 6 + ["known"] * 6
    assert (verdicts[7].p_value, verdicts[8].p_value) == (0.2, 1)
    assert (verdicts[7].label, verdicts[8].label) == ("=left", "right")


@pytest.mark.parametrize(("scorer", "format"), [("knn", 1), ("timeline", 2)])
def test_a_long_healthy_stream_has_about_alpha_false_alarms_a_stretch(scorer, format):
    random, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [300, 300, 20])
    np.savez("runs.npz", x=random.normal(size=(620, 12, 3)) + 4 * np.eye(3)[labels, None], y=labels)
    dataset = {"name": "arrays", "path": "runs.npz", "known": [0, 1], "window": 4}
    suite = {"dataset": dataset, "encoder": {"name": "mlp", "steps": 20}, "scorers": [scorer]}
    ob.export(suite, scorer, "b", alpha=0.1)
    if format == 1:
        stored = Bundle.read(Path("b"))
        about = stored.description.model_dump(exclude={"sources"}) | {"format": 1}
        tensors = {n: t for n, t in stored.tensors.items() if n != "calibration/windows"}
        save_file(tensors, "b", {"oodbench": json.dumps(about)})
    monitor = ob.Monitor("b")
    assert (monitor.first_stretch, monitor.later_stretches) == (12, 9)
    healthy = random.normal(size=(12 + 9 * 99, 3)) + np.array([4, 0, 0])
    last = {verdict.stretch: verdict.verdict for verdict in map(monitor.step, healthy)}
    assert len(last) == 100
    assert 2 <= list(last.values()).count("unknown") <= 20
    faulty = random.normal(size=(18, 3)) + np.array([0, 0, 9])
    assert [monitor.step(row) for row in faulty][-1].verdict == "unknown"


def test_a_few_long_calibration_runs_do_not_stretch_the_first_verdict(bundle):
    lengths = torch.tensor([5] * 18 + [145] * 2) + 2
    stored = replace(Bundle.read(Path(bundle)), tensors={"train/lengths": lengths})
    assert stored.stretches() == (38, 19)


def test_the_command_says_that_it_judges_stretches(bundle, cli, write):
    arguments = ["monitor", with_calibration_runs(bundle, 4, 4, 4, 4), write("run.csv", RUN)]
    result = cli(*arguments, "--stretch-column")
    stretches = [row["stretch"] for row in csv.DictReader(result.stdout.splitlines())]
    assert "".join(stretches) == "111111222233"
    assert "covers 6 rows. From here on, each stretch of 4 rows" in result.stderr
    assert "3 of 3 stretches were unknown" in result.stderr
    assert json.loads(cli(*arguments, "--json").stdout.splitlines()[-1])["stretch"] == 3


OWN_ESTIMATOR = """
open("ran", "w").close()
class Far:
    def fit(self, x): pass
    def score_samples(self, x): return -abs(x).sum(1)
"""


def test_a_bundle_runs_only_the_files_that_its_caller_names(plant, cli, write, monkeypatch):
    write("far.py", OWN_ESTIMATOR)
    scorer = "scorers=[{name: sklearn, estimator: 'far.py:Far'}]"
    exported = cli("export", plant, "sklearn", "b", "--alpha", 0.2, "--set", scorer)
    assert "--plugin far.py" in exported.stdout
    Path("ran").unlink()
    stored = Bundle.read(Path("b"))
    monkeypatch.syspath_prepend(Path.cwd())  # as `python -m oodbench` does
    for path in ("far:Far", "far.Far", "far.py:Far", f"{Path('far.py').absolute()}:Far"):
        scorer = stored.description.scorer | {"estimator": path}
        about = stored.description.model_copy(update={"scorer": scorer})
        replace(stored, description=about).write(Path("other"))
        with pytest.raises(ob.InputError, match=r"--plugin far|not a path that"):
            ob.Monitor("other")
    assert not Path("ran").exists()
    assert ob.Monitor("b", plugins="far.py").description.sources == ["far.py"]
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1, np.nan], "channel 'b' is nan"),
        ([1e300, 1], "channel 'a' is 1e\\+300"),
        ([1, None], "channel 'b' is nan"),
        ([1, "x"], "it should hold numbers"),
        ([1], "it should have shape"),
        ({"a": 1}, "channel 'b' is absent"),
    ],
)
def test_a_bad_row_is_an_error_and_changes_nothing(bundle, row, message):
    monitor = ob.Monitor(bundle, columns="ab")
    expected = [monitor.step([3, n / 9]) for n in range(5)][-1]
    monitor.reset()
    for n in range(4):
        monitor.step([3, n / 9])
    with pytest.raises(ob.InputError, match=f"row 5: {message}"):
        monitor.step(row)
    assert monitor.step([3, 4 / 9]) == expected


def test_memory_stays_flat(bundle):
    monitor, sizes = ob.Monitor(bundle, columns="ab"), []
    tracemalloc.start()
    for _ in range(3):
        for row in np.random.default_rng(0).normal(size=(300, 2)):
            monitor.step(row)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < 300 * 8


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").replace(".", ",").encode(),
        lambda text: text.replace(",", "\t").replace("\n", "\r\n\r\n").encode("utf-16"),
        lambda text: "\n".join(", ".join(r.split(",")[::-1]) for r in text.split()).encode(
            "utf-8-sig"
        ),
    ],
)
def test_the_command_reads_runs_as_people_save_them(bundle, cli, write, resave):
    clean = cli("monitor", bundle, write("clean.csv", RUN))
    rows = list(csv.DictReader(clean.stdout.splitlines()))
    assert (clean.exit_code, len(rows), rows[0]["score"]) == (0, 12, "")
    assert list(rows[-1]) == ["row", "score", "p_value", "class", "verdict"]
    assert {row["class"] for row in rows} == {"", "right"}
    Path("resaved.csv").write_bytes(resave(RUN))
    assert cli("monitor", bundle, "resaved.csv").stdout == clean.stdout


@pytest.mark.parametrize(
    ("text", "printed", "message"),
    [
        (RUN + "12,,1\n13,1,1\n", 12, "line 14, column 'a': a value is missing"),
        (RUN + "12,1,1_0\n", 12, "line 14, column 'b': '1_0' is not a number"),
        (RUN + "12,1e99,1\n", 12, "line 14: row 13: channel 'a'"),
        (RUN + ",,\n", 12, "line 14, column 'a': a value is missing"),
        (RUN + "Total,6.6,18\n", 12, "line 14, column 'time': 'Total' is not a time"),
        (RUN.replace("Time", "n") + "Summe,6.6,18\n", 12, "'Summe' is not a time"),
        ("a,b,note\n1,2,\n1,2,checked\n2,4,TOTAL:\n", 2, "line 4, column 'note'"),
        (RUN + "12,1\n", 12, "line 14: has 2 cells"),
        ("a;b\n1.234;2\n", 0, "could mark decimals or thousands"),
        ("a,c\n1,2\n", 0, "lacks column 'b'"),
        ("a,b\n1,2\n", 1, "no verdict"),
        ("", 0, "no header"),
    ],
)
def test_the_command_stops_at_a_bad_row(bundle, cli, write, text, printed, message):
    result = cli("monitor", bundle, write("run.csv", text), "--json")
    assert (result.exit_code, len(result.stdout.splitlines())) == (2, printed)
    assert message in result.stderr


def test_each_verdict_is_printed_as_its_row_arrives(bundle):
    command = [sys.executable, "-m", "oodbench", "monitor", bundle, "--json"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        header, *rows = RUN.split()
        print(header, file=process.stdin)
        for number, row in enumerate(rows, 1):
            print(row, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["row"] == number
    assert process.returncode == 0


def test_a_bundle_that_would_score_otherwise_does_not_open(bundle):
    stored = Bundle.read(bundle)
    replace(
        stored, tensors=stored.tensors | {"train/features": -stored.tensors["train/features"]}
    ).write(bundle)
    with pytest.raises(ob.InputError, match="does not give the scores that set its threshold"):
        ob.Monitor(bundle, columns="ab")


def test_files_that_are_no_bundle(bundle):
    content = bundle.read_bytes()
    torch.save({}, "pickle")
    for data, message in {
        content[:-9]: "cut short",
        Path("pickle").read_bytes(): "not a bundle",
        content.replace(rb"format\":1", rb"format\":3"): "is oodbench up to date",
    }.items():
        bundle.write_bytes(data)
        with pytest.raises(ob.InputError, match=message):
            ob.Monitor(bundle, columns="ab")


def test_a_plugin_and_its_file_parameter(plant, cli, scorer_file, write):
    body = "size: Path\ndef fit(self, train): self.by = float(self.size.read_text())\n"
    plugin = scorer_file(
        body + "def score(self, b): return self.by * b.logits[:, 0]", top="from pathlib import Path"
    )
    scorers = {"scorers": [{"name": "mine", "size": write("size.txt", "2")}]}
    ob.export(plant, "mine", "b", alpha=0.2, plugins=plugin, set=scorers)
    Path("size.txt").unlink()
    assert ob.Monitor("b", plugin).description.scorer["name"] == "mine"
    with pytest.raises(ob.InputError, match="unknown scorer 'mine'"):
        ob.Monitor("b")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plant.yaml scope b --alpha 0.01", "needs 99 calibration units"),
        ("plant.yaml scop b", "unknown scorer 'scop'"),
        ("plant.yaml scope plant.yaml", "is not a bundle, so it is kept"),
        ("plant.yaml scope b --set calibrator=mondrian", "threshold by class"),
        ("plant.yaml scope b --set encoder.grid={dim:\t[2,3]}", "this is a grid"),
        ("small.yaml msp b", "has no `window`"),
    ],
)
def test_what_cannot_be_exported(plant, small, cli, arguments, message):
    result = cli("export", *arguments.split(" "))
    assert (result.exit_code, Path("b").exists()) == (2, False)
    assert message in result.stderr


def test_a_class_named_like_a_formula_stays_text(bundle, cli, write):
    assert cli("monitor", bundle, write("run.csv", "a,b\n" + "3,0\n" * 3)).stdout.endswith(
        ",'=left,known\n"
    )


def test_values_are_never_taken_in_a_guessed_order(bundle):
    frame = pd.DataFrame({"B": [0.0] * 3, "time": 9, "a": 3.0})
    monitor = ob.Monitor(bundle)
    with pytest.raises(ob.InputError, match="have no names"):
        monitor.step([3, 0])
    named = [monitor.step(row) for row in frame.itertuples(index=False)]
    monitor = ob.Monitor(bundle, columns=frame.columns)
    assert [monitor.step(row) for row in frame.to_numpy()] == named
    assert (named[-1].label, named[-1].score) == ("=left", pytest.approx(0))
