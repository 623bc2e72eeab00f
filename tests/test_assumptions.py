"""A method whose formula does not hold for its inputs refuses them, and gives no wrong ranking."""

import pytest
import torch
from torch import nn

import oodbench as ob
from oodbench.metrics import auroc
from oodbench.toolkit.scores import scores_of
from oodbench_adapters.detectors import PytorchOod
from oodbench_adapters.estimators import Pyod
from oodbench_adapters.stored import Probe
from oodbench_baselines.nnguide import NnGuide
from oodbench_baselines.openmax import OpenMax
from support import batch_of, cached


def case(offset=0.0, feature_offset=0.0):
    """A training set whose largest logits are about 4 and whose others are about 0, before the
    offset. Then 60 known samples, and 60 that fit no class."""
    torch.manual_seed(0)
    labels = torch.arange(360) % 3
    features = torch.cat([4 * torch.eye(8)[labels], torch.ones(60, 8)]) + 0.3 * torch.rand(420, 8)
    model = Probe(8, 3).requires_grad_(False)
    model.head.weight.copy_(torch.eye(3, 8))
    nn.init.constant_(model.head.bias, offset - feature_offset)
    train = batch_of(features[:300] + feature_offset, model, labels[:300])
    train.validation = train
    return train, batch_of(features[300:] + feature_offset, model)


def auroc_of(scorer, train, tested):
    scorer.fit(train)
    scores = scores_of(scorer, tested)
    return auroc(scores[:60], scores[60:])


def theirs(detector, **options):
    return PytorchOod(detector=detector, options=options)


@pytest.mark.parametrize(
    ("scorer", "offset"),
    [
        (OpenMax(), -5),
        (OpenMax(), -3.9),  # every training sample's largest logit is still positive
        (NnGuide(), -20),
        (theirs("OpenMax", alpha=3), -5),
        (theirs("NNGuide"), -20),
        (theirs("ViM", d=3), -20),
        (theirs("LTS", p=0.99), -20),
    ],
)
def test_a_formula_that_needs_positive_logits_refuses_others(scorer, offset):
    assert auroc_of(scorer, *case()) > 0.9
    with pytest.raises(ob.InputError, match=r"needs positive logits|negative on average"):
        scorer.fit(case(offset)[0])


@pytest.mark.parametrize("scorer", [OpenMax(), NnGuide()])
def test_logits_that_sum_to_zero_are_not_refused(scorer):
    assert auroc_of(scorer, *case(-1.5)) > 0.9


@pytest.mark.parametrize("detector", ["ASH", "SCALE"])
def test_pytorch_oods_shaping_refuses_negative_features(detector):
    theirs(detector).fit(case()[0])
    with pytest.raises(ob.InputError, match="never negative"):
        theirs(detector).fit(case(feature_offset=-1)[0])


def test_pytorch_oods_openmax_does_not_depend_on_its_batch():
    scorer, (train, tested) = theirs("OpenMax", alpha=3), case()
    scorer.fit(train)
    assert scores_of(scorer, tested.take([0])) == pytest.approx(scores_of(scorer, tested)[0])


@pytest.mark.parametrize("name", ["cof.COF", "sod.SOD", "lmdd.LMDD"])
def test_a_detector_that_compares_test_samples_is_refused_before_training(small, name):
    with pytest.raises(ob.InputError, match="comparing it with the others in its batch"):
        ob.run(small, add={"name": "pyod", "estimator": f"pyod.models.{name}"})
    assert not cached("train")


def test_an_estimator_that_ranks_backwards_is_refused(monkeypatch):
    scorer, (train, tested) = Pyod(estimator="pyod.models.gmm.GMM"), case()
    assert auroc_of(scorer, train, tested) > 0.9
    monkeypatch.setattr(
        "pyod.models.gmm.GMM.decision_function", lambda self, x: self.detector_.score_samples(x)
    )
    with pytest.raises(ob.InputError, match="its ranking is backwards"):
        scorer.fit(train)
