"""The out-of-model-scope task: shifts, the training pool, and what each row may see."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import oodbench as ob
from oodbench.folders import cache_folder
from oodbench.metrics import compute_metrics
from support import cached, metrics_of, unit_table

SHIFT = """
import torch, oodbench as ob
class Own(ob.Shift):
    name = "own"
    def apply(self, inputs, labels, model):
        {}
@ob.hookimpl
def oodbench_shifts(): return [Own]
"""
SPY = """
import numpy as np, oodbench as ob
class Spy(ob.OutlierScorer):
    name = "spy"
    needs = {"inputs", "logits"}
    def fit(self, train):
        pool = {"inliers": train.inliers, "train": train, **train.outliers}
        np.savez("fit.npz", **{kind: batch.inputs.numpy() for kind, batch in pool.items()})
        self.scored = []
    def score(self, batch):
        self.scored.append(batch.inputs.numpy())
        np.save("scored.npy", np.concatenate(self.scored))
        return -batch.logits.amax(1)
@ob.hookimpl
def oodbench_scorers(): return [Spy]
"""


def columns(method="msp"):
    return {name: np.array(values) for name, values in unit_table(method).items()}


def distinct(images):
    return {image.tobytes() for image in images}


def test_in_scope_means_correctly_classified(pictures):
    (result,) = ob.run(pictures)["msp"].results
    table = columns()
    assert ((table["kind"] == "") == (table["label"] == table["prediction"])).all()
    assert set(result.groups) == {"errors", "static", "grey", "noise", "brightness"}
    clean = (table["role"] == "test") & np.isin(table["kind"], ["", "errors"])
    assert clean.sum() == 160
    assert result.metrics["accuracy"] == (table["kind"][clean] == "").mean() < 1
    assert result.shifts["noise"].tried == result.units["test"]
    assert result.shifts["noise"].kept == result.groups["noise"]


def test_the_threshold_comes_from_in_scope_calibration_units_alone(pictures):
    (result,) = ob.run(pictures)["msp"].results
    table = columns()
    scores = np.sort(table["score"][(table["role"] == "calibration") & (table["kind"] == "")])
    assert len(scores) == result.units["calibration"] < 160
    assert result.thresholds["0.1"].value == scores[int(np.ceil((len(scores) + 1) * 0.9)) - 1]


def test_altered_copies_stay_on_their_sources_side(pictures, write):
    # Rolling moves the bright quadrant, so it always fools the model, and it can be undone.
    plugins = [write("spy.py", SPY), write("own.py", SHIFT.format("return inputs.roll(6, 3)"))]
    report = ob.run(
        pictures, plugins=plugins, add="spy", set={"shifts": [{"name": "own", "pool": 1}]}
    )
    fit, scored, table = np.load("fit.npz"), np.load("scored.npy"), columns("spy")
    assert set(fit) == {"inliers", "train", "errors", "static", "own"}
    assert distinct(np.roll(fit["own"], 6, 3)) == distinct(fit["inliers"])
    assert distinct(fit["inliers"]).isdisjoint(distinct(fit["train"]))
    handed = distinct(np.concatenate([fit[kind] for kind in fit]))
    assert handed.isdisjoint(distinct(scored) | distinct(np.roll(scored, 6, 3)))
    in_scope = table["id"][(table["role"] == "test") & (table["kind"] == "")]
    assert set(table["id"][table["kind"] == "own"]) == set(in_scope)
    assert report["spy"].results[0].trained_on == ["errors", "static", "own"]


def test_seen_and_unseen_follow_what_a_row_was_handed(pictures, write):
    narrow = {"name": "spy", "trains_on": ["covariate"]}
    report = ob.run(pictures, plugins=write("spy.py", SPY), add=narrow)
    assert set(np.load("fit.npz")) == {"inliers", "train", "noise"}
    spy, msp = (report[method].results[0] for method in ("spy", "msp"))
    assert (spy.averages["seen"], spy.averages["unseen"]) == (
        ["noise"],
        ["grey", "static", "brightness"],
    )
    assert (msp.averages["seen"], msp.trained_on) == (["static", "noise"], [])
    each = [msp.metrics[f"auroc/{kind}"] for kind in ("grey", "brightness")]
    assert msp.metrics["auroc/unseen"] == pytest.approx(np.mean(each))
    page = Path("leaderboard/README.md").read_text(encoding="utf-8")
    assert "Trained on outliers: spy." in page
    assert "Unseen kinds for spy: grey, static, brightness." in page


def test_a_scorer_that_does_not_declare_outliers_gets_none(pictures, scorer_file):
    plugin = scorer_file("def fit(self, t): t.outliers\ndef score(self, b): return b.logits[:, 0]")
    assert "OutlierScorer" in ob.run(pictures, plugins=plugin, add="mine").failures["mine"]


def test_the_fair_rival_learns_the_kinds_that_it_sees(pictures):
    row = ob.run(pictures, add={"name": "classifier", "steps": 150})["classifier"]
    assert row.metrics["auroc/seen"].mean > 0.9


def test_altered_images_are_rounded_and_checked_again(pictures, write):
    # A change of under half a level vanishes in 8 bits.
    line = "return inputs + 0.4 / 255 * torch.randn_like(inputs).sign()"
    changes = {"shifts": ["own", "noise"]}
    (result,) = ob.run(pictures, plugins=write("own.py", SHIFT.format(line)), set=changes)[
        "msp"
    ].results
    assert result.shifts["own"].kept == 0 < result.shifts["own"].tried
    assert "auroc/own" not in result.metrics
    assert {np.load(file).dtype.name for file in cache_folder().glob("shift/*/rows.npy")} == {
        "uint8"
    }


def test_a_shift_that_changes_its_model_changes_no_verdict(pictures, write):
    line = "model.head.weight.neg_(); return inputs"
    report = ob.run(pictures, plugins=write("own.py", SHIFT.format(line)), set={"shifts": ["own"]})
    assert report["msp"].results[0].shifts["own"].kept == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return inputs[0]", "tensor of shape"),
        ("return inputs / 0", "infinite"),
        ("1 / 0", "own.py, line 6"),
    ],
)
def test_a_broken_shift_is_named(pictures, write, line, message):
    report = ob.run(pictures, plugins=write("own.py", SHIFT.format(line)), set={"shifts": ["own"]})
    assert "shift own" in report.failures["msp"]
    assert message in report.failures["msp"]


def test_each_shift_is_cached_apart_and_other_shifts_are_another_protocol(pictures):
    first = ob.run(pictures)
    assert len(cached("shift")) == 2  # nothing for the pool, which no row reads
    second = ob.run(pictures, set={"shifts.brightness.factor": 20})
    assert (len(cached("shift")), len(cached("train"))) == (3, 1)
    assert metrics_of(first)["msp"]["auroc/noise"] == metrics_of(second)["msp"]["auroc/noise"]
    assert first.to_json()["protocol"] != second.to_json()["protocol"]


def test_another_encoder_has_other_positives_and_so_another_table(pictures):
    reports = [ob.run(pictures, set={"encoder.steps": steps}) for steps in (100, 120)]
    assert reports[0].to_json()["protocol"] != reports[1].to_json()["protocol"]


def test_the_order_of_the_shifts_changes_no_figure(pictures, monkeypatch):
    shifts = [{"name": name, "pool": 1} for name in ("noise", "brightness")]
    rival = {"name": "classifier", "steps": 20}
    first = ob.run(pictures, add=rival, set={"shifts": shifts})
    monkeypatch.setenv("OODBENCH_CACHE", "another")
    assert metrics_of(ob.run(pictures, add=rival, set={"shifts": shifts[::-1]})) == metrics_of(
        first
    )


def test_a_shift_that_fools_nothing_is_named_in_no_mean(pictures):
    rival = {"name": "classifier", "steps": 2}
    (result,) = ob.run(pictures, add=rival, set={"shifts.noise.sigma": 1e-6})["classifier"].results
    assert (result.trained_on, result.averages["seen"]) == (["errors", "static"], ["static"])
    assert result.averages["covariate"] == ["brightness"]


def test_suites_share_an_encoder_exactly_when_it_would_see_the_same(pictures):
    ob.run(pictures)
    ob.run(
        pictures, set={"task": "ood", "shifts": [], "dataset.test": 50, "dataset.outlier_limit": 9}
    )
    assert len(cached("train")) == 1
    ob.run(pictures, set={"dataset.validation": 50})
    assert len(cached("train")) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset.outliers": ["a", {"name": "b", "poll": 1}]}, "outliers: entry 2: poll: extra"),
        ({"task": "ood"}, "shifts: need `task: oms`"),
        ({"shifts": ["noize"]}, "did you mean 'noise'"),
        ({"shifts": [{"name": "noise", "as": "grey"}]}, "'grey' names two things"),
        ({"shifts": [{"name": "noise", "as": "errors"}]}, "'errors' names two things"),
        ({"scorers": [{"name": "classifier", "trains_on": ["grey"]}]}, "in the pool 'grey'"),
        ({"task": "ood", "shifts": [], "dataset.outliers": []}, "no unknown unit"),
    ],
)
def test_faults_are_refused_before_any_training(pictures, changes, message):
    with pytest.raises(ob.InputError, match=message):
        ob.run(pictures, set=changes)
    assert not cached("train")


def test_a_missing_extra_says_how_to_install_it_before_any_work(pictures, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchattacks", None)
    result = cli("run", pictures, "--set", "shifts=[fgsm]")
    assert result.exit_code == 2
    assert 'pip install "oodbench[attacks]"' in result.stderr
    assert not cached("load")


def test_runs_can_be_out_of_scope_but_cannot_be_shifted(plant, cli):
    options = ["--set", "task=oms", "--only", "msp"]
    assert json.loads(cli("run", plant, *options, "--json").stdout)["groups"]["RW"] == 10
    assert "not runs" in cli("run", plant, *options, "--set", "shifts=[noise]").stderr


def test_binary_metrics_match_values_worked_by_hand():
    kinds = ["", "", "", "", "", "errors", "fog", "fog", "fog"]
    table = {
        "role": np.repeat("test", 9),
        "group": np.repeat("a", 9),
        "label": np.zeros(9, int),
        "prediction": np.array([0] * 5 + [1] * 4),
        "kind": np.array(kinds),
        "score": np.array([0, 1, 2, 6, 7, 3, 5, 8, 9.0]),
    }
    metrics = compute_metrics(table, {0.1: [4.0]}, {"both": ["errors", "fog", "absent"]})
    expected = {
        "true_positives@0.1": 3,
        "false_negatives@0.1": 1,
        "false_positives@0.1": 2,
        "true_negatives@0.1": 3,
        "precision@0.1": 3 / 5,
        "recall@0.1": 3 / 4,
        "f1@0.1": 2 / 3,
        "balanced_accuracy@0.1": (3 / 4 + 3 / 5) / 2,
        "balanced_accuracy@0.1/fog": (1 + 3 / 5) / 2,
        "accuracy": 5 / 6,
        "accuracy_accepted@0.1": 3 / 4,
        "auroc": 16 / 20,
        "auroc/both": (3 / 5 + 13 / 15) / 2,
        "fpr95/errors": 2 / 5,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
