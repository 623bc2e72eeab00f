"""`oodbench check`: every built-in passes, and each check catches its own kind of fault."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import oodbench as ob
from oodbench.choosing import Chooser
from oodbench.registry import Registry
from oodbench.testing import check, outcomes, run_contract
from oodbench_adapters.encoders import Module
from oodbench_adapters.estimators import Sklearn
from oodbench_baselines.mlp import Mlp
from oodbench_baselines.perceptron import Perceptron
from oodbench_datasets.digits import Digits
from oodbench_datasets.image_sets import ImageFolder
from oodbench_datasets.nppad import Nppad

CHOOSER = Chooser(Registry())
# Datasets are checked where their data is at hand, and `module` below, with weights.
BUILT_IN = [
    c.cls for c in CHOOSER.registry.components if c.kind != "datasets" and c.cls is not Module
]


def failures(component, **parameters):
    found = run_contract(CHOOSER, component, parameters)
    return {each.check: each.detail for each in found if each.status == "failed"}


@pytest.mark.parametrize("cls", BUILT_IN, ids=lambda cls: cls.name)
def test_every_built_in_passes(cls):
    assert failures(cls) == {}


def test_the_encoder_of_a_users_module_passes(write):
    layers = "nn.Sequential(nn.Flatten(), nn.Linear(96, 4))"
    write("net.py", f"from torch import nn\ndef make() -> nn.Module: return {layers}")
    weight = torch.eye(12)[-4:].repeat(1, 8)
    save_file({"1.weight": weight, "1.bias": torch.zeros(4)}, "w.safetensors")
    assert {
        each.status for each in outcomes(Module, model="net:make", weights="w.safetensors")
    } == {"passed"}


def test_built_in_datasets_pass(plant_folder, picture_files):
    assert failures(Digits) == failures(Nppad, window=6) == {}
    assert failures(ImageFolder, path=picture_files / "classes", size=12) == {}


def scorer(score, fit=lambda self, train: None, needs=("logits",)):
    return type(
        "Mine", (ob.Scorer,), {"name": "mine", "needs": {*needs}, "score": score, "fit": fit}
    )


def doubt(batch):
    return -batch.logits.amax(1)


def peeks_ahead(_, batch):
    scores = doubt(batch)
    continues = torch.cat([batch.elapsed.diff() == 1, torch.tensor([False])])
    return torch.where(continues, scores.roll(-1), scores)


def learns_from_its_first_batch(self, batch):
    return doubt(batch) - vars(self).setdefault("mean", doubt(batch).mean())


def trains_the_model(_, train):
    train.model.head.weight.data *= 2


def draws_unseeded(self, _):
    self.offset = np.random.default_rng().random()


@pytest.mark.parametrize(
    ("cls", "check", "message"),
    [
        (scorer(lambda _, b: b.features[:, 0]), "runs", "must include 'features'"),
        (scorer(lambda _, b: 1 / 0), "runs", "test_contract.py, line"),
        (scorer(learns_from_its_first_batch), "independence of the batch", "its batch"),
        (scorer(lambda _, b: b.logits), "shape", "one number a sample"),
        (scorer(lambda _, b: -b.logits.amax(1, True).squeeze()), "shape", "shape (1,), not ()"),
        (scorer(lambda _, b: doubt(b).log()), "finite values", "NaN or infinite"),
        (scorer(lambda _, b: -doubt(b)), "direction", "negate the score"),
        (scorer(lambda _, b: 0 * doubt(b)), "direction", "the same score"),
        (scorer(lambda _, b: doubt(b) + torch.rand(len(b))), "repeatability", "samples again"),
        (
            scorer(lambda s, b: doubt(b) + s.offset, draws_unseeded),
            "repeatability",
            "fitting again",
        ),
        (scorer(lambda _, b: doubt(b) - doubt(b).mean()), "independence of the batch", "its batch"),
        (
            scorer(peeks_ahead, needs=["logits", "history"]),
            "independence of later windows",
            "future",
        ),
        (
            scorer(lambda _, b: -b.logits.clamp_(min=0).amax(1)),
            "unchanged inputs",
            "score() changed",
        ),
        (scorer(lambda _, b: doubt(b), lambda _, t: t.logits.zero_()), "unchanged inputs", "fit()"),
        (
            scorer(lambda _, b: doubt(b), trains_the_model, ["logits", "model"]),
            "unchanged model",
            "head.weight",
        ),
        (
            scorer(lambda _, b: doubt(b), lambda _, t: t.model.train(), ["logits", "model"]),
            "unchanged model",
            "training mode",
        ),
    ],
)
def test_a_faulty_scorer_is_told_why(cls, check, message):
    assert message in failures(cls)[check]


def test_rounding_and_a_blind_spot_are_no_fault():
    def fit(self, train):
        self.bank = train.features

    nearest = scorer(lambda s, b: torch.cdist(b.features, s.bank).amin(1), fit, ["features"])
    assert failures(nearest) == failures(Sklearn, estimator="sklearn.svm.OneClassSVM") == {}


def calibrator(threshold, **members):
    members["threshold"] = lambda _, scores, alpha: ob.Threshold(threshold(scores, alpha))
    return type("Mine", (ob.Calibrator,), {"name": "mine", **members})


def shift(apply):
    return type("Mine", (ob.Shift,), {"name": "mine", "apply": lambda _, x, y, m: apply(x, m)})


class BatchNormalised(Perceptron):
    def features(self, inputs):
        return super().features(inputs - inputs.mean(0))


class Centring(Mlp):
    def build(self, shape, classes):
        return BatchNormalised([int(np.prod(shape)), 8], classes)


class Leaky(Digits):
    def split(self, units, seed):
        return ob.Split(**vars(super().split(units, seed)) | {"centre": units.rows.mean(0)})


class Unseeded(Digits):
    def split(self, units, seed):
        return super().split(units, np.random.default_rng().integers(2**31))


@pytest.mark.parametrize(
    ("cls", "check"),
    [
        (calibrator(lambda s, alpha: np.quantile(s, 1 - alpha)), "guarantee"),
        (calibrator(lambda s, alpha: np.quantile(s, alpha)), "order"),
        (calibrator(lambda s, _: s.sort() or 9), "unchanged inputs"),
        (calibrator(lambda s, _: s.max(), by_class=True), "runs"),
        (calibrator(lambda *_: 9, p_values=lambda _, c, s: (c >= s[:, None]).mean(1)), "p-values"),
        (shift(lambda x, _: x[:, 0]), "shape and values"),
        (shift(lambda x, _: x), "effect"),
        (shift(lambda x, _: x.mul_(0.5)), "unchanged inputs"),
        (shift(lambda x, model: model.train() and x / 2), "unchanged model"),
        (Centring, "independence of the batch"),
        (Leaky, "scaling from training units alone"),
        (Unseeded, "repeatability"),
    ],
)
def test_faults_in_the_other_kinds(cls, check):
    assert check in failures(cls)


def test_for_pytest_each_failure_is_explained():
    with pytest.raises(
        AssertionError, match=r"mine breaks the contract:\n- direction: higher must"
    ):
        check(scorer(lambda _, batch: -doubt(batch)))


def test_the_command(cli, scorer_file):
    plugin = scorer_file("sign: int\ndef score(self, b): return self.sign * b.logits.amax(1)")
    good, bad = (cli("check", plugin, "--set", f"sign={sign}") for sign in (-1, 1))
    assert (good.exit_code, bad.exit_code) == (0, 1)
    assert "FAIL" not in good.stdout
    assert "FAIL  direction" in bad.stdout
    assert "add --set sign=VALUE" in cli("check", plugin).stderr
    assert "did you mean 'sign'" in cli("check", plugin, "--set", "sing=1").stderr
    assert cli("check", "absent.py").exit_code == 2
    assert cli("check", "msp").exit_code == 0
    assert sorted(path.name for path in Path().iterdir()) == ["mine.py"]
