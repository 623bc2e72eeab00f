"""Grids, tuning, and scorers made of others."""

import json
from pathlib import Path

import numpy as np
import pytest

import oodbench as ob
from oodbench.folders import cache_folder
from oodbench.units import Split
from oodbench_baselines.combine import Combine, Ranks
from oodbench_baselines.msp import Msp
from support import cached, load_suite, metrics_of, unit_table

SIGNED = "sign: int = 1\ndef score(self, batch): return self.sign * batch.logits.amax(1)"


def test_a_grid_gives_a_row_for_each_setting(small):
    grid = {"temperature": [1, 10], "epsilon": [0, 0.1]}
    single = {"name": "odin", "temperature": 10, "epsilon": 0.1}
    rows = metrics_of(ob.run(small, seeds=[0], scorers=[{"name": "odin", "grid": grid}, single]))
    assert len(rows) == 5
    assert (
        rows["odin temperature=10 epsilon=0.1"]
        == rows["odin"]
        != rows["odin temperature=1 epsilon=0"]
    )


def test_a_sweep_searches_once_and_equals_separate_searches(small):
    swept = ob.run(small, seeds=[0], scorers={"name": "knn", "grid": {"k": [1, 9, 4]}})
    assert len(cached("score")) == 1
    apart = ob.run(
        small, seeds=[0], scorers=[{"name": "knn", "k": k, "as": f"knn k={k}"} for k in (1, 4, 9)]
    )
    assert metrics_of(swept) == metrics_of(apart)


def test_one_bad_value_of_a_sweep_fails_its_own_row_alone(small):
    report = ob.run(small, seeds=[0], scorers={"name": "knn", "grid": {"k": [1, 5000]}})
    assert ([row.method for row in report.rows], list(report.failures)) == (
        ["knn k=1"],
        ["knn k=5000"],
    )


def test_grids_on_the_encoder_the_dataset_and_the_calibrator(small, cli):
    grids = {
        "encoder.grid": "{dim: [4, 8]}",
        "dataset.grid": "{known: [[0, 1], [1, 2]]}",
        "calibrator.grid": "{name: [conformal, percentile]}",
    }
    options = [word for key, grid in grids.items() for word in ("--set", f"{key}={grid}")]
    document = json.loads(
        cli("run", small, "--seeds", "0", "--only", "msp", "--json", *options).stdout
    )
    rows = {row["method"]: row for row in document["rows"]}
    row = rows["msp dataset.known=[1, 2] encoder.dim=8 calibrator.name=percentile"]
    assert (len(rows), row["settings"]["encoder"]["dim"], document["protocol"]) == (8, 8, None)
    assert (len(cached("train")), len(cached("score"))) == (4, 4)
    assert Path("leaderboard/README.md").read_text(encoding="utf-8").count("## small") == 2


def test_later_values_replace_a_grid_and_add_keeps_inherited_rows(small, write):
    child = write("child.yaml", "add: [{name: knn, grid: {k: [1, 2]}}]\nextends: small.yaml")
    assert list(load_suite(child).methods) == ["msp", "energy", "knn k=1", "knn k=2"]
    assert list(load_suite(child, only=["knn"]).methods) == ["knn k=1", "knn k=2"]
    suite = load_suite(child, only=["knn"], overrides={"scorers.knn.k": 7})
    assert suite.methods["knn"].scorer.parameters == {"k": 7}


MANY = str(list(range(1, 1001)))


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        ("{name: knn, k: [1, 2]}", "write `grid: {k: [...]}`"),
        ("{name: knn, grid: [1]}", "should map parameters to lists"),
        ("{name: knn, grid: {k: []}}", "grid.k: should be a list of values"),
        ("{name: knn, grid: {k: [1, 1]}}", "should not repeat"),
        ("{name: knn, grid: {kk: [1]}}", "did you mean 'k'"),
        ("{name: knn, tune: {k: [1, 0]}}", "greater than or equal to 1"),
        ("{name: knn, k: 3, grid: {k: [1]}}", "also has a value of its own"),
        ("{name: knn, grid: {k: [1]}, tune: {k: [2]}}", "in both"),
        ("{name: knn, tune: {k: [1]}, tune_on: test}", "should be 'pool' or 'classes'"),
        ("{name: knn, tune: {k: [1]}, tune_on: pool}", "sets no `pool` aside"),
        ("{name: classifier, tune: {width: [4]}}", "trains on the pool"),
        ("{name: combine, scorers: [msp, knnn]}", "combine.scorers.knnn: unknown scorer"),
        ("{name: combine, scorers: [msp], weights: [1, 2]}", "should list 1 numbers"),
        pytest.param(
            f"{{name: odin, grid: {{epsilon: {MANY}, temperature: {MANY}}}}}",
            "1,000,002 rows",
            id="huge",
        ),
    ],
)
def test_a_bad_grid_is_refused_before_any_training(small, cli, scorer, message):
    result = cli("run", small, "--add", scorer)
    assert (result.exit_code, cached("train")) == (2, set())
    assert message in result.stderr


