"""Time neighbour search beside faiss, and whole-run encoding beside window by window.

pip install ".[benchmarks]" && python benchmarks/fast_paths.py
"""

import statistics

import faiss
import torch
from measuring import timed
from tabulate import tabulate

import oodbench as ob
from oodbench.toolkit.neighbours import NeighbourIndex
from oodbench_datasets.nppad import Nppad
from oodbench_scope.encoder import SupconTcn

PAIRS = 3
# Bank rows, queries, dimensions and k. Gaussian noise leaves nothing to prune.
NOISE = [
    (129_000, 30_000, 32, 5),
    (100_000, 30_000, 128, 5),
    (50_000, 30_000, 512, 5),
    (50_000, 30_000, 512, 50),
    (10_000, 10_000, 64, 10),
]


def side_by_side(ours, theirs):
    """The median seconds of each, run in turn, their ratio, and our last result."""
    times = []
    for _ in range(PAIRS):
        seconds, result = timed(ours)
        times.append((seconds, timed(theirs)[0]))
    our_time, their_time = map(statistics.median, zip(*times, strict=True))
    return [our_time, their_time, their_time / our_time], result


def compare_search(name, bank, queries, k):
    def flat():
        index = faiss.IndexFlatL2(bank.shape[1])
        index.add(bank.numpy())
        return index.search(queries.numpy(), k)

    times, (distances, _) = side_by_side(lambda: NeighbourIndex(bank, k).search(queries), flat)
    step = len(queries) // 300
    direct = "donot_use_mm_for_euclid_dist"
    exact = torch.cdist(queries[::step].double(), bank.double(), compute_mode=direct)
    exact = exact.topk(k, largest=False).values ** 2
    error = ((distances[::step] - exact).abs() / exact.clamp(min=1e-300)).max().item()
    shape = f"{len(bank):,} x {bank.shape[1]}"
    return [name, shape, f"{len(queries):,}", k, *times, error]


def nppad_samples():
    dataset = Nppad()
    dataset.sources()
    units = dataset.load()
    split = dataset.split(units, 0).without_short_units(units)
    return [ob.Samples(units, split, r) for r in ("train", "validation", "calibration", "test")]


def main():
    torch.manual_seed(0)
    train, validation, *scored = nppad_samples()
    encoder = SupconTcn()
    model = encoder.build(train.shape, train.classes)
    encoder.fit(model, train, validation)
    model.requires_grad_(False)

    def by_run():
        return torch.cat([piece for samples in scored for piece in samples.features(model)])

    def by_window():
        batches = (s.inputs(slice(i, i + 256)) for s in scored for i in range(0, len(s), 256))
        return torch.cat([model.features(batch) for batch in batches])

    times, queries = side_by_side(by_run, by_window)
    print("Encoding: {:.2f} s by run, {:.2f} s by window, {:.1f}x\n".format(*times))
    rows = [compare_search("NPPAD", torch.cat(list(train.features(model))), queries, 5)]
    for size, count, dimensions, k in NOISE:
        bank, queries = torch.randn(size, dimensions), torch.randn(count, dimensions)
        rows.append(compare_search("Noise", bank, queries, k))
    header = ["Data", "Bank", "Queries", "k", "Ours (s)", "faiss (s)", "Speed-up", "Error"]
    print(tabulate(rows, header, "github", floatfmt=[""] * 4 + [".2f"] * 3 + [".0e"]))


if __name__ == "__main__":
    main()
