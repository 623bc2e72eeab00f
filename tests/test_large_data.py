"""The paths that large data takes, on small data with the limits lowered."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import oodbench as ob
from oodbench import samples
from oodbench.toolkit import arrays, neighbours
from oodbench_baselines.perceptron import Perceptron
from oodbench_datasets.image_sets import ImageFolder
from support import exact_squared_distances, stored_figures


@pytest.fixture
def lower_limits(monkeypatch):
    def lower():
        monkeypatch.setattr(arrays, "KEPT_BYTES", 1000)
        monkeypatch.setattr(arrays, "PIECE_BYTES", 50_000)
        monkeypatch.setattr(neighbours, "KEPT", 0)

    return lower


@pytest.mark.parametrize("suite", ["plant", "pictures"])
def test_data_that_goes_through_the_disk_gives_the_same_results(
    request, suite, lower_limits, monkeypatch
):
    suite = request.getfixturevalue(suite)
    ob.run(suite, out="in memory")
    lower_limits()
    monkeypatch.setenv("OODBENCH_CACHE", "another")
    ob.run(suite, out="on disk")
    assert stored_figures("on disk") == stored_figures("in memory") != {}


def test_an_image_folder_is_never_all_in_memory(lower_limits):
    lower_limits()
    for number in range(2000):
        Path(f"images/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), number).save(f"images/{number % 2}/{number}.bmp")
    dataset = ImageFolder(path=Path("images"), size=96)
    tracemalloc.start()
    units = dataset.load()
    units.check()
    units.save(Path())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert units.rows.shape == (2000, 3, 96, 96)
    assert peak < units.rows.nbytes / 3


def test_large_images_go_through_the_model_a_few_at_a_time(pictures, monkeypatch):
    sizes, features = [], Perceptron.features

    def counting(model, inputs):
        if not model.training:
            sizes.append(inputs.numel())
        return features(model, inputs)

    monkeypatch.setattr(Perceptron, "features", counting)
    monkeypatch.setattr(samples, "NUMBERS_PER_PASS", 10_000)
    assert not ob.run(pictures, scorers=["odin"]).failures
    assert 9000 < max(sizes) <= 10_000


@pytest.mark.parametrize("step", [0.01, 10], ids=["pruned", "in full"])
def test_a_search_that_keeps_no_copy_of_its_bank_is_exact(lower_limits, step):
    lower_limits()
    torch.manual_seed(0)
    rows = torch.randn(9000, 80)
    rows = (rows * step).cumsum(0) if step < 1 else rows
    bank, queries = rows[::2], rows[1::8]
    found = neighbours.NeighbourIndex(bank, 3).search(queries)[0].double()
    torch.testing.assert_close(found, exact_squared_distances(queries, bank, 3), rtol=2e-5, atol=0)


def test_letting_go_never_drops_what_was_written_to_a_private_map(lower_limits):
    lower_limits()
    arrays.save(Path("a.npy"), np.zeros((5000, 3)))
    own = np.load("a.npy", mmap_mode="c")
    own += 1
    assert sum(piece.sum() for piece in arrays.pieces(own)) == own.sum() == 15_000
