"""The same comparison as an `oodbench run`, written for pytorch-ood 0.4.0. See versus.py.

It follows that library's docs: one `Benchmark.evaluate` over all detectors, with its cache on disk.
Where the docs leave a choice, it takes the quicker: oodbench's own readers and batched windows,
and training features that are extracted once, and stored for the rerun.

python benchmarks/peer.py SUITE WEIGHTS FOLDER SCORER...
"""

import sys
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measuring import timed
from pytorch_ood import detector as ood
from pytorch_ood.api import FeatureMapsDetector, FeaturesDetector, LogitsDetector
from pytorch_ood.benchmark import Benchmark
from pytorch_ood.metrics import OODMetrics
from pytorch_ood.utils import extract_features
from safetensors.torch import load_file
from torch import nn
from torch.utils.data import DataLoader

import oodbench as ob
from oodbench.suite import load_suites

LOADER = {"batch_size": 256, "collate_fn": lambda batch: batch}
NEIGHBOURS = {"nppad": 5, "cifar10": 50}
VIM_DIM = {"nppad": 16, "cifar10": 128}
QUERIES_AT_ONCE = 256  # given all, NNGuide would make a matrix of 79 GB on NPPAD


def detectors(model, suite):
    """By oodbench's name, each with oodbench's settings."""
    features, head = model.features, model.head
    maps, on_maps = (lambda x: features(x)[..., None, None]), nn.Sequential(nn.Flatten(), head)
    return {
        "msp": ood.MaxSoftmax(model),
        "max-logit": ood.MaxLogit(model),
        "energy": ood.EnergyBased(model),
        "entropy": ood.Entropy(model),
        "gen": ood.GEN(model),
        "temperature-scaling": ood.TemperatureScaling(model),
        "kl-matching": ood.KLMatching(model),
        "openmax": ood.OpenMax(model, tailsize=20),
        "knn": ood.KNN(features, k=NEIGHBOURS[suite]),
        "nnguide": ood.NNGuide(features, head),
        "mahalanobis": ood.Mahalanobis(features),
        "relative-mahalanobis": ood.RMD(features),
        "vim": ood.ViM(features, VIM_DIM[suite], head.weight, head.bias),
        "dice": ood.DICE(features, head.weight, head.bias, 0.9),
        "she": ood.SHE(features, head),
        "fdbd": ood.fDBD(features, head),
        "react": ood.ReAct(maps, on_maps),
        "ash": ood.ASH(maps, on_maps, "ash-s", 0.9),
        "scale": ood.SCALE(maps, on_maps, 0.85),
        "gradnorm": ood.GradNorm(model, lambda name: name == "head.weight", LOADER["batch_size"]),
        "odin": ood.ODIN(model),
    }


def fit(detector, train, validation):
    """Each of those is features, logits and labels."""
    held_out = isinstance(detector, ood.TemperatureScaling | ood.KLMatching)
    features, logits, labels = validation if held_out else train
    if not detector.requires_fit:
        return
    if isinstance(detector, LogitsDetector):
        detector.fit_logits(logits, labels)
    elif isinstance(detector, FeatureMapsDetector):
        detector.fit_feature_maps(features[..., None, None], labels)
    else:
        detector.fit_features(features, labels)


def predict(detector, features, logits):
    if isinstance(detector, LogitsDetector):
        return detector.predict_logits(logits)
    if isinstance(detector, FeatureMapsDetector):
        return detector.predict_feature_maps(features[..., None, None])
    return detector.predict_features(features)


def largest_by_unit(scores, counts):
    return np.maximum.reduceat(scores.detach().numpy(), np.cumsum(counts) - counts)


class Roles:
    """The samples of some roles, as a data set that gives whole batches."""

    last_seconds = 0.0  # to make the latest batch

    def __init__(self, units, split, *roles):
        members = np.concatenate([split.role(role) for role in roles])
        self.samples = ob.Samples(units, ob.Split(**vars(split) | {"test": members}), "test")

    def __len__(self):
        return len(self.samples)

    def __getitems__(self, positions):
        self.last_seconds, inputs = timed(lambda: self.samples.inputs(positions))
        return inputs, self.samples.labels[positions]


class OneTestSet(Benchmark):
    ood_names = ["unknown"]

    def __init__(self, train, tested):
        self.train, self.tested = train, tested

    def train_set(self):
        return self.train

    def test_sets(self, known=True, unknown=True):
        return [self.tested]


def record(name, detector, tested, scores, seconds):
    """`evaluate` gives metrics by window, so the scores are kept for those by run."""
    method = "predict"
    if isinstance(detector, LogitsDetector | FeaturesDetector):
        method = "predict_logits" if isinstance(detector, LogitsDetector) else "predict_features"
    own = getattr(detector, method)

    def recording(inputs):
        pieces = inputs.split(QUERIES_AT_ONCE) if name == "nnguide" else [inputs]
        spent, found = timed(lambda: torch.cat([own(piece).detach() for piece in pieces]))
        # oodbench's time for a scorer also covers making the inputs that it reads.
        seconds[name] += spent + (tested.last_seconds if method == "predict" else 0)
        scores[name].append(found)
        return found

    setattr(detector, method, recording)


def main(suite_name, weights, folder, *names):
    folder, (suite,) = Path(folder), load_suites(suite_name)
    dataset = suite.dataset.create()
    units = dataset.load()
    split = dataset.split(units, 0).without_short_units(units)
    train, validation = (Roles(units, split, role) for role in ("train", "validation"))
    tested = Roles(units, split, "calibration", "test")
    model = suite.encoder.create().build(train.samples.shape, len(split.classes))
    model.load_state_dict(load_file(weights))
    model.eval().requires_grad_(False)

    if not (stored := folder / "training.pt").exists():
        loaders = (DataLoader(each, **LOADER) for each in (train, validation))
        torch.save([extract_features(each, model.features, "cpu") for each in loaders], stored)
    fitted_on = [
        (features, model.head(features), labels) for features, labels in torch.load(stored)
    ]
    chosen = {name: each for name, each in detectors(model, suite_name).items() if name in names}
    scores, seconds = defaultdict(list), {}
    for name, detector in chosen.items():
        seconds[name], _ = timed(partial(fit, detector, *fitted_on))
        record(name, detector, tested, scores, seconds)
    warnings.filterwarnings("ignore", "Benchmark cache reuse")
    OneTestSet(train, tested).evaluate(
        list(chosen.values()), LOADER, cache=True, cache_dir=str(folder), cache_key=suite_name
    )

    counts, test = tested.samples.counts, slice(len(split.calibration), None)
    for name, pieces in scores.items():
        by_unit = largest_by_unit(torch.cat(pieces), counts)
        metrics = OODMetrics()
        metrics.update(torch.tensor(by_unit[test]), torch.tensor(tested.samples.unit_labels[test]))
        auroc = metrics.compute()["AUROC"]
        np.savez(folder / name, scores=by_unit, auroc=auroc, seconds=seconds[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
