from copy import deepcopy

import numpy as np
import pytest
import torch
from pytorch_ood import detector
from scipy.stats import spearmanr, weibull_min

from oodbench.metrics import auroc
from oodbench_baselines.energy import Energy
from oodbench_baselines.mahalanobis import Mahalanobis
from oodbench_baselines.msp import Msp
from oodbench_baselines.odin import Odin
from oodbench_baselines.openmax import OpenMax, fit_weibull
from oodbench_scope.knn import Knn
from oodbench_scope.tcn import Tcn
from support import batch_of, exact_squared_distances

SCORERS = [Energy, Knn, Mahalanobis, Msp, Odin, OpenMax]


@pytest.fixture(scope="module")
def case():
    """A model fitted to three kinds of window; then 150 known windows and 150 mixtures of them."""
    torch.manual_seed(0)
    labels = torch.arange(750) % 3
    windows = 2 * torch.eye(3)[labels][:, None] + 0.3 * torch.randn(750, 5, 3)
    mixtures = 2 / 3 + 0.3 * torch.randn(300, 5, 3)
    # Teaching it flat logits on mixtures makes the case easy for every scorer.
    inputs = torch.cat([windows[:600], mixtures[150:]])
    targets = torch.cat([5 * torch.eye(3)[labels[:600]], torch.zeros(150, 3)])
    model = Tcn(window=5, channels=3, width=16, dim=6, classes=3)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimiser.step()
    model.eval().requires_grad_(False)
    tested = torch.cat([windows[600:], mixtures[:150]])
    return model, batch_of(windows[:600], model, labels[:600]), tested


def scores_of(scorer, case, rows=slice(None)):
    model, train, tested = case
    scorer.fit(train)
    return scorer.score(batch_of(tested[rows], model))


@pytest.mark.parametrize("scorer", SCORERS)
def test_higher_means_more_out_of_distribution(scorer, case):
    scores = scores_of(scorer(), case).numpy()
    assert auroc(scores[:150], scores[150:]) > 0.9


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_score_does_not_depend_on_its_batch(scorer, case):
    alone = scores_of(scorer(), case, slice(200, 203))
    torch.testing.assert_close(alone, scores_of(scorer(), case)[200:203], rtol=1e-3, atol=1e-5)


def theirs(name, model, train, tested):
    if name in ("knn", "mahalanobis"):
        peer = detector.KNN(None, k=5) if name == "knn" else detector.Mahalanobis(None)
        peer.fit_features(train.features, train.labels)
        return peer.predict_features(model.features(tested))
    peers = {"msp": detector.MaxSoftmax, "energy": detector.EnergyBased, "odin": detector.ODIN}
    # In float32, the peer rounds its probabilities into ties.
    return peers[name](deepcopy(model).double()).predict(tested.double())


@pytest.mark.parametrize("scorer", [Msp, Energy, Mahalanobis, Knn, Odin])
def test_ranks_agree_with_pytorch_ood(scorer, case):
    agreement = spearmanr(scores_of(scorer(), case), theirs(scorer.name, *case)).statistic
    assert agreement > 0.9999


def test_odin_takes_the_same_step_as_pytorch_ood(case):
    model, _, tested = case
    ours = torch.sigmoid(-scores_of(Odin(epsilon=0.1, temperature=2), case))
    peer = -detector.ODIN(model, eps=0.1, temperature=2).predict(tested)
    torch.testing.assert_close(ours.float(), peer)


def test_odins_step_raises_confidence(case):
    assert (scores_of(Odin(), case) < scores_of(Odin(epsilon=0), case)).double().mean() > 0.9


def test_odin_without_its_step_and_temperature_is_msp(case):
    assert scores_of(Odin(epsilon=0, temperature=1), case).equal(scores_of(Msp(), case))


def test_confident_samples_do_not_tie_under_msp():
    logits = torch.tensor([[30.0, 0], [60, 0], [2000, 0], [3000, 0]])
    assert (Msp().score(batch_of(logits=logits)).diff() < 0).all()


@pytest.mark.parametrize("fault", ["constant", "repeated", "few samples", "all constant"])
def test_mahalanobis_with_a_singular_covariance(fault):
    torch.manual_seed(0)
    train, tested = torch.randn(6 if fault == "few samples" else 90, 12), torch.randn(40, 12)
    if fault == "repeated":
        train[:, 1] = train[:, 0]
    elif fault != "few samples":
        train[:, : 1 if fault == "constant" else 12] = 0.1

    def order(scale):
        scorer = Mahalanobis()
        scorer.fit(batch_of(features=train * scale, labels=torch.arange(len(train)) % 2))
        scores = scorer.score(batch_of(features=tested * scale))
        assert scores.isfinite().all()
        return scores.argsort().tolist()

    assert order(1e-3) == order(1) == order(1e3)


def test_knn_keeps_tiny_scores_accurate():
    torch.manual_seed(0)
    bank, queries = (1 + 3e-3 * torch.randn(rows, 32) for rows in (3000, 200))
    scorer = Knn(k=5)
    scorer.fit(batch_of(features=bank, labels=torch.zeros(3000)))
    bank64, queries64 = (torch.nn.functional.normalize(x.double()) for x in (bank, queries))
    expected = exact_squared_distances(queries64, bank64, 5)[:, -1] / 4
    assert expected.median() < 3e-6
    scores = scorer.score(batch_of(features=queries)).double()
    torch.testing.assert_close(scores, expected, rtol=1e-4, atol=0)


def test_weibull_fit_matches_scipy_and_survives_narrow_tails():
    sample = weibull_min.rvs(3, scale=2, size=200, random_state=0)
    shape, _, scale = weibull_min.fit(sample, floc=0)
    assert fit_weibull(torch.tensor(sample)) == pytest.approx((shape, scale), rel=1e-3)
    # If X is Weibull(a, b), then X^c is Weibull(a / c, b^c).
    narrow = fit_weibull(torch.tensor(sample**1e-4))
    assert narrow == pytest.approx((shape * 1e4, scale**1e-4), rel=1e-3)
    assert fit_weibull(torch.full((20,), 1.5).double())[1] == 1.5


def test_openmax_follows_its_formula_sample_by_sample(case):
    model, train, tested = case
    logits, labels = train.logits.double().numpy(), train.labels.numpy()
    means, tails = [], []
    for label in range(3):
        own = logits[(labels == label) & (logits.argmax(axis=1) == label)]
        means.append(own.mean(axis=0))
        tail = np.sort(np.linalg.norm(own - means[-1], axis=1))[-20:]
        tails.append(weibull_min(*weibull_min.fit(tail, floc=0)))
    expected = []
    for row in model(tested).double().numpy():
        revised = row.copy()
        for rank, label in enumerate(np.argsort(-row)[:2]):
            revised[label] *= (
                1 - tails[label].cdf(np.linalg.norm(row - means[label])) * (2 - rank) / 2
            )
        shares = np.exp([(row - revised).sum(), *revised])
        expected.append(shares[0] / shares.sum())
    np.testing.assert_allclose(scores_of(OpenMax(top=2), case).sigmoid(), expected, rtol=2e-3)
