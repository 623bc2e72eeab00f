"""The wider field of post-hoc scorers, against pytorch-ood or their own formulas."""

from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytorch_ood import detector
from scipy.stats import spearmanr
from torch import nn
from torch.nn.functional import cross_entropy, normalize

import oodbench as ob
from oodbench.metrics import auroc
from oodbench_baselines.ash import Ash
from oodbench_baselines.dice import Dice
from oodbench_baselines.entropy import Entropy
from oodbench_baselines.fdbd import Fdbd
from oodbench_baselines.gen import Gen
from oodbench_baselines.gradnorm import GradNorm
from oodbench_baselines.kl_matching import KlMatching
from oodbench_baselines.mahalanobis import Mahalanobis
from oodbench_baselines.max_logit import MaxLogit
from oodbench_baselines.nnguide import NnGuide
from oodbench_baselines.normalised_mahalanobis import NormalisedMahalanobis
from oodbench_baselines.outside_the_box import OutsideTheBox
from oodbench_baselines.perceptron import Perceptron
from oodbench_baselines.react import ReAct
from oodbench_baselines.relative_mahalanobis import RelativeMahalanobis
from oodbench_baselines.scale import Scale
from oodbench_baselines.she import She
from oodbench_baselines.temperature_scaling import TemperatureScaling
from oodbench_baselines.vim import Vim
from support import batch_of

SCORERS = [
    MaxLogit,
    Entropy,
    TemperatureScaling,
    Gen,
    KlMatching,
    RelativeMahalanobis,
    NormalisedMahalanobis,
    Vim,
    ReAct,
    Ash,
    Scale,
    Dice,
    She,
    Fdbd,
    NnGuide,
    GradNorm,
    OutsideTheBox,
]


@pytest.fixture(scope="module")
def case():
    """A model fitted to four blobs; then 100 known rows, and 100 from between the blobs."""
    torch.manual_seed(0)
    labels = torch.arange(900) % 4
    rows = 3 * torch.eye(12)[labels] + 0.3 * torch.randn(900, 12)
    model = Perceptron([12, 96], 4)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        cross_entropy(model(rows[:800]), labels[:800]).backward()
        optimiser.step()
    model.eval().requires_grad_(False)
    train = batch_of(rows[:800], model, labels[:800])
    train.validation, train.record = train, lambda *_: None
    between = 0.5 * torch.randn(100, 12)
    return SimpleNamespace(model=model, train=train, tested=torch.cat([rows[800:], between]))


def scores_of(scorer, case, rows=slice(None)):
    scorer.fit(case.train)
    return scorer.score(batch_of(case.tested[rows], case.model))


@pytest.mark.parametrize("scorer", SCORERS)
def test_higher_means_more_out_of_distribution_whatever_the_batch(scorer, case):
    scores = scores_of(scorer(), case)
    assert auroc(scores[:100].numpy(), scores[100:].numpy()) > 0.9
    torch.testing.assert_close(
        scores_of(scorer(), case, slice(150, 153)), scores[150:153], rtol=1e-3, atol=1e-5
    )


def on_maps(head):
    return nn.Sequential(nn.Flatten(), head)


PEERS = [
    (MaxLogit(), lambda _: detector.MaxLogit(None)),
    (Entropy(), lambda _: detector.Entropy(None)),
    (Gen(top=3), lambda _: detector.GEN(None, M=3)),
    (KlMatching(), lambda _: detector.KLMatching(None)),
    (RelativeMahalanobis(), lambda _: detector.RMD(None)),
    (Vim(dim=8), lambda head: detector.ViM(None, 8, head.weight, head.bias)),
    (ReAct(), lambda head: detector.ReAct(None, on_maps(head))),
    (Ash(), lambda head: detector.ASH(None, on_maps(head), "ash-s", 0.9)),
    (Ash(variant="p"), lambda head: detector.ASH(None, on_maps(head), "ash-p", 0.9)),
    (Ash(variant="b"), lambda head: detector.ASH(None, on_maps(head), "ash-b", 0.9)),
    (Scale(), lambda head: detector.SCALE(None, on_maps(head), 0.85)),
    (Dice(), lambda head: detector.DICE(None, head.weight, head.bias, 0.9)),
    (She(), lambda head: detector.SHE(None, head)),
    (Fdbd(), lambda head: detector.fDBD(None, head)),
    (NnGuide(), lambda head: detector.NNGuide(None, head)),
]


