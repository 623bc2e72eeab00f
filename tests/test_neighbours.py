import pytest
import torch

from oodbench.toolkit import _scan, neighbours
from oodbench.toolkit.neighbours import NeighbourIndex
from support import exact_squared_distances


def noise(rows, dimensions=16):
    return torch.randn(rows, dimensions)


def curves(rows):
    """Trajectories on the sphere, dense enough that 1 - dot fails in float32."""
    anchors = torch.randn(8, 2, 16, generator=torch.Generator().manual_seed(0))
    start, end = anchors[torch.randint(8, (rows,))].unbind(1)
    return torch.nn.functional.normalize(start.lerp(end, torch.rand(rows, 1) * 0.2), dim=1)


def clumps(rows):
    """Tight clumps far apart, so that a cell is huge beside the distances within a clump."""
    places = torch.randn(400, 4, generator=torch.Generator().manual_seed(0)) * 10
    return places[torch.randint(400, (rows,))] + noise(rows, 4) * 1e-4


SHAPES = {
    "noise": noise,
    "curves": curves,
    "clumps": clumps,
    "far from the origin": lambda rows: noise(rows, 3) + 1e4,
    "tiny": lambda rows: curves(rows) * 1e-6,
    "many duplicates": lambda rows: torch.randint(4, (rows, 3)).float(),
    "one point": lambda rows: torch.ones(rows, 5),
    "float64": lambda rows: curves(rows).double(),
}


def assert_exact(bank, queries, k):
    distances, positions = NeighbourIndex(bank, k).search(queries)
    expected = exact_squared_distances(queries, bank, k)
    torch.testing.assert_close(distances.double(), expected, rtol=2e-5, atol=0)
    at_positions = (bank[positions].double() - queries[:, None].double()).square().sum(dim=2)
    torch.testing.assert_close(at_positions, expected, rtol=2e-5, atol=0)
    assert (positions.sort().values.diff() > 0).all()


@pytest.mark.parametrize("k", [1, 7])
@pytest.mark.parametrize("shape", SHAPES)
def test_one_query_at_a_time_is_exact_too(shape, k):
    torch.manual_seed(0)
    bank, near = SHAPES[shape](3000), SHAPES[shape](20)
    index, queries = NeighbourIndex(bank, k), torch.cat([near, 3 * near[:5], bank[:3]])
    found = torch.cat([index.search(query[None])[0] for query in queries])
    expected = exact_squared_distances(queries, bank, k)
    torch.testing.assert_close(found.double(), expected, rtol=2e-5, atol=0)


@pytest.mark.parametrize("prune", [False, True])
@pytest.mark.parametrize("k", [1, 5, 40])
@pytest.mark.parametrize("shape", SHAPES)
def test_search_equals_float64_brute_force(shape, k, prune, monkeypatch):
    monkeypatch.setattr(NeighbourIndex, "_worth_pruning", lambda *_: prune)
    torch.manual_seed(k)
    make = SHAPES[shape]
    bank = make(6000)
    assert_exact(bank, torch.cat([make(300), bank[:50], -2 * make(50)]), k)


@pytest.mark.parametrize(("rows", "k"), [(1, 1), (5, 5), (33, 31), (200, 200), (40_000, 3)])
def test_awkward_sizes(rows, k):
    torch.manual_seed(0)
    assert_exact(noise(rows), noise(7), k)


def test_queries_in_several_chunks_and_tiles(monkeypatch):
    monkeypatch.setattr(neighbours, "CHUNK", 40_000)
    monkeypatch.setattr(_scan, "TILE", 2**14)
    torch.manual_seed(0)
    assert_exact(curves(5000), curves(1500), 5)


@pytest.mark.parametrize(("make", "least", "most"), [(curves, 0, 0.15), (noise, 1, 1.1)])
def test_distance_work_is_pruned_only_where_it_can_be(make, least, most, monkeypatch):
    sizes = []
    product = _scan.Candidates._product

    def counted(self, left, right):
        sizes.append(len(left) * len(right))
        return product(self, left, right)

    monkeypatch.setattr(_scan.Candidates, "_product", counted)
    torch.manual_seed(0)
    NeighbourIndex(make(10_000), 5).search(make(4000))
    assert least <= sum(sizes) / (10_000 * 4000) <= most
    assert max(sizes) <= _scan.TILE


def test_no_queries():
    assert NeighbourIndex(noise(9), 2).search(noise(0))[0].shape == (0, 2)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="between 1 and the bank's 3 rows"):
        NeighbourIndex(noise(3), 4)
    with pytest.raises(ValueError, match="queries must be a matrix of finite"):
        NeighbourIndex(noise(3), 1).search(noise(2) * torch.nan)


@pytest.mark.parametrize("dtypes", [(torch.float32, torch.float64), (torch.float64, torch.float32)])
def test_mixed_precisions(dtypes):
    torch.manual_seed(0)
    assert_exact(curves(4000).to(dtypes[0]), curves(1000).to(dtypes[1]), 3)