def test_tune_picks_on_withheld_classes_and_records_it(small, scorer_file):
    scorers = [
        {"name": "mine", "tune": {"sign": [1, -1]}},
        {"name": "mine", "sign": -1, "as": "right"},
    ]
    report = ob.run(small, plugins=scorer_file(SIGNED), scorers=scorers)
    assert metrics_of(report)["mine"] == metrics_of(report)["right"]
    tuning = report["mine"].results[0].tuning
    assert (tuning.on, tuning.picked, tuning.settings) == ("classes", "sign=-1", {"sign": -1})
    assert tuning.auroc["sign=1"] + tuning.auroc["sign=-1"] == pytest.approx(1)
    assert "| withheld classes | sign=-1; sign=-1" in Path("leaderboard/README.md").read_text(
        encoding="utf-8"
    )
    assert report.to_frame()["scorer.sign"].tolist() == [-1] * 4


def test_tuning_never_sees_a_calibration_or_test_unit():
    random = np.random.default_rng(0)
    y = np.arange(400) % 5
    x = 3 * np.eye(5)[y] + random.normal(size=(400, 5))

    def tuning(pool):
        np.savez("data.npz", x=x, y=y)
        dataset = {"name": "arrays", "path": "data.npz", "known": [0, 1, 2], "pool": pool}
        scorer = {"name": "knn", "tune": {"k": [1, 20]}}
        report = ob.run(dataset=dataset, encoder={"name": "mlp", "steps": 20}, scorers=scorer)
        return report["knn"].results[0].tuning

    before = tuning([]), tuning([3])
    assert [each.on for each in before] == ["classes", "pool"]
    held_out = list(map(int, set.intersection(*map(set, held_out_units()))))
    x[held_out] = random.normal(size=(len(held_out), 5))
    assert (tuning([]), tuning([3])) == before
    assert len(cached("evaluate")) == 4


def held_out_units():
    splits = [Split.open(cache_folder() / "split" / key) for key in cached("split")]
    return [[*split.calibration, *split.test] for split in splits]


def test_a_row_that_is_tuned_on_the_pool_is_marked(pictures, scorer_file):
    report = ob.run(
        pictures, plugins=scorer_file(SIGNED), add={"name": "mine", "tune": {"sign": [1, -1]}}
    )
    assert report["mine"].results[0].tuning.on == "pool"
    assert "| tuned on the pool" in Path("leaderboard/README.md").read_text(encoding="utf-8")


def test_surprise_follows_validation_ranks_and_goes_on_beyond_them():
    ranks = Ranks(np.arange(1.0, 100))
    assert ranks.surprise(np.array([1, 50, 99])) == pytest.approx(-np.log([0.99, 0.5, 0.01]))
    assert (np.diff(ranks.surprise(np.array([98.5, 99, 200, 300]))) > 0).all()
    rescaled = Ranks(1000 * np.arange(1.0, 100) + 50).surprise(np.array([200_050]))
    assert rescaled == pytest.approx(ranks.surprise(np.array([200])))


def test_a_combination_follows_the_code_of_its_scorers(small, scorer_file):
    def run(column):
        plugin = scorer_file(f"def score(self, batch): return batch.features[:, {column}]")
        scorers = [
            {"name": "combine", "scorers": ["mine", Msp()]},
            {"name": Combine(scorers=[Msp]), "as": "one"},
        ]
        return metrics_of(ob.run(small, seeds=[0], plugins=plugin, add=scorers))

    first, second = run(0), run(1)
    assert first["combine"] != second["combine"]
    assert first["one"]["auroc"] == pytest.approx(first["msp"]["auroc"], abs=0.005)


def test_a_combination_with_a_scorer_that_trains_on_outliers_is_marked(pictures):
    members = ["msp", {"name": "classifier", "steps": 5, "trains_on": ["static"]}]
    report = ob.run(pictures, scorers={"name": "combine", "scorers": members})
    assert report["combine"].results[0].trained_on == ["static"]


def test_mondrian_calibrates_each_predicted_class_apart(small):
    report = ob.run(
        small,
        seeds=[0],
        only="msp",
        encoder={"steps": 200},
        calibrator={"name": "mondrian", "alpha": [0.001, 0.2]},
    )
    (result,), table = report["msp"].results, {n: np.array(c) for n, c in unit_table("msp").items()}
    for label, level in enumerate(result.thresholds["0.2"].levels):
        scores = np.sort(
            table["score"][(table["role"] == "calibration") & (table["prediction"] == label)]
        )
        assert level == scores[-(-4 * (len(scores) + 1) // 5) - 1]
    unknown = table["label"] == -1
    assert result.metrics["detection_rate@0.2"] == np.mean(table["p_value"][unknown] <= 0.2)
    assert result.metrics["detection_rate@0.001"] == 0
    assert "for class 0, the threshold is infinite" in report.notes[-1]
