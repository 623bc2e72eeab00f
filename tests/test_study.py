"""The audit, the sounder NPPAD protocols, and the rest of SCOPE's study."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import entropy

import oodbench as ob
from oodbench.batch import Batch
from oodbench.testing.cases import case_of
from oodbench_baselines.mc_dropout import McDropout
from oodbench_datasets.nppad import Nppad
from oodbench_scope.prototypes import Prototype, PrototypeEntropy
from oodbench_scope.tcn import Tcn
from support import batch_of, cached, metrics_of

CLEAN = {"window": 6, "distinct": True, "drop": ["LOCAC/5"]}


@pytest.fixture
def faulty(plant_folder):
    """RW/0 to RW/2 and RI/-0 are one trajectory, and LOCAC/5 is a copy of SLBIC/5."""
    lines = (plant_folder / "RW/0.csv").read_text().splitlines(keepends=True)
    for name, rows in {"RW/0": 12, "RW/1": 13, "RW/2": 9, "RI/-0": 15}.items():
        (plant_folder / f"{name}.csv").write_text("".join(lines[: rows + 1]))
    shutil.copy(plant_folder / "SLBIC/5.csv", plant_folder / "LOCAC/5.csv")


def test_the_audit_finds_each_fault_and_run_says_so_in_one_line(plant, faulty, cli):
    (found,) = json.loads(cli("data", "audit", plant, "--json").stdout)["audits"]
    assert [(each["units"], each["lengths"]) for each in found["copies"]] == [
        (["RI/-0", "RW/0", "RW/1", "RW/2"], 4),
        (["LOCAC/5", "SLBIC/5"], 1),
    ]
    assert (found["constant_channels"], found["too_short"]) == ({"RM4": ["RI", "RW"]}, ["RI/-9"])
    assert "They cross classes: 3 RW, 1 RI." in cli("data", "audit", plant).stdout
    assert not cached("train")
    assert cli("run", plant, "--only", "msp").stdout.count("units that copy another: 4;") == 1


def test_sound_data_has_nothing_to_report(cli, write):
    np.savez("data.npz", x=np.random.default_rng(0).random((90, 3)), y=np.arange(90) % 3)
    text = "dataset: {name: arrays, path: data.npz, known: [0, 1]}\nencoder: mlp\nscorers: [msp]"
    assert "No copies" in cli("data", "audit", write("own.yaml", text)).stdout
    assert not any("faults" in note for note in ob.run("own.yaml").notes)


def test_the_clean_protocol_counts_each_trajectory_once(plant, faulty):
    assert set(Nppad().load().ids) - set(Nppad(**CLEAN).load().ids) == {
        "RW/0",
        "RW/2",
        "RI/-0",
        "LOCAC/5",
    }
    report = ob.run(plant, only="scope", dataset=CLEAN | {"family_mean": True})
    figures = {name: values[0] for name, values in metrics_of(report)["scope"].items()}
    assert figures["auroc/family-mean"] == pytest.approx(
        (figures["auroc/RI"] + figures["auroc/RW"]) / 2
    )
    assert not any("copy another" in note for note in report.notes)


def test_noise_is_a_seeded_share_of_each_channels_spread(plant_folder):
    clean, noisy = Nppad().load(), Nppad(noise=0.01).load()
    assert (noisy.rows - clean.rows).std(0) / clean.rows.std(0) == pytest.approx(0.01, rel=0.06)
    assert noisy.digest == Nppad(noise=0.01).load().digest


def test_drift_is_a_ramp_on_the_test_runs_alone(plant_folder):
    steady, drifting = Nppad(window=6), Nppad(window=6, drift=36.0)
    (units, split), (moved, other) = ((u := d.load(), d.split(u, 0)) for d in (steady, drifting))
    assert other.training_digest(moved) == split.training_digest(units)
    assert all((moved.rows_of(unit) == units.rows_of(unit)).all() for unit in other.calibration)
    pairs = zip(other.test, split.test, strict=True)
    ramps = [(moved.rows_of(a) - units.rows_of(b)) / units.rows.std(0) for a, b in pairs]
    assert all(np.allclose(r, np.arange(len(r))[:, None] * r[1], atol=1e-3) for r in ramps)
    assert np.std([ramp[1] for ramp in ramps]) == pytest.approx(0.1, rel=0.15)


def test_a_grid_of_encoders_is_compared_on_validation_macro_f1(small, cli):
    grid = {"steps": [1, 60], "dim": [4, 32]}
    report = ob.run(small, only="msp", seeds=[0], encoder={"grid": grid})
    quality = {r.method: r.results[0].encoder_report["validation_macro_f1"] for r in report.rows}
    page = Path("leaderboard/README.md").read_text(encoding="utf-8")
    assert max(quality, key=quality.get) == "msp encoder.steps=60 encoder.dim=32"
    assert "which selects encoder.dim=32 encoder.steps=60" in page
    mean = np.mean([f1 for name, f1 in quality.items() if "steps=1" in name])
    assert f"| encoder.steps | 1 | {mean:.3f} |" in " ".join(page.split())


def test_prototype_scores_match_values_worked_by_hand():
    train = batch_of(
        features=torch.tensor([[2.0, 0], [1, 0], [0, 5]]), labels=torch.tensor([0, 0, 1])
    )
    tested = batch_of(features=torch.tensor([[3.0, 4], [1, 1], [-1, 0]]))
    distance, doubt = Prototype(), PrototypeEntropy(temperature=0.2)
    distance.fit(train)
    doubt.fit(train)
    assert distance.score(tested).tolist() == pytest.approx([0.1, (1 - 0.5**0.5) / 2, 0.5])
    assert doubt.score(tested)[:2].tolist() == pytest.approx([entropy([1, np.e], base=2), 1])


def test_mc_dropout_agrees_with_torchs_own_dropout():
    case = case_of("rows")
    clean, scorer = case.clean.private(), McDropout(passes=400)
    tested = Batch(clean.outputs("test", scorer.needs)).take(np.arange(0, 140, 5))
    torch.manual_seed(0)
    scorer.fit(case.fitting().training_set(clean, scorer.needs))
    model = case.clean.model().train()
    expected = entropy(sum(model(tested.inputs).softmax(1) for _ in range(400)), axis=1)
    plain = entropy(model.eval()(tested.inputs).softmax(1), axis=1)
    assert (
        np.abs(scorer.score(tested).numpy() - expected).mean() < np.abs(plain - expected).mean() / 2
    )


def test_mc_dropout_refuses_an_encoder_without_dropout(plant):
    assert "has no dropout" in ob.run(plant, scorers="mc-dropout").failures["mc-dropout"]


@pytest.mark.parametrize("window", [1, 2, 7, 30])
def test_a_row_at_a_time_equals_each_window(window):
    torch.manual_seed(window)
    model, rows = Tcn(window, 3, 8, 4, 2).eval().requires_grad_(False), torch.randn(40, 3)
    stream, memory, found = model.stream(), None, []
    for row in rows.numpy():
        memory, features = stream(memory, row)
        found.append(features)
    assert found[: window - 1] == [None] * (window - 1)
    np.testing.assert_allclose(found[window - 1 :], model.run_features(rows, window), atol=1e-5)


def test_history_and_encoding_hold_for_any_choice_of_windows():
    case = case_of("runs")
    everything = Batch(case.clean.outputs("test", {"history", "inputs", "features"}))
    chosen = np.array([0, 1, 2, 7, 8, 9, 21, 3])
    batch = everything.take(chosen)
    assert batch.elapsed.tolist() == (chosen % 8).tolist()
    assert batch.origins.equal(everything.inputs[chosen // 8 * 8, 0])
    torch.testing.assert_close(batch.encode(case.clean.model()), batch.features)
