"""Short runs on the published images, with encoders that need no download."""

import json

import oodbench as ob

SCALED_DOWN = {
    "dataset.train": 400,
    "dataset.validation": 60,
    "dataset.calibration": 200,
    "dataset.test": 60,
    "dataset.outlier_limit": 40,
    "encoder.epochs": 1,
    "encoder.batch_size": 100,
    "scorers.trygen.generator_steps": 2,
    "scorers.trygen.generator_batch_size": 8,
    "scorers.trygen.monitor_steps": 2,
    "scorers.trygen.monitor_batch_size": 32,
    "scorers.trygen.quality_network": "null",
    "scorers.classifier.steps": 10,
    "shifts.deepfool.steps": 2,
    "shifts.autoattack.steps": 2,
    "shifts.autoattack.queries": 5,
}


def test_the_papers_suite_runs_when_scaled_down(real_images, cli):
    options = [f"--set={key}={value}" for key, value in SCALED_DOWN.items()]
    result = cli(
        "run",
        "cifar10-oms-paper",
        "--seeds",
        0,
        "--only",
        "trygen,classifier,msp",
        "--json",
        *options,
    )
    assert result.exit_code == 0, result.stderr
    rows = {row["method"]: row for row in json.loads(result.stdout)["rows"]}
    assert len(rows["trygen"]["trained_on"]) == 14
    assert all(shift["tried"] for shift in rows["trygen"]["shifts"][0].values())


def test_near_and_far_outliers_are_reported_apart(real_images):
    changes = {"dataset.train": 5000, "dataset.validation": 500, "dataset.test": 1000}
    changes |= {"dataset.outlier_limit": 200, "encoder": "mlp"}
    report = ob.run("cifar10", seeds=[0], only=["mahalanobis"], set=changes)
    (result,) = report["mahalanobis"].results
    assert result.classes[:2] == ["airplane", "automobile"]
    assert result.metrics["accuracy"] > 0.25
    assert result.averages == {
        "near": ["cifar100"],
        "far": ["dtd", "fashion-mnist", "kmnist", "mnist", "svhn"],
    }
    assert result.metrics["auroc/far"] > result.metrics["auroc/near"]
    assert any("of the 5,000 images in svhn.npz" in note for note in report.notes)
