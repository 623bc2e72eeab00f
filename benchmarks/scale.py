"""Show how time and memory grow with the data, on invented sets of a tenth and of the full size.

runs      copies of NPPAD as CSV files, each channel of each run scaled by about 0.1%: 12,170 runs
features  1,000,000 x 512 precomputed features and their logits, in one .npz file
images    a folder of 20,000 JPEG files, read at 224 x 224

It needs NPPAD, and 20 GB in the temporary folder.

python benchmarks/scale.py [runs] [features] [images]
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from measuring import oodbench, python
from PIL import Image
from pyarrow import csv
from safetensors.numpy import save_file
from tabulate import tabulate

from oodbench.results import read_all
from oodbench_datasets.nppad import Nppad

ON_FEATURES = "knn msp energy openmax mahalanobis relative-mahalanobis vim react ash dice she fdbd"


def runs(folder, tenths):
    rng, (source,) = np.random.default_rng(0), Nppad().sources()
    for file in sorted(source.glob("*/*.csv")):
        table = csv.read_csv(file)
        target = folder / "nppad" / source.name / file.parent.name
        target.mkdir(parents=True, exist_ok=True)
        for copy in range(tenths):
            factors = 1 + 0.001 * rng.standard_normal(table.num_columns)
            factors[table.column_names.index("TIME")] = 1
            columns = [c.to_numpy() * f for c, f in zip(table.columns, factors, strict=True)]
            csv.write_csv(pa.table(columns, table.column_names), target / f"{file.stem}-{copy}.csv")
    return {"extends": "nppad"}


def features(folder, tenths):
    """Eleven Gaussian classes after a ReLU. Nothing can be pruned from a search among them."""
    rng, count = np.random.default_rng(0), tenths * 100_000
    means = rng.standard_normal((11, 512), np.float32) * 0.3
    y = rng.integers(11, size=count)
    rows = rng.standard_normal((count, 512), np.float32)
    rows = np.maximum(np.add(rows, means[y], out=rows), 0, out=rows)
    weight, bias = means[:10], 20 - np.square(means[:10]).sum(axis=1) / 4
    np.savez(folder / "data.npz", features=rows, logits=rows @ weight.T + bias, y=y)
    save_file({"weight": weight, "bias": bias}, folder / "head.safetensors")
    dataset = {
        "name": "precomputed",
        "path": "data.npz",
        "head": "head.safetensors",
        "unseen": True,
    }
    return {"dataset": dataset | {"known": list(range(10))}, "scorers": ON_FEATURES.split()}


def images(folder, tenths):
    rng = np.random.default_rng(0)
    for number in range(tenths * 2000):
        pixels = rng.integers(200, size=(8, 8, 3), dtype=np.uint8)
        pixels[:, :, number % 3] += 50
        (folder / "images" / str(number % 3)).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(pixels).resize((320, 240))
        image.save(folder / "images" / str(number % 3) / f"{number}.jpg")
    return {
        "dataset": {"name": "image-folder", "path": "images", "size": 224, "known": [0, 1]},
        "encoder": {"name": "timm", "model": "test_resnet", "epochs": 1, "batch_size": 32},
        "scorers": ["knn", "msp", "mahalanobis"],
    }


def measure(case, tenths):
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ):
        folder = Path(name)
        python(__file__, "--make", case, tenths, folder)  # apart, as a child inherits its peak
        os.environ.update(OODBENCH_CACHE=f"{folder}/cache", OODBENCH_DATA=name)
        command = ["run", folder / "suite.yaml", "--seeds", 0, "--out", folder / "out"]
        (seconds, gigabytes), (again, _) = oodbench(*command), oodbench(*command)
        scorers = {
            r.method: r.timings["fit"] + r.timings["score"] for r in read_all(folder / "out")[0]
        }
    search = scorers.get("knn") or scorers["scope"]
    return [case, f"{tenths / 10:.0%}", seconds, search, seconds - search, gigabytes, again]


CASES = {"runs": runs, "features": features, "images": images}

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--make", case, tenths, folder]:
            Path(folder, "suite.yaml").write_text(
                json.dumps(CASES[case](Path(folder), int(tenths)))
            )
        case chosen:
            rows = [measure(case, tenths) for case in chosen or CASES for tenths in (1, 10)]
            header = ["Data", "Size", "Seconds", "kNN", "All else", "Peak GB", "Repeat (s)"]
            print(tabulate(rows, header, "github", floatfmt=".1f"))
