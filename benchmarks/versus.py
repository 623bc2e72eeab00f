"""Run oodbench and pytorch-ood 0.4.0 on one model, one data set and the same threads.

It checks that their scores agree, and prints the ratios of their times. It exits with 1 if some
scores do not agree.

pip install ".[benchmarks,vision]" && python benchmarks/versus.py [nppad] [cifar10]
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from copy import deepcopy
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import peer
import torch
from measuring import oodbench, python, timed
from tabulate import tabulate

import oodbench as ob
import oodbench_baselines.energy
from oodbench.cache import Cache
from oodbench.execution.jobs import execute
from oodbench.folders import cache_folder
from oodbench.progress import Progress
from oodbench.stages import SCORED_ROLES
from oodbench.suite import load_suites
from oodbench.toolkit.scores import batches_for

SHARED = """msp max-logit energy entropy gen temperature-scaling kl-matching openmax knn nnguide
mahalanobis relative-mahalanobis vim dice she fdbd react ash scale gradnorm odin""".split()  # noqa: SIM905
NOT_FOR = {"nppad": {"ash", "scale"}, "cifar10": set()}  # they need features that are not negative
PAIRS = 1_000_000
MOST_REVERSED = 0.005  # the share of the pairs of units that the two may order differently
WIDEST_GAP = 0.02  # in AUROC, which unlike that share also sees scores that are rounded into ties
DEFINED_OTHERWISE = "openmax"  # the peer fits other Weibull tails
SLOW = {"knn", "nnguide", "openmax", "gradnorm", "odin"}  # timed once, within the whole runs
REPEATS = 7
STORED = ("features", "logits")


def reversed_share(ours, theirs):
    first, second = np.random.default_rng(0).integers(len(ours), size=(2, PAIRS))
    orders = [np.sign(scores[first] - scores[second]) for scores in (ours, theirs)]
    return float(np.mean(orders[0] * orders[1] < 0))


def whole_runs(suite, names, scorers, folder):
    """The seconds of each side, with an empty cache and then after an edit to one scorer."""
    options = ["--seeds", 0, "--device", "cpu", "--out", folder / "out"]
    oodbench("run", suite, *options, "--only", "msp")
    for kind in cache_folder().iterdir():  # the fitted model is all that either side starts with
        if kind.name != "train":
            shutil.rmtree(kind)
    shutil.rmtree(folder / "out")
    (weights,) = cache_folder().glob("train/*/weights.safetensors")

    source = Path(oodbench_baselines.energy.__file__).read_text().replace('"energy"', '"edited"')
    source += "\n@ob.hookimpl\ndef oodbench_scorers():\n    return [Energy]\n"
    listed = [{"name": "edited", "as": "energy"} if s["name"] == "energy" else s for s in scorers]
    options += ["--plugin", folder / "edited.py", "--set", f"scorers={json.dumps(listed)}"]
    rows, peers = [], {}
    for run, temperature in {"Empty cache": "1.0", "After editing one scorer": "1.5"}.items():
        (folder / "edited.py").write_text(source.replace("default=1.0", f"default={temperature}"))
        ours, _ = oodbench("run", suite, *options)
        theirs, _ = python(peer.__file__, suite, weights, folder, *names)
        rows.append([run, ours, theirs, theirs / ours])
        peers = peers or {name: dict(np.load(folder / f"{name}.npz")) for name in names}
    return rows, peers


class InMemory:
    """Fits and scores on either side, with the features, the logits and the model at hand."""

    def __init__(self, suite, scorers, folder):
        cache = Cache(cache_folder())
        suites = load_suites(suite, seeds=[0], overrides={"scorers": scorers})
        (job,) = execute(suites, cache, Progress(False), "cpu")
        stages = {name: last.score for (name, _), last in job.plans[0].last.items()}
        self.suite, self.choices = suite, {name: stage.component for name, stage in stages.items()}
        first = next(iter(stages.values()))
        self.fitting = first.encode.fitting([each.run(cache) for each in first.inputs], folder)
        self.clean = self.fitting.clean.private()
        train = self.fitting.training_set(self.clean, STORED)
        self.fitted_on = [(s.features, s.logits, s.labels) for s in (train, train.validation)]
        self.tested = [torch.cat([getattr(b, n) for b in self._tested(STORED)]) for n in STORED]
        self.counts = np.concatenate([self.clean.data.samples(r).counts for r in SCORED_ROLES])

    def _tested(self, needs):
        return [ob.Batch(self.clean.outputs(role, needs)) for role in SCORED_ROLES]

    def our_seconds(self, name):
        needs, scorer = self.choices[name].needs, self.choices[name].create()
        train = self.fitting.training_set(self.clean, needs)
        batches = [batch for each in self._tested(needs) for batch in batches_for(scorer, each)]
        for batch, output in product([train, train.validation, *batches], needs & set(STORED)):
            getattr(batch, output)  # reads it
        return timed(lambda: (scorer.fit(train), [scorer.score(batch) for batch in batches]))[0]

    def their_seconds(self, name):
        detector = peer.detectors(self.clean.model(), self.suite)[name]
        fitting, _ = timed(lambda: peer.fit(detector, *self.fitted_on))
        return fitting + timed(lambda: peer.predict(detector, *self.tested))[0]

    def theirs_in_float64(self, name, temperature):
        """The peer's own code without its rounding, and at our temperature if one is fitted."""
        with patch.object(torch.Tensor, "float", torch.Tensor.double), ExitStack() as stack:
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float64)
            detector = peer.detectors(deepcopy(self.clean.model()).double(), self.suite)[name]
            peer.fit(detector, *[(f.double(), s.double(), y) for f, s, y in self.fitted_on])
            if temperature:
                detector.t.data.fill_(temperature)
            scores = peer.predict(detector, *(each.double() for each in self.tested))
        return peer.largest_by_unit(scores, self.counts)


