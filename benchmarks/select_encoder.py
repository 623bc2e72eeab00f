"""Compare settings of `supcon-tcn` with its defaults, on NPPAD's training and validation runs.

Validation macro-F1 is near 1 for almost any setting, so it cannot choose among them. Instead each
known family is withheld in turn: the encoder trains on the other three, and the withheld family's
runs stand in for unknowns. The criterion is the share of them whose SCOPE score is above the
conformal threshold (alpha 0.05) of the other families' validation runs.

    python benchmarks/select_encoder.py [SETTINGS ...]     such as '{"steps": 2000}'
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import torch
from tabulate import tabulate

import oodbench as ob
from oodbench.metrics import auroc
from oodbench.toolkit.neighbours import NeighbourIndex
from oodbench.toolkit.splits import channel_moments
from oodbench_datasets.nppad import Nppad
from oodbench_scope.conformal import conformal_threshold
from oodbench_scope.encoder import SupconTcn

SEEDS = range(5)


@cache
def all_runs():
    dataset = Nppad()
    dataset.sources()
    return dataset.load()


def trial(settings, withheld, seed):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    units = all_runs()
    full = Nppad().split(units, seed)
    is_withheld = np.array(units.groups) == withheld
    seen = np.concatenate([full.train, full.validation])
    train = full.train[~is_withheld[full.train]]
    centre, scale = channel_moments(units, train)
    split = replace(
        full,
        classes=[name for name in full.classes if name != withheld],
        train=train,
        validation=full.validation[~is_withheld[full.validation]],
        calibration=np.array([]),
        test=seen[is_withheld[seen]],
        centre=centre,
        scale=scale,
    )
    train, validation, novel = (
        ob.Samples(units, split, r) for r in ("train", "validation", "test")
    )
    encoder = SupconTcn(**settings)
    model = encoder.build(train.shape, train.classes)
    macro_f1 = encoder.fit(model, train, validation)["validation_macro_f1"]
    index = NeighbourIndex(torch.cat(list(train.features(model))), k=5)

    def run_scores(samples):
        distances = index.search(torch.cat(list(samples.features(model))))[0][:, -1]
        return np.array([run.max() for run in distances.split(samples.counts.tolist())])

    known, unknown = run_scores(validation), run_scores(novel)
    detected = (unknown > conformal_threshold(known, 0.05).value).mean()
    return detected, auroc(known, unknown), macro_f1


if __name__ == "__main__":
    rows = []
    with ProcessPoolExecutor() as pool:
        for settings in map(json.loads, ["{}", *sys.argv[1:]]):
            trials = [pool.submit(trial, settings, *fold) for fold in product(Nppad().known, SEEDS)]
            figures = np.array([future.result() for future in trials])
            by_family = figures[:, 0].reshape(-1, len(SEEDS)).mean(axis=1)
            rows.append([json.dumps(settings), *figures.mean(axis=0), *by_family])
            print(*rows[-1], file=sys.stderr)
    header = ["Settings", "Detected", "AUROC", "Macro-F1", *Nppad().known]
    print(tabulate(rows, header, tablefmt="github", floatfmt=".3f"))
