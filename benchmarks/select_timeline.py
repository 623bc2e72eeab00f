"""Compare settings of `timeline` with its defaults, on NPPAD's training and validation runs.

Each known family is withheld in turn, and its runs stand in for unknowns. Then, with all four
known, spoilt validation runs do. The negatives are the known validation runs, which `timeline`
never reads. A cell is the share above their conformal threshold (alpha 0.05) / the AUROC.

    python benchmarks/select_timeline.py [SETTINGS ...]     such as '{"stillness": 0}'
    python benchmarks/select_timeline.py scope              adds SCOPE, which trains 75 encoders
"""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import torch
from tabulate import tabulate

import oodbench as ob
from oodbench.batch import Batch, Outputs, TrainingSet
from oodbench.metrics import auroc
from oodbench.toolkit.scores import scores_of
from oodbench.toolkit.splits import channel_moments
from oodbench_datasets.nppad import Nppad
from oodbench_scope.conformal import conformal_threshold
from oodbench_scope.encoder import SupconTcn
from oodbench_scope.knn import Knn
from oodbench_timeline.timeline import Timeline

SEEDS = range(5)
NOISES = (0, 0.001, 0.01)
FAULTS = ("frozen", "offset", "ramp", "stuck")


@cache
def all_runs():
    dataset = Nppad()
    dataset.sources()
    units = dataset.load()
    return units, units.rows.std(axis=0, dtype=np.float64)


def spoil(run, fault, scale, rng):
    """The run held at its first row, or with a fault in one of its moving channels."""
    run, half = run.copy(), len(run) // 2
    channel = rng.choice(np.flatnonzero(np.ptp(run[half:], axis=0) > 0))
    if fault == "frozen":
        run[:] = run[0]
    elif fault == "offset":
        run[half:, channel] += 0.5 * scale[channel]
    elif fault == "ramp":
        run[:, channel] += np.linspace(0, 0.5 * scale[channel], len(run))
    else:
        run[half:, channel] = run[half, channel]
    return run


def calm(runs, scale):
    """The quietest run, held still in the channels in which the next quietest differs from it.

    Unlike a frozen run, it keeps the plant's own drift, so it is much harder to detect.
    """
    first, second, *_ = sorted(runs, key=lambda r: np.abs((r - r[0]) / scale).max(axis=0).sum())
    shared = min(len(first), len(second))
    return np.where((first[:shared] == second[:shared]).all(axis=0), first, first[0])


def fold(seed, noise, withheld):
    """The seed's training and validation runs, with stand-ins for unknowns as the test runs."""
    units, spread = all_runs()
    full, rng = Nppad().split(units, seed), np.random.default_rng(seed)
    seen = [*full.train, *full.validation]
    runs, groups = [units.rows_of(i) for i in seen], [units.groups[i] for i in seen]
    if withheld is None:
        sound = runs[len(full.train) :]
        runs += [spoil(run, fault, full.scale, rng) for fault in FAULTS for run in sound]
        runs += [calm(sound, full.scale)] * len(sound)
        groups += [fault for fault in (*FAULTS, "calm") for _ in sound]
    rows = np.concatenate(runs)
    rows += (noise * spread * rng.standard_normal(rows.shape, np.float32)).astype(np.float32)
    ids = [str(i) for i in range(len(runs))]
    units = ob.Units(rows=rows, ids=ids, groups=groups, lengths=[len(run) for run in runs])
    classes = [name for name in full.classes if name != withheld]
    known, trains = np.isin(groups, classes), np.arange(len(runs)) < len(full.train)
    train, validation, test = map(np.flatnonzero, (known & trains, known & ~trains, ~known))
    centre, scale = channel_moments(units, train)
    roles = {"train": train, "validation": validation, "calibration": [], "test": test}
    return units, replace(full, **roles, classes=classes, centre=centre, scale=scale)


def run_scores(settings, units, split):
    """The scores of the validation runs, and of the test runs."""
    train, *tested = (ob.Samples(units, split, r) for r in ("train", "validation", "test"))
    scorer, model = Knn(), None
    if settings == "scope":
        encoder = SupconTcn()
        model = encoder.build(train.shape, train.classes)
        encoder.fit(model, train, tested[0])
    else:
        scorer = Timeline(**json.loads(settings))

    def outputs(samples):
        arrays = {"predictions": np.zeros(len(samples))}
        if model is not None:
            arrays["features"] = torch.cat(list(samples.features(model))).numpy()
        return Outputs(arrays, samples, lambda: model, scorer.needs, "cpu")

    scorer.fit(TrainingSet(outputs(train), train.labels))
    return [
        np.maximum.reduceat(scores_of(scorer, Batch(outputs(s))), s.counts.cumsum() - s.counts)
        for s in tested
    ]


def row(settings, noise, seeds=SEEDS):
    figures = defaultdict(list)
    for withheld, seed in product([*Nppad().known, None], seeds):
        torch.manual_seed(seed)
        units, split = fold(seed, noise, withheld)
        known, novel = run_scores(settings, units, split)
        threshold = conformal_threshold(known, 0.05).value
        groups = np.array(units.groups)[split.test]
        for group in dict.fromkeys(groups):
            own = novel[groups == group]
            figures[group].append([(own > threshold).mean(), auroc(known, own)])
    cells = {name: "{:.2f} / {:.3f}".format(*np.mean(f, axis=0)) for name, f in figures.items()}
    return {"Settings": settings, "Noise": noise, **cells}


if __name__ == "__main__":
    rows = []
    for settings, noise in product(["{}", *sys.argv[1:]], NOISES):
        rows.append(row(settings, noise))
        print(*rows[-1].values(), sep=" | ", file=sys.stderr)
    print(tabulate(rows, "keys", tablefmt="github"))
