"""Time one step of SCOPE's monitor, beside a window pass and a flat search of the same bank.

python benchmarks/monitor_step.py
"""

import tempfile
import time
from pathlib import Path

import faiss
import numpy as np
import torch
from tabulate import tabulate

import oodbench as ob
from oodbench.bundle import Bundle
from oodbench_datasets.nppad import Nppad
from oodbench_scope.encoder import SupconTcn

RUNS_OF_EACH = 12


def rivals(bundle):
    """Each takes a window of raw rows, and gives its score."""
    about, bank = bundle.description, bundle.tensors["train/features"]
    centre, scale = (bundle.tensors[f"scaling/{name}"].numpy() for name in ("centre", "scale"))
    settings = {name: value for name, value in about.encoder.items() if name != "name"}
    model = SupconTcn(**settings).build((about.window, len(centre)), len(about.classes)).eval()
    model.load_state_dict(bundle.group("model"))
    index, k = faiss.IndexFlatL2(bank.shape[1]), about.scorer["k"]
    index.add(bank.numpy())

    @torch.no_grad()
    def embed(rows):
        return model.features(torch.from_numpy(((rows - centre) / scale).astype(np.float32))[None])

    return {
        "Window pass, faiss IndexFlat": lambda rows: (
            index.search(embed(rows).numpy(), k)[0][0, -1] / 4
        ),
        "Window pass, torch product": lambda rows: (
            (1 - (bank @ embed(rows)[0]).topk(k).values[-1]) / 2
        ),
    }


def timed(step, items):
    seconds, scores = [], []
    for item in items:
        start = time.perf_counter()
        scores.append(step(item))
        seconds.append(time.perf_counter() - start)
    return seconds, scores


if __name__ == "__main__":
    # One query gains nothing from more threads, and faiss's would fight with torch's.
    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scope.bundle")
        window = ob.export("nppad", "scope", file).window
        monitor, others = ob.Monitor(file), rivals(Bundle.read(file))
    units = Nppad().load()
    monitor.expect(units.channels)
    split, table = Nppad().split(units, 0), []
    known = split.labels(units)[split.test] >= 0
    for kind, members in {"Known": split.test[known], "Unknown": split.test[~known]}.items():
        members = members[np.diff(units.bounds)[members] >= window]
        times = {name: [] for name in ("oodbench", *others)}
        for unit in np.random.default_rng(0).choice(members, RUNS_OF_EACH, replace=False):
            rows = units.rows_of(unit)
            monitor.reset()
            seconds, scores = timed(lambda row: monitor.step(row).score, rows)
            times["oodbench"] += seconds[window - 1 :]
            windows = [rows[start : start + window] for start in range(len(rows) - window + 1)]
            for name, step in others.items():
                seconds, theirs = timed(step, windows)
                np.testing.assert_allclose(theirs, scores[window - 1 :], rtol=1e-3, atol=1e-6)
                times[name] += seconds
        for name, seconds in times.items():
            ratio = np.mean(seconds) / np.mean(times["oodbench"])
            table.append(
                [kind, name, 1000 * np.mean(seconds), 1000 * np.quantile(seconds, 0.99), ratio]
            )
    header = ["Runs", "Step", "Mean (ms)", "99th percentile (ms)", "Times ours"]
    print(tabulate(table, header, "github", floatfmt=".2f"))
