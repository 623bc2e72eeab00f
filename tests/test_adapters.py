"""A user's own model or its outputs, and other libraries' detectors."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pyod.models.ecod import ECOD
from pytorch_ood import detector
from safetensors.torch import save_file
from sklearn.neighbors import LocalOutlierFactor
from torch import nn

import oodbench as ob
from oodbench.batch import Batch
from oodbench.metrics import auroc
from oodbench.testing.cases import case_of
from oodbench.toolkit.scores import scores_of
from oodbench.toolkit.splits import standard_split
from oodbench_adapters.detectors import PytorchOod
from oodbench_adapters.estimators import Pyod, Sklearn
from oodbench_adapters.wiring import Segment
from support import cached, metrics_of, unit_table

NET = """
from torch import nn
class Net(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, width), nn.ReLU(inplace=True))
        self.fc = nn.Linear(width, 3)
    def forward(self, x):
        return self.fc(self.body(x / 50)).log_softmax(1)
"""
DATASET = {"name": "arrays", "path": "data.npz", "known": [0, 1, 2], "unseen": True}
ENCODER = {"name": "module", "model": "net:Net", "arguments": {"width": 12}, "weights": "w.pt"}
SCORERS = ["msp", "energy", "knn", "react", "vim"]


@pytest.fixture
def own(write):
    """A trained network whose inputs are far from standardised, with its data and outputs."""
    torch.manual_seed(0)
    y = torch.arange(400) % 4
    x = 100 * torch.eye(4)[y] + 10 * torch.randn(400, 4)
    net = runpy.run_path(str(write("net.py", NET)))["Net"](12)
    optimiser = torch.optim.SGD(net.parameters(), 0.3)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.nll_loss(net(x[y < 3]), y[y < 3]).backward()
        optimiser.step()
    net.requires_grad_(False)
    torch.save(net.state_dict(), "w.pt")
    torch.save(net.fc.state_dict(), "head.pt")
    np.savez("data.npz", x=x, y=y)
    np.savez("outputs.npz", features=net.body(x / 50), logits=net.fc(net.body(x / 50)), y=y)
    return net, x, y


def run(dataset=DATASET, scorers=SCORERS, **encoder):
    return ob.run(dataset=dataset, encoder=ENCODER | encoder, scorers=scorers)


def precomputed(scorers=SCORERS, **options):
    return ob.run(
        dataset=DATASET | {"name": "precomputed", "path": "outputs.npz"} | options, scorers=scorers
    )


def test_a_module_scores_its_own_logits_of_unscaled_inputs(own):
    net, x, _ = own
    report = run(scorers=["energy", "odin"])
    table = unit_table("energy")
    expected = -net.fc(net.body(x[list(map(int, table["id"]))] / 50)).logsumexp(1)
    assert table["score"] == pytest.approx(expected.tolist(), rel=1e-5)
    assert (report.failures, report["odin"].results[0].pretrained) == ({}, True)


def test_every_way_to_bring_a_model_gives_the_same_figures(own):
    net, x, y = own
    expected = metrics_of(run())
    assert set(expected) == set(SCORERS)
    save_file(net.state_dict(), "w.safetensors")
    torch.save({"epoch": 3, "state_dict": nn.DataParallel(net).state_dict()}, "checkpoint.pt")
    assert metrics_of(run(weights="w.safetensors", feature_layer="body")) == expected
    assert metrics_of(run(weights="checkpoint.pt", model="net.py:Net")) == expected
    assert metrics_of(precomputed(head="head.pt")) == expected
    pd.DataFrame(x.numpy(), columns=list("dbca")).assign(label=y.numpy()).to_csv(
        "data.csv", index=False
    )
    table = DATASET | {"name": "table", "path": "data.csv"}
    assert metrics_of(run(table, channels=list("dbca"))) == expected
    with pytest.raises(ob.InputError, match="in the order that the network takes"):
        run(table)


def test_an_edit_to_the_network_or_its_weights_is_noticed(own, write):
    figures = [metrics_of(run(scorers="energy"))]
    write("net.py", NET.replace("x / 50", "x / 500"))
    figures.append(metrics_of(run(scorers="energy")))
    torch.save({name: 2 * tensor for name, tensor in own[0].state_dict().items()}, "w.pt")
    figures.append(metrics_of(run(scorers="energy")))
    assert figures[0] != figures[1] != figures[2]


def test_a_corrected_header_gives_the_figures_of_an_empty_cache(own, monkeypatch):
    _, x, y = own
    frame = pd.DataFrame(torch.cat([x, 300 * torch.randn(400, 1)], dim=1).numpy()).assign(
        label=y.numpy()
    )

    def figures(header):
        frame.to_csv("data.csv", header=[*header, "label"])
        table = DATASET | {"name": "table", "path": "data.csv"}
        return metrics_of(
            run(table, "energy", channels=list("abce"))
        )  # at first, the wrong last one

    before, cached_figures = figures("abcde"), figures("abcef")
    monkeypatch.setenv("OODBENCH_CACHE", "empty")
    assert before != cached_figures == figures("abcef")


def test_a_model_is_not_tested_on_units_that_it_may_have_trained_on(own, picture_files):
    _, x, y = own
    np.savez("features.npz", features=x, y=y)
    for suite in [
        {"dataset": DATASET | {"unseen": False}, "encoder": ENCODER},
        {"dataset": "digits", "encoder": ENCODER},
        {
            "dataset": {
                "name": "image-folder",
                "path": picture_files / "classes",
                "known": ["a", "b"],
            },
            "encoder": ENCODER,
        },
        {"dataset": {"name": "precomputed", "path": "outputs.npz", "known": [0, 1, 2]}},
        {"dataset": {"name": "precomputed", "path": "features.npz", "known": [0, 1, 2]}},
    ]:
        with pytest.raises(ob.InputError, match=r"its own training data.*`unseen: true`"):
            ob.run(**suite, scorers="msp")
    assert not cached("train")
    np.savez("data.npz", x=x, y=y, split=np.repeat(["train", "test"], 200))
    assert not run(DATASET | {"unseen": False}, "msp").failures


def test_a_plugins_fixed_test_set_counts_as_a_division(own):
    _, x, y = own

    class Mine(ob.Dataset):
        name = "mine"
        fixed: bool = True

        def load(self):
            return ob.Units(rows=x, ids=map(str, range(400)), groups=map(str, y.tolist()))

        def split(self, units, seed):
            return standard_split(units, ["0", "1", "2"], 0 if self.fixed else seed)

    assert not run(Mine(), "msp").failures
    with pytest.raises(ob.InputError, match="the field `unseen: bool = False`"):
        run(Mine(fixed=False), "msp")


def test_what_needs_more_than_there_is_fails_alone(own):
    assert "needs a last linear layer" in run(feature_layer="body.0").failures["react"]
    report = precomputed(["msp", "knn", "vim", "odin"])
    assert [*sorted(metrics_of(report)), *sorted(report.failures)] == ["knn", "msp", "odin", "vim"]
    outputs = dict(np.load("outputs.npz"))
    np.savez("outputs.npz", logits=outputs["logits"], y=outputs["y"])
    assert precomputed(["msp", "knn"]).failures["knn"].count("the data holds none")
    np.savez("outputs.npz", features=outputs["features"], y=outputs["y"])
    assert metrics_of(precomputed())["knn"]["auroc"] == metrics_of(report)["knn"]["auroc"]


def test_precomputed_outputs_replace_an_inherited_encoder(own, small, write):
    dataset = "{name: precomputed, path: outputs.npz, known: [0, 1, 2], unseen: true}"
    text = f"extends: small.yaml\ndataset: {dataset}"
    assert (
        ob.run(write("own.yaml", text))["msp"].results[0].settings["encoder"]["name"]
        == "precomputed"
    )


class Runs:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dataset": DATASET | {"known": [2, 0, 1]}}, r"which looks like \[0, 1, 2\]"),
        ({"dataset": DATASET | {"known": [0, 1]}}, "each of the 2 classes"),
        ({"feature_layer": "bodi"}, "did you mean 'body'"),
        ({"arguments": {"width": 5}}, "does not fit net:Net.*\n.*size mismatch"),
        ({"arguments": {"wide": 5}}, "unexpected keyword argument 'wide'"),
        ({"model": "nett:Net"}, "cannot import"),
        ({"model": "net:Nett"}, "no attribute 'Nett'"),
        ({"model": "os:mkdir", "arguments": {"path": "ran"}}, "should be a subclass of torch"),
        ({"weights": "pickled.pt"}, "holds more than weights"),
        ({"scorers": {"name": "knn", "tune": {"k": [1, 2]}}}, "has seen every known class"),
    ],
)
def test_a_slip_with_a_model_is_named(own, change, message):
    torch.save(Runs(), "pickled.pt")
    with pytest.raises(ob.InputError, match=message):
        run(**change)
    assert not Path("ran").exists()


def test_a_network_that_mixes_its_batch_is_refused(own, write):
    write("net.py", NET.replace("x / 50", "x.cumsum(0)"))
    with pytest.raises(ob.InputError, match="changes with the rest of its batch"):
        run()


def test_probabilities_are_not_taken_for_logits(own):
    outputs = dict(np.load("outputs.npz"))
    np.savez("outputs.npz", **outputs | {"logits": torch.tensor(outputs["logits"]).softmax(1)})
    with pytest.raises(ob.InputError, match="are probabilities"):
        precomputed()


def fitted(scorer, form="rows"):
    """The training set, the test samples, and their scores."""
    case = case_of(form)
    clean = case.clean.private()
    train, tested = (
        case.fitting().training_set(clean, scorer.needs),
        Batch(clean.outputs("test", scorer.needs)),
    )
    scorer.preflight()
    scorer.fit(train)
    return train, tested, scores_of(scorer, tested)


OPTIONS = {
    "DICE": {"p": 0.5},
    "ViM": {"d": 8},
    "WeightedEBO": {"weights": [1, 1, 1, 1]},
    "MCM": {"text_embeddings": np.eye(4, 64).tolist()},
    "OpenMax": {"alpha": 2},
}
DETECTORS = [name for name, cls in vars(detector).items() if isinstance(cls, type)]


@pytest.mark.parametrize("name", DETECTORS)
def test_every_pytorch_ood_detector_runs(name):
    *_, scores = fitted(PytorchOod(detector=name, options=OPTIONS.get(name, {})), "images")
    assert np.ptp(scores) > 0


@pytest.mark.parametrize("name", ["Mahalanobis", "EnergyBased", "ODIN"])
def test_pytorch_ood_scores_are_its_own(name):
    train, tested, scores = fitted(PytorchOod(detector=name))
    peer = getattr(detector, name)(train.model.features if name == "Mahalanobis" else train.model)
    peer.fit([(train.inputs, train.labels)])
    assert scores == pytest.approx(peer(tested.inputs).detach().numpy(), rel=1e-3)


def test_segments_of_a_model_make_up_the_whole():
    case = case_of("images")
    model, inputs = case.clean.model(), case.samples("test").inputs(slice(5))
    maps = Segment(model, inputs[:1], None, "hidden.0")(inputs)
    torch.testing.assert_close(maps, model.trace_layers(inputs, ["hidden.0"])[1][0])
    torch.testing.assert_close(Segment(model, inputs[:1], "hidden.0", None)(maps), model(inputs))


def test_scikit_learns_scores_are_negated():
    options = {"n_neighbors": 7}
    train, tested, scores = fitted(
        Sklearn(estimator="sklearn.neighbors.LocalOutlierFactor", options=options)
    )
    peer = LocalOutlierFactor(novelty=True, **options).fit(train.features.double())
    assert scores == pytest.approx(-peer.score_samples(tested.features.double()))
    unknown = case_of("rows").samples("test").labels.numpy() < 0
    assert auroc(scores[~unknown], scores[unknown]) > 0.9


def test_an_estimator_that_reads_its_batch_gets_one_sample_at_a_time():
    train, tested, scores = fitted(Pyod(estimator="pyod.models.ecod.ECOD"))
    peer, rows = ECOD().fit(train.features.double().numpy()), tested.features.double().numpy()
    assert scores[-1] == peer.decision_function(rows[-1:])[0] != peer.decision_function(rows)[-1]


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        ({"name": "pytorch-ood", "detector": "Gmm"}, "did you mean 'GMM'"),
        ({"name": "pytorch-ood", "detector": "ViM"}, "ViM needs `d`"),
        (
            {"name": "pytorch-ood", "detector": "GEN", "options": {"gama": 1}},
            "did you mean 'gamma'",
        ),
        ({"name": "sklearn", "estimator": "sklearn.svm.SVC"}, "`score_samples`"),
        (
            {"name": "sklearn", "estimator": "os.mkdir", "options": {"path": "ran"}},
            "`score_samples`",
        ),
        (
            {"name": "pyod", "estimator": "pyod.models.knn.KNN", "options": {"k": 1}},
            "unknown option",
        ),
    ],
)
def test_a_slip_with_an_adapter_is_named_before_any_training(small, scorer, message):
    with pytest.raises(ob.InputError, match=message):
        ob.run(small, add=scorer)
    assert (cached("train"), Path("ran").exists()) == (set(), False)


def test_adapters_in_a_suite_record_their_library(small):
    forest = {"name": "pyod", "estimator": "pyod.models.iforest.IForest", "train_limit": 99}
    report = ob.run(small, seeds=[0], scorers=forest | {"grid": {"options.n_estimators": [5, 9]}})
    result = report["pyod options.n_estimators=9"].results[0]
    assert result.settings["scorer"]["options"] == {"n_estimators": 9}
    assert "pyod" in result.environment["versions"]
