import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

import oodbench as ob
from oodbench import samples
from oodbench.toolkit import training
from oodbench_baselines.perceptron import Perceptron
from oodbench_scope.supcon import SupconLoss
from oodbench_scope.tcn import Tcn


def tcn(window):
    torch.manual_seed(0)
    return Tcn(window, channels=3, width=16, dim=4, classes=2).requires_grad_(False)


@pytest.mark.parametrize("window", [1, 2, 3, 16, 17, 30, 60, 90])
def test_one_pass_over_a_run_equals_window_by_window(window):
    model, rows = tcn(window), torch.randn(120, 3)
    windows = torch.stack([rows[start : start + window] for start in range(121 - window)])
    torch.testing.assert_close(model.run_features(rows, window), model.features(windows))


def test_blocks_are_dilated_causal_convolutions():
    model, rows = tcn(30), torch.randn(50, 3)
    hidden = model.stem(rows).T
    for block, dilation in zip(model.blocks, [1, 2, 4, 8, 14], strict=True):
        kernel = torch.stack(block.taps.weight.chunk(2, dim=1), dim=2)
        normalised = functional.layer_norm(hidden.T, [16]).T
        convolved = functional.conv1d(normalised, kernel, block.taps.bias, dilation=dilation)
        hidden = hidden[:, dilation:] + block.mix(convolved.relu().T).T
    expected = functional.normalize(model.embed(hidden.T))
    torch.testing.assert_close(model.run_features(rows, 30), expected)


@pytest.mark.parametrize("window", [5, 30, 90])
def test_the_receptive_field_is_exactly_the_window(window):
    model, rows = tcn(window).double(), torch.randn(window + 20, 3).double().requires_grad_()
    model.run_features(rows, window)[10, 0].backward()
    assert rows.grad.any(dim=1).nonzero().ravel().tolist() == list(range(10, 10 + window))


def test_supervised_contrastive_loss_follows_its_formula():
    torch.manual_seed(0)
    loss, encoded, labels = SupconLoss(4, 0.5), torch.randn(6, 4), [0, 0, 0, 1, 1, 2]
    z = functional.normalize(loss.projection(encoded)).detach()
    terms = []
    for i in range(5):  # the last anchor has no positive
        weights = {a: math.exp(z[i] @ z[a] / 0.5) for a in range(6) if a != i}
        positives = [weights[p] for p in weights if labels[p] == labels[i]]
        terms.append(-np.mean(np.log(np.array(positives) / sum(weights.values()))))
    assert loss(encoded, torch.tensor(labels)).item() == pytest.approx(np.mean(terms), rel=1e-5)


def test_predictions_come_from_prototypes_not_the_probe():
    model = tcn(2)
    features = functional.normalize(torch.tensor([[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]))
    model.set_prototypes(features, torch.tensor([1, 1, 0]))
    torch.testing.assert_close(model.prototypes[1], torch.tensor([0.5, 0.5, 0, 0]).sqrt())
    assert model.predict(features).tolist() == [1, 1, 0]


def test_linear_probe_matches_scikit_learn():
    torch.manual_seed(0)
    labels = torch.arange(300) % 3
    features, probe = torch.randn(300, 3) + torch.eye(3)[labels], torch.nn.Linear(3, 3)
    training.fit_linear_probe(probe, features, labels)
    expected = LogisticRegression(tol=1e-8).fit(features, labels).predict_proba(features)
    np.testing.assert_allclose(probe(features).softmax(1).detach(), expected, atol=2e-3)


@pytest.fixture
def runs():
    """Two of three runs whose rows count upwards, in windows of 3."""
    rows = np.arange(17.0)[:, None]
    units = ob.Units(rows=rows, ids=["a", "b", "c"], groups=["y", "x", "x"], lengths=[4, 5, 8])
    roles = dict.fromkeys(["train", "validation", "calibration", "test"], np.array([0, 2]))
    return ob.Samples(
        units, ob.Split(classes=["x", "y"], window=3, centre=1, scale=2, **roles), "train"
    )


def test_windows_are_causal_scaled_and_never_straddle_runs(runs):
    first_rows = np.array([0, 1, 9, 10, 11, 12, 13, 14])
    expected = (first_rows[:, None] + np.arange(3) - 1) / 2
    np.testing.assert_equal(runs.inputs(slice(None))[:, :, 0].numpy(), expected)
    np.testing.assert_equal(runs.inputs([7, 0, 7])[:, :, 0].numpy(), expected[[7, 0, 7]])
    assert runs.labels.tolist() == [1, 1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("model", [Perceptron([3, 9], 2), Tcn(3, 1, 8, 4, 2)], ids=["mlp", "tcn"])
def test_long_runs_are_encoded_in_pieces(runs, model, monkeypatch):
    monkeypatch.setattr(samples, "WINDOWS_PER_PASS", 4)
    pieces = list(runs.features(model))
    assert list(map(len, pieces)) == [4, 4]
    torch.testing.assert_close(torch.cat(pieces), model.features(runs.inputs(slice(None))))


def test_training_keeps_the_checkpoint_with_the_best_validation_f1(runs, monkeypatch):
    qualities = iter([(0.5, 1.0), (0.9, 0.7), (0.9, 0.8), (0.9, 0.6), (0.2, 0.2), (0.8, 0.9)])
    monkeypatch.setattr(training, "_validate", lambda *_: next(qualities))
    model, biases = Perceptron([3, 4], 2), []
    report = training.train_and_select(
        model,
        lambda inputs, labels: functional.cross_entropy(model(inputs), labels),
        runs,
        runs,
        steps=6,
        batch_size=4,
        learning_rate=0.1,
        before_validation=lambda: biases.append(model.head.bias.clone()),
    )
    assert report["selected_step"] == 3
    assert model.head.bias.equal(biases[2])
    assert not model.head.bias.equal(biases[-1])
