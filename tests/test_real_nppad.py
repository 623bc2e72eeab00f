"""A short run on the published data: one seed, and a third of the training."""

import pytest
import torch
from pytorch_ood import detector
from scipy.stats import spearmanr

import oodbench as ob
from oodbench.toolkit.neighbours import NeighbourIndex
from oodbench_baselines.energy import Energy
from oodbench_baselines.mahalanobis import Mahalanobis
from oodbench_baselines.msp import Msp
from oodbench_baselines.odin import Odin
from oodbench_datasets.nppad import Nppad
from oodbench_datasets.own_tables import CsvRuns
from oodbench_scope.encoder import SupconTcn
from oodbench_scope.knn import Knn
from support import batch_of, exact_squared_distances

SHORT = {"steps": 200, "width": 32}


@pytest.fixture(scope="module")
def fitted(real_data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OODBENCH_DATA", str(real_data))
        units = Nppad().load()
    split = Nppad().split(units, 0).without_short_units(units)
    train, validation, test = (ob.Samples(units, split, r) for r in ("train", "validation", "test"))
    torch.manual_seed(0)
    encoder = SupconTcn(**SHORT)
    model = encoder.build(train.shape, train.classes)
    encoder.fit(model, train, validation)
    return model.eval().requires_grad_(False), train, test


def test_the_suite_runs_under_the_papers_protocol(real_data, monkeypatch):
    monkeypatch.setenv("OODBENCH_DATA", str(real_data))
    report = ob.run("nppad", seeds=[0], set={"encoder": SHORT})
    summary = report.to_json()
    assert not report.failures
    assert len(report.rows) == 8
    assert report["random-control"].results[0].protocol.id == "f24072bf"
    assert list(summary["units"].values()) == [355, 71, 142, 143, 488]
    assert summary["too_short"] == {"RI": 18}
    families = {group: units for group, units in summary["groups"].items() if units > 1}
    assert families == {"LLB": 101, "LR": 99, "MD": 100, "RI": 82, "RW": 100}
    (faults,) = report["scope"].results[0].notes  # and none that the content is not the published
    assert "units that copy another: 119; sets of copies across classes: 2;" in faults
    assert report["timeline"].metrics["auroc"].mean > 0.945
    scope = report["scope"].metrics
    assert scope["auroc"].mean > 0.7
    assert scope["accuracy"].mean > 0.95
    assert scope["time_to_rejection_median@0.1"].mean >= 290


def test_pruned_search_is_exact_on_real_embeddings(fitted):
    model, train, test = fitted
    bank, queries = (torch.cat(list(samples.features(model))) for samples in (train, test))
    distances = NeighbourIndex(bank, 5).search(queries[::10])[0][::30].double()
    expected = torch.cat([exact_squared_distances(q, bank, 5) for q in queries[::300].split(100)])
    torch.testing.assert_close(distances, expected, rtol=2e-5, atol=0)


def test_ranks_agree_with_pytorch_ood_on_real_windows(fitted):
    model, train, test = fitted
    features, windows = torch.cat(list(train.features(model))), test.inputs(slice(0, None, 200))
    batch, training = batch_of(windows, model), batch_of(features=features, labels=train.labels)
    # In float32, the peer rounds confident probabilities and small distances into ties.
    fit_on, logits = (features.double(), train.labels), batch.logits.double()
    peers = {
        Msp: detector.MaxSoftmax(None).predict_logits(logits),
        Energy: detector.EnergyBased(None).predict_logits(logits),
        Odin: detector.ODIN(model).predict(windows),
        Knn: detector.KNN(None, k=5)
        .fit_features(*fit_on)
        .predict_features(batch.features.double()),
        Mahalanobis: detector.Mahalanobis(None)
        .fit_features(features, train.labels)
        .predict_features(batch.features),
    }
    agreement = {}
    for kind, peer in peers.items():
        scorer = kind()
        scorer.fit(training)
        agreement[kind.name] = spearmanr(scorer.score(batch), peer).statistic
    assert min(agreement.values()) > 0.9999, agreement


def test_read_as_a_users_own_runs_it_is_the_same_data(real_data, monkeypatch):
    monkeypatch.setenv("OODBENCH_DATA", str(real_data))
    options = {"path": Nppad().folder, "known": ["LOCA", "FLB"], "ignore": ["WPCS", "WPMU", "WPFW"]}
    own, published = CsvRuns(**options).load(), Nppad().load()
    assert own.channels == [name.lower() for name in published.channels]
    assert (own.rows.shape, sorted(own.ids)) == (
        published.rows.shape,
        sorted(map(str.lower, published.ids)),
    )
    assert (own.rows_of(0).astype("float32") == published.rows_of(0)).all()