def compare(suite, only, folder):
    names = [name for name in only or SHARED if name not in NOT_FOR[suite]]
    settings = {"knn": {"k": peer.NEIGHBOURS[suite]}, "vim": {"dim": peer.VIM_DIM[suite]}}
    scorers = [{"name": name, **settings.get(name, {})} for name in names]
    runs, peers = whole_runs(suite, names, scorers, folder)
    options = {"seeds": [0], "device": "cpu", "out": folder / "out", "progress": False}
    report, in_memory = ob.run(suite, scorers=scorers, **options), InMemory(suite, scorers, folder)
    (count, width), queries = in_memory.fitted_on[0][0].shape, in_memory.counts.sum()
    print(f"\n{suite}: {count:,} x {width} features, and {queries:,} queries\n")

    rows, disagreeing = [], []
    for name, theirs in peers.items():
        row, ours = report[name], report.unit_frame(name)["score"].to_numpy()
        seconds = [row.seconds("fit") + row.seconds("score"), float(theirs["seconds"])]
        if name not in SLOW:
            turns = [
                (in_memory.our_seconds(name), in_memory.their_seconds(name)) for _ in range(REPEATS)
            ]
            seconds = np.median(turns, axis=0)
        shares = [reversed_share(ours, theirs["scores"])]
        if shares[0] > MOST_REVERSED and name not in SLOW:
            temperature = row.results[0].scorer_report.get("temperature")
            shares.append(reversed_share(ours, in_memory.theirs_in_float64(name, temperature)))
        aurocs = row.metrics["auroc"].mean, float(theirs["auroc"])
        reordered = shares[-1] > MOST_REVERSED and name != DEFINED_OTHERWISE
        if reordered or abs(aurocs[0] - aurocs[1]) > WIDEST_GAP:
            disagreeing.append(f"{name} on {suite}")
        rows.append([name, *seconds, seconds[1] / seconds[0], *aurocs, *shares])
    sides = ["oodbench (s)", "pytorch-ood (s)", "Ratio"]
    print(tabulate(runs, ["Run", *sides], "github", floatfmt=".1f"), "\n")
    header = ["Fit and score", *sides, "Our AUROC", "Their AUROC", "Pairs reversed", "In float64"]
    formats = ["", ".3g", ".3g", ".2f", ".4f", ".4f", ".3%", ".3%"]
    print(tabulate([(*row, None)[:8] for row in rows], header, "github", floatfmt=formats))
    return disagreeing


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("suites", nargs="*", default=list(NOT_FOR), help="nppad, cifar10 or both")
    parser.add_argument("--only", nargs="+", choices=SHARED, help="compare only these scorers")
    arguments, disagreeing = parser.parse_args(), []
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())
    for suite in arguments.suites:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["OODBENCH_CACHE"] = f"{folder}/cache"
            disagreeing += compare(suite, arguments.only, Path(folder))
    sys.exit(f"The scores do not agree: {', '.join(disagreeing)}" if disagreeing else 0)
