"""The CUDA path, where there is a GPU."""

import pytest
import torch

import oodbench as ob
from oodbench.registry import Registry
from oodbench.toolkit.neighbours import NeighbourIndex
from support import exact_squared_distances, metrics_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
SCORERS = {
    c.cls.name: {"name": c.cls.name, **c.cls.check_with} for c in Registry().of_kind("scorers")
}
FOR_RUNS = {"autoencoder", "mc-dropout", "timeline"}


def test_each_scorer_gives_the_cpus_figures_on_one_model(small):
    """A logistic regression has one optimum, so both devices fit the same model."""
    names = SCORERS.keys() - FOR_RUNS - {"classifier", "trygen", "ash", "scale"}
    options = {
        "seeds": [0],
        "encoder": "linear-probe",
        "scorers": [SCORERS[name] for name in names],
    }
    cpu, gpu = (ob.run(small, device=device, out=device, **options) for device in ("cpu", "cuda"))
    assert cpu.failures == gpu.failures == {}
    for name in names - {"dice"}:  # it ranks weights by mean features, which here are all zero
        assert metrics_of(gpu)[name]["auroc"] == pytest.approx(
            metrics_of(cpu)[name]["auroc"], abs=0.01
        ), name


def test_runs(plant):
    added = [SCORERS[name] for name in FOR_RUNS] + [{"name": "knn", "tune": {"k": [1, 3]}}]
    report = ob.run(plant, device="cuda", add=added, encoder={"dropout": 0.1})
    assert not report.failures
    assert all(
        report[name].metrics["auroc"].mean > 0.9
        for name in ("scope", "knn", "timeline", "autoencoder")
    )


@pytest.mark.parametrize("generator", ["biggan", "wgan-gp", "diffusion"])
def test_images_shifts_and_attacks(pictures, generator):
    shifts = [
        {"name": c.cls.name, "test": 0.2, **c.cls.check_with} for c in Registry().of_kind("shifts")
    ]
    scorers = [
        SCORERS["trygen"] | {"generator": generator},
        SCORERS["classifier"],
        "ash",
        "scale",
        "mc-dropout",
    ]
    scorers.append({"name": "pytorch-ood", "detector": "Gram"})
    encoder = {
        "name": "resnet",
        "epochs": 6,
        "batch_size": 50,
        "dropout": 0.05,
        "flip": False,
        "rotate": 5,
    }
    report = ob.run(pictures, device="cuda", encoder=encoder, scorers=scorers, shifts=shifts)
    assert not report.failures
    assert report["classifier"].metrics["accuracy"].mean > 0.7
    assert report["classifier"].results[0].shifts["autoattack"].kept


def test_neighbour_search_is_exact():
    torch.manual_seed(0)
    bank, queries = (torch.randn(rows, 3).cumsum(0) / 100 for rows in (20_000, 4000))
    found = NeighbourIndex(bank.cuda(), 5).search(queries.cuda())[0].cpu().double()
    torch.testing.assert_close(found, exact_squared_distances(queries, bank, 5), rtol=2e-5, atol=0)
