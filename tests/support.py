"""Helpers that several test files share."""

import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image

import oodbench as ob
from oodbench import unit_tables
from oodbench.batch import Outputs
from oodbench.components import OUTPUTS
from oodbench.folders import cache_folder
from oodbench.results import read_all
from oodbench.suite import load_suites

COMMAND = [sys.executable, "-m", "oodbench"]
PLANT_TYPES = ["LOCA", "LOCAC", "SGATR", "SGBTR", "SLBIC", "SLBOC", "FLB", "RW", "RI"]
PLANT_CHANNELS = ["P", "TAVG", "LVPZ", "PWR", "RM4"]


def write_plant(folder):
    """Ten runs a type. RM4 is constant in known runs, and RI/-9 is shorter than a window."""
    rng = np.random.default_rng(0)
    drifts = dict(zip(PLANT_TYPES, np.eye(5)[[0, 0, 1, 1, 2, 2, 3, 4, 4]], strict=True))
    drifts["RW"] = np.array([-3, 3, -3, 3, 9])
    drifts["RI"] = np.array([3, -3, 3, -3, -9])
    for kind, drift in drifts.items():
        (folder / kind).mkdir()
        for severity in range(10):
            name = f"-{severity}" if kind == "RI" else str(severity)
            length = 3 if name == "-9" else int(rng.integers(15, 25))
            rows = 100 + 5 * drift + rng.normal(size=(length, 5)) * [0.3, 0.3, 0.3, 0.3, 0]
            header, columns = ["TIME", *PLANT_CHANNELS], [10.0 * np.arange(length), rows]
            if kind == "SLBIC" and severity < 3:
                header.insert(1, "WPCS")
                columns.insert(1, np.ones(length))
            file = folder / kind / f"{name}.csv"
            table = np.column_stack(columns)
            np.savetxt(file, table, "%.4f", ",", header=",".join(header), comments="")


def invent_pictures(count, seed=0):
    """Four classes, each with its own bright quadrant. Every tenth has the next class's."""
    labels = np.arange(count) % 4
    drawn = (labels + (np.arange(count) // 4 % 10 == 9)) % 4
    quadrants = np.kron(np.eye(4).reshape(4, 2, 2), np.ones((6, 6)))[drawn]
    noise = np.random.default_rng(seed).normal(0, 8, (count, 12, 12, 3))
    return (100 + 40 * quadrants[..., None] + noise).astype(np.uint8), labels


def write_pictures(folder):
    for number, (image, label) in enumerate(zip(*invent_pictures(800), strict=True)):
        (folder / "classes" / "abcd"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / "classes" / "abcd"[label] / f"{number}.png")
    rng = np.random.default_rng(1)
    np.savez(folder / "static.npz", images=rng.integers(256, size=(80, 12, 12, 3), dtype=np.uint8))
    np.savez(folder / "grey.npz", images=rng.integers(40, size=(30, 8, 8), dtype=np.uint8))


def batch_of(inputs=None, model=None, labels=None, **tensors):
    """A batch from tensors or from a model and its inputs; with labels, a training set."""
    if model is not None:
        with torch.no_grad():
            tensors = {"features": model.features(inputs), "logits": model(inputs)}
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    arrays["predictions"] = np.zeros(len(next(iter(arrays.values()))))
    samples = SimpleNamespace(inputs=lambda span: inputs[span].clone(), at_once=lambda n: n)
    outputs = Outputs(arrays, samples, lambda: model, OUTPUTS, "cpu")
    return ob.Batch(outputs) if labels is None else ob.TrainingSet(outputs, labels)


def cached(kind):
    """The keys of one kind of stage that the cache holds."""
    return {path.parent.name for path in cache_folder().glob(f"{kind}/*/record.json")}


def metrics_of(report):
    return {row.method: {n: m.per_seed for n, m in row.metrics.items()} for row in report.rows}


def unit_table(method, seed=0, out=Path("leaderboard")):
    (result,) = [r for r in read_all(out)[0] if (r.method, r.seed) == (method, seed)]
    columns = unit_tables.read(result, out)
    return {name: [None if v != v else v for v in each.tolist()] for name, each in columns.items()}


def stored_figures(out):
    """All that a folder's results say, but for their timings and their hardware."""
    results, damaged = read_all(Path(out))
    assert not damaged
    ignored = {"timings", "environment", "command", "unit_list"}
    assert not [problem for r in results if (problem := r.damaged_file(Path(out)))]
    return {(r.method, r.seed): r.model_dump(exclude=ignored) for r in results}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def load_suite(*arguments, **options):
    (suite,) = load_suites(*arguments, **options)
    return suite


def exact_squared_distances(queries, bank, k):
    distances = torch.cdist(
        queries.double(), bank.double(), compute_mode="donot_use_mm_for_euclid_dist"
    )
    return distances.topk(k, largest=False).values ** 2