@pytest.mark.parametrize(("scorer", "make_peer"), PEERS, ids=[scorer.name for scorer, _ in PEERS])
def test_ranks_agree_with_pytorch_ood(case, scorer, make_peer):
    peer, train, tested = make_peer(case.model.head), case.train, batch_of(case.tested, case.model)
    if hasattr(peer, "predict_logits"):
        theirs = peer.fit_logits(train.logits, train.labels).predict_logits(tested.logits)
    elif hasattr(peer, "predict_feature_maps"):
        peer.fit_feature_maps(train.features[..., None, None], train.labels)
        theirs = peer.predict_feature_maps(tested.features[..., None, None])
    else:
        theirs = peer.fit_features(train.features, train.labels).predict_features(tested.features)
    assert spearmanr(scores_of(scorer, case), theirs).statistic > 0.9999


def test_gradnorm_equals_pytorch_oods_backward_pass(case):
    model = deepcopy(case.model).requires_grad_(True)
    peer = detector.GradNorm(model, lambda name: name == "head.weight", temperature=2.0)
    ours = scores_of(GradNorm(temperature=2), case).float()
    torch.testing.assert_close(ours, peer.predict(case.tested), rtol=1e-4, atol=1e-5)


def test_temperature_scaling_finds_a_known_temperature_and_then_is_pytorch_oods():
    torch.manual_seed(0)
    logits = 2 * torch.randn(20_000, 4)
    train = batch_of(logits=3 * logits, labels=logits.softmax(1).multinomial(1)[:, 0])
    recorded, scorer = {}, TemperatureScaling()
    train.validation, train.record = train, recorded.__setitem__
    scorer.fit(train)
    assert recorded["temperature"] == pytest.approx(3, rel=0.03)
    peer = detector.MaxSoftmax(None, t=recorded["temperature"]).predict_logits(train.logits)
    torch.testing.assert_close(-torch.sigmoid(-scorer.score(train)).float(), peer)


def test_normalised_mahalanobis_is_mahalanobis_on_directions(case):
    plain, tested = Mahalanobis(), case.model.features(case.tested)
    plain.fit(batch_of(features=normalize(case.train.features), labels=case.train.labels))
    expected = plain.score(batch_of(features=normalize(tested)))
    torch.testing.assert_close(scores_of(NormalisedMahalanobis(), case), expected)


def test_outside_the_box_matches_values_worked_by_hand():
    features = torch.tensor([[0.0, 0], [2, 2], [20, 0], [22, 2], [50, 50], [9, 9]])
    logits, labels = torch.eye(2)[[0, 0, 0, 0, 1, 1]], torch.tensor([0, 0, 0, 0, 1, 0])
    scorer = OutsideTheBox(boxes=2)
    scorer.fit(batch_of(features=features, logits=logits, labels=labels))
    tested = torch.tensor([[1.0, 1], [9, 1], [21, 5], [1, 1]])
    scores = scorer.score(batch_of(features=tested, logits=torch.eye(2)[[0, 0, 0, 1]]))
    assert scores.tolist() == [-1, 7, 3, 49]


@pytest.mark.parametrize("scorer", [Entropy, Gen])
def test_confident_samples_do_not_tie(scorer):
    logits = torch.tensor([[30.0, 0], [60, 0], [120, 0], [600, 0]])
    assert (scorer().score(batch_of(logits=logits)).diff() < 0).all()


@pytest.mark.parametrize("scorer", [Ash, Scale])
def test_shaping_takes_features_of_zero_and_refuses_negative_ones(scorer, case):
    model = deepcopy(case.model)
    model.hidden = nn.Identity()
    assert scorer().score(batch_of(torch.zeros(1, 96), model)).isfinite().all()
    with pytest.raises(ob.InputError, match="never negative"):
        scorer().score(batch_of(-torch.ones(1, 96), model))


def test_each_runs_through_the_harness(small):
    report = ob.run(
        small, seeds=[0], set={"scorers": [scorer.name for scorer in SCORERS], "encoder.steps": 200}
    )
    assert not report.failures
    assert np.median([row.metrics["auroc"].mean for row in report.rows]) > 0.7
