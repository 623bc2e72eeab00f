"""The cached parts of a scorer's fit."""

import pytest
import torch

import oodbench as ob
from oodbench.toolkit import checkpoints
from support import batch_of

PLUGIN = """
import torch, oodbench as ob
class Piece(ob.Part):
    name = "piece"
    needs = {{"model", "features"}}
    size: int = 1
    def build(self, train): return {}
    def fit(self, network, train):
        train.record("size", self.size)
        {}
class Mine(ob.Scorer):
    name = "mine"
    needs = {{"inputs", "logits", "model"}}
    def fit(self, train): self.networks = [train.fitted(Piece(size=size)) for size in (1, 2)]
    def score(self, batch):
        assert torch.allclose(batch.model(batch.inputs), batch.logits, atol=1e-4)
        return batch.logits[:, 0]
@ob.hookimpl
def oodbench_scorers(): return [Mine]
"""


@pytest.fixture
def run(small, write):
    def run(build, fit):
        plugin = write("parts.py", PLUGIN.format(build, fit))
        return ob.run(small, seeds=[0], plugins=plugin, set={"scorers": ["mine"]})

    return run


def test_a_part_may_tune_its_own_copy_of_the_model_and_each_part_reports(run):
    (result,) = run("train.model", "network.head.weight.zero_()")["mine"].results
    assert result.scorer_report == {"size": 1, "size, again": 2}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("network.mean = train.features.mean(0)", "would lose mean"),
        ("train.outliers", "its parts may not"),
        ("train.attach('map', b'GIF89a')", "not the bytes of a PNG"),
    ],
)
def test_a_parts_fault_is_named(run, line, message):
    assert message in run("torch.nn.Linear(1, 1)", line).failures["mine"]


@pytest.mark.parametrize("chosen", [[1, 3], torch.tensor([1, 3]), torch.arange(4) % 2 == 1])
def test_taking_samples_keeps_their_labels(chosen):
    train = batch_of(logits=torch.arange(4.0)[:, None], labels=torch.arange(4) * 10)
    assert len(train.logits) == 4
    taken = train.take(chosen)
    assert (taken.logits.tolist(), taken.labels.tolist()) == ([[1], [3]], [10, 30])


def test_an_optimiser_that_cannot_be_saved_starts_again(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    network = torch.nn.Linear(1, 1)
    optimiser = torch.optim.LBFGS(network.parameters())
    optimiser.step(lambda: 0.0)
    for _ in range(2):
        with checkpoints.kept_in(tmp_path / "kept"):
            assert list(checkpoints.resumable(2, network, optimiser)) == [0, 1]
