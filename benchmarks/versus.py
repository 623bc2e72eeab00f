"""Run oodbench and pytorch-ood 0.4.0 on one model, one data set and the same threads.

It checks that their scores agree, and prints the ratios of their times. It exits with 1 if some
scores do not agree.

pip install ".[benchmarks,vision]" && python benchmarks/versus.py [nppad] [cifar10]
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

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
from oodbench.suite import load_suites
from oodbench.toolkit.scores import scores_of

SHARED = """msp max-logit energy entropy gen temperature-scaling kl-matching openmax knn nnguide
mahalanobis relative-mahalanobis vim dice she fdbd react ash scale gradnorm odin""".split()  # noqa: SIM905
NOT_FOR = {"nppad": {"ash", "scale"}, "cifar10": set()}  # they need features that are not negative
PAIRS = 1_000_000
# The share of the pairs of units that the two may order differently. The peer works in float32.
MOST_REVERSED = 0.005
# The peer fits other Weibull tails than the paper's, and stops short of the best temperature.
FITTED_OTHERWISE = {"openmax", "temperature-scaling"}
QUICK_SECONDS, REPEATS = 3, 7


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
        ours = oodbench("run", suite, *options)
        theirs = python(peer.__file__, suite, weights, folder, *names)
        rows.append([run, ours[0], theirs[0], theirs[0] / ours[0], ours[1], theirs[1]])
        peers = peers or {name: dict(np.load(folder / f"{name}.npz")) for name in names}
    return rows, peers


def on_stored_outputs(suite, scorers, folder):
    """By name, two functions that each fit and score once, with the model already loaded."""
    cache = Cache(cache_folder())
    suites = load_suites(suite, seeds=[0], overrides={"scorers": scorers})
    (job,) = execute(suites, cache, Progress(False), "cpu")
    stages = {name: last.score for (name, _), last in job.plans[0].last.items()}
    first = next(iter(stages.values()))
    fitting = first.encode.fitting([each.run(cache) for each in first.inputs], folder)
    clean, stored = fitting.clean.private(), {"features", "logits"}
    train = fitting.training_set(clean, stored)
    fitted_on = [
        (s.features.clone(), s.logits.clone(), s.labels) for s in (train, train.validation)
    ]
    tested = [ob.Batch(clean.outputs(role, stored)) for role in ("calibration", "test")]
    features, logits = (torch.cat([getattr(b, n) for b in tested]) for n in ("features", "logits"))
    print(f"\n{suite}: {len(train):,} x {features.shape[1]}, and {len(features):,} queries\n")

    def pair(name, choice):
        detector = peer.detectors(clean.model(), suite)[name]
        train = fitting.training_set(clean, choice.needs)
        tested = [clean.outputs(role, choice.needs) for role in ("calibration", "test")]
        scorer = choice.create()

        def ours():
            scorer.fit(train)
            return [scores_of(scorer, ob.Batch(outputs)) for outputs in tested]

        def theirs():
            peer.fit(detector, *fitted_on)
            if isinstance(detector, peer.LogitsDetector):
                return detector.predict_logits(logits)
            if isinstance(detector, peer.FeatureMapsDetector):
                return detector.predict_feature_maps(features[..., None, None])
            return detector.predict_features(features)

        return ours, theirs

    return lambda name: pair(name, stages[name].component)


def compare(suite, only, folder):
    names = [name for name in only or SHARED if name not in NOT_FOR[suite]]
    settings = {"knn": {"k": peer.NEIGHBOURS[suite]}, "vim": {"dim": peer.VIM_DIM[suite]}}
    scorers = [{"name": name, **settings.get(name, {})} for name in names]
    runs, peers = whole_runs(suite, names, scorers, folder)
    options = {"seeds": [0], "device": "cpu", "out": folder / "out", "progress": False}
    report, pair_of = (
        ob.run(suite, scorers=scorers, **options),
        on_stored_outputs(suite, scorers, folder),
    )

    rows, disagreeing = [], []
    for name, theirs in peers.items():
        seconds = (
            report[name].seconds("fit") + report[name].seconds("score"),
            float(theirs["seconds"]),
        )
        # The peer runs the network again for these three. Here it is spared that.
        spared = name in ("react", "ash", "scale")
        if spared or (seconds[1] < QUICK_SECONDS and name not in ("odin", "gradnorm")):
            turns = [[timed(work)[0] for work in pair_of(name)] for _ in range(REPEATS)]
            seconds = [statistics.median(each) for each in zip(*turns, strict=True)]
        share = reversed_share(report.unit_frame(name)["score"].to_numpy(), theirs["scores"])
        aurocs = report[name].metrics["auroc"].mean, float(theirs["auroc"])
        rows.append([name, *seconds, seconds[1] / seconds[0], *aurocs, share])
        if share > MOST_REVERSED and name not in FITTED_OTHERWISE:
            disagreeing.append(f"{name} on {suite}")
    sides = ["oodbench (s)", "pytorch-ood (s)", "Ratio"]
    print(
        tabulate(runs, ["Run", *sides, "Our GB", "Their GB"], "github", floatfmt=".1f"), end="\n\n"
    )
    header = ["Fit and score", *sides, "Our AUROC", "Their AUROC", "Pairs reversed"]
    print(tabulate(rows, header, "github", floatfmt=["", ".3g", ".3g", ".1f", ".4f", ".4f", ".3%"]))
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
