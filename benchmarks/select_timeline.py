"""Compare settings of `timeline` with its defaults, on NPPAD's training and validation runs.

The negatives are the known validation runs, which `timeline` never reads. These stand in for
unknowns:

    family, subtype   the runs of a family, or of one of its two types, withheld from training
    x0.1, x0.01       a withheld family's runs, with the change from their start scaled down
    offset, ramp      validation runs with a fault of half a standard deviation in 1 to 3 channels
    rare              the same, in channels that move in under a fifth of the training runs
    calm              an undisturbed plant

The criterion is 0.79 x the mean of the first seven + 0.21 x calm. A cell is the AUROC / the share
above the negatives' conformal threshold, at alpha 0.05 because they number only 50 to 71.

    python benchmarks/select_timeline.py [SETTINGS ...]     such as '{"stillness": 0}'
    python benchmarks/select_timeline.py scope              adds SCOPE, which trains 165 encoders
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
STRIDE = 5  # `timeline` is fitted on, and scores, every fifth window, to save time
FAMILIES = Nppad().known
SUBTYPES = ("LOCA/", "LOCAC/", "SGATR/", "SGBTR/", "SLBIC/", "SLBOC/")
TRANSIENTS = ("family", "subtype", "x0.1", "x0.01", "offset", "ramp", "rare")


@cache
def all_runs():
    dataset = Nppad()
    dataset.sources()
    units = dataset.load()
    return units, units.rows.std(axis=0, dtype=np.float64)


def faults(runs, train, scale, rng):
    rare = np.mean([np.ptp(run, axis=0) > 0 for run in train], axis=0) < 0.2
    for (i, run), kind in product(enumerate(runs), ("offset", "ramp", "rare")):
        size = np.zeros(len(scale))
        chosen = rng.choice(np.flatnonzero(rare == (kind == "rare")), rng.integers(1, 4), False)
        size[chosen] = rng.choice([-0.5, 0.5], len(chosen))
        time = np.linspace(0, 1, len(run))
        course = time if kind == "ramp" or (kind == "rare" and i % 2) else time >= 0.5
        yield kind, run + np.outer(course, size * scale).astype(np.float32)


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
    train, sound, novel = [], [], []
    for role, members in ((train, full.train), (sound, full.validation)):
        for i in members:
            held = withheld in (units.groups[i], units.ids[i].split("/")[0] + "/")
            (novel if held else role).append((units.groups[i], units.rows_of(i)))
    novel = [run for _, run in novel[:: max(len(novel) // 20, 1)]]
    if withheld in SUBTYPES:
        test = [("subtype", run) for run in novel]
    elif withheld:
        test = [("family", run) for run in novel]
        test += [(f"x{a}", run[0] + a * (run - run[0])) for a in (0.1, 0.01) for run in novel]
    else:
        runs = [run for _, run in sound]
        test = [*faults(runs, [run for _, run in train], full.scale, rng)]
        test += [("calm", calm(runs, full.scale))] * 20
    groups, runs = zip(*train, *sound, *test, strict=True)
    rows = np.concatenate(runs)
    if noise:
        rows += (noise * spread).astype(np.float32) * rng.standard_normal(rows.shape, np.float32)
    ids = [str(i) for i in range(len(runs))]
    units = ob.Units(rows=rows, ids=ids, groups=list(groups), lengths=[len(run) for run in runs])
    train, sound, test = np.split(np.arange(len(runs)), np.cumsum([len(train), len(sound)]))
    centre, scale = channel_moments(units, train)
    roles = {"train": train, "validation": sound, "calibration": [], "test": test}
    classes = [name for name in full.classes if name != withheld]
    return units, replace(full, **roles, classes=classes, centre=centre, scale=scale)


def run_scores(settings, units, split):
    """The scores of the validation runs, and of the test runs."""
    train, *tested = (ob.Samples(units, split, r) for r in ("train", "validation", "test"))
    if settings == "scope":
        scorer, encoder, stride = Knn(), SupconTcn(), 1
        model = encoder.build(train.shape, train.classes)
        encoder.fit(model, train, tested[0])
    else:
        scorer, model, stride = Timeline(**json.loads(settings)), None, STRIDE

    def outputs(samples):
        arrays = {"predictions": np.zeros(len(samples))}
        if model is not None:
            arrays["features"] = torch.cat(list(samples.features(model))).numpy()
        return Outputs(arrays, samples, lambda: model, {*scorer.needs, "history"}, "cpu")

    def thinned(batch):
        return batch.take(batch.elapsed % stride == 0)

    scorer.fit(thinned(TrainingSet(outputs(train), train.labels)))
    return [
        np.maximum.reduceat(scores_of(scorer, batch), np.flatnonzero(batch.elapsed == 0))
        for batch in (thinned(Batch(outputs(samples))) for samples in tested)
    ]


def rows(candidates, noise, seeds=SEEDS):
    figures = {settings: defaultdict(list) for settings in candidates}
    for seed, withheld in product(seeds, [*FAMILIES, *SUBTYPES, None]):
        units, split = fold(seed, noise, withheld)
        groups = np.array(units.groups)[split.test]
        for settings in candidates:
            torch.manual_seed(seed)
            known, novel = run_scores(settings, units, split)
            threshold = conformal_threshold(known, 0.05).value
            for group in set(groups):
                own = novel[groups == group]
                figures[settings][group].append([auroc(known, own), (own > threshold).mean()])
    for settings, own in figures.items():
        means = {name: np.mean(own[name], axis=0) for name in (*TRANSIENTS, "calm")}
        criterion = 0.79 * np.mean([means[n] for n in TRANSIENTS], axis=0) + 0.21 * means["calm"]
        cells = {"Criterion": criterion, **means}
        worst = np.reshape(own["family"], (-1, len(FAMILIES), 2)).mean(axis=0)[:, 1].min()
        yield {
            "Settings": settings,
            "Noise": noise,
            **{name: "{:.3f} / {:.2f}".format(*cell) for name, cell in cells.items()},
            "Least detected family": f"{worst:.2f}",
        }


if __name__ == "__main__":
    table = [row for noise in NOISES for row in rows(["{}", *sys.argv[1:]], noise)]
    print(tabulate(table, "keys", tablefmt="github", disable_numparse=True))
