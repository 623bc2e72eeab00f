"""Exact k-nearest-neighbour search, in torch alone, on whichever device holds the bank.

Three things make it quick without making it approximate:

- The bank is cut into k-means cells. A query scans its nearest cell, and then only the cells that
  the triangle inequality cannot rule out. Where that would save little, it scans everything.
- A scan is one matrix product about the cell's own centre, with a bound on its rounding error.
- The few best candidates are measured again, from the difference of the two vectors. If rounding
  could have hidden a nearer row, that query is searched again in float64.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from oodbench.toolkit._scan import SPARE, Candidates, Cell, tiles
from oodbench.toolkit._single import SingleSearch

TOLERANCE = 1e-5  # squared distances closer than this share of each other count as tied
CHUNK = 2**25  # the most numbers kept about the queries in flight
KEPT = 2**26  # the most numbers in a bank whose cells each keep a copy of their rows


class NeighbourIndex:
    """The k rows of a bank that are nearest to each query, by Euclidean distance."""

    def __init__(self, bank: Tensor, k: int) -> None:
        if not 1 <= k <= len(bank):
            raise ValueError(f"k must be between 1 and the bank's {len(bank)} rows, not {k}")
        self.bank, self.k = _finite(bank, "bank"), k
        self._cell_count = min(math.isqrt(len(bank)), len(bank) // (8 * k))
        self._cells: dict[tuple[bool, torch.dtype], list[Cell]] = {}

    def search(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Squared distances and bank positions, each (queries, k), nearest first."""
        alone = (
            queries.shape == (1, self.bank.shape[1]) and queries.is_cpu and self._cell_count >= 32
        )
        if alone and (nearest := self._single.search(queries.numpy(force=True)[0])):
            return torch.from_numpy(nearest[0]), torch.from_numpy(nearest[1])
        return self._search_many(queries)

    @torch.no_grad()
    def _search_many(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        queries = _finite(queries, "queries")
        queries = queries.to(torch.promote_types(queries.dtype, self.bank.dtype))
        prune = self._worth_pruning(queries)
        size = CHUNK // (self._cell_count + queries.shape[1] + 8 * (self.k + SPARE)) + 1
        found = [self._search(chunk, prune, queries.dtype) for chunk in queries.split(size)]
        return torch.cat([f[0] for f in found]), torch.cat([f[1] for f in found])

    def _search(self, queries: Tensor, prune: bool, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        if (prune, dtype) not in self._cells:
            groups, keep = self._groups(prune), self.bank.numel() <= KEPT
            self._cells[prune, dtype] = [Cell(self.bank, group, dtype, keep) for group in groups]
        candidates = Candidates(queries.to(dtype), self.k)
        if prune:
            candidates.scan_near(self._cells[prune, dtype])
        else:
            candidates.scan_all(self._cells[prune, dtype])
        distances, positions = candidates.measure(self.bank)
        doubtful = candidates.floors[:, -1].clamp(min=0) < distances[:, -1] * (1 - TOLERANCE)
        if dtype != torch.float64 and doubtful.any():
            index = self._on_cpu if self.bank.is_mps else self  # MPS has no float64
            again = index._search(queries[doubtful].to(index.bank.device), prune, torch.float64)
            distances[doubtful], positions[doubtful] = (each.to(queries.device) for each in again)
        return distances.to(queries.dtype), positions

    @cached_property
    def _on_cpu(self) -> "NeighbourIndex":
        return NeighbourIndex(self.bank.cpu(), self.k)

    def _groups(self, prune: bool) -> Iterator[Tensor]:
        """The members of each cell."""
        # Shuffled, because top-k is slowest on rows that come in order, as a run's windows do.
        groups: tuple[Tensor, ...] = (self._shuffled,)
        if prune:
            homes = _nearest(self.bank, self._clustering[0])[1][self._shuffled]
            groups = self._shuffled[homes.argsort(stable=True)].split(homes.bincount().tolist())
        # A larger cell means less selecting, but fewer queries a tile, which slows a wide product.
        largest = 2**15 if self.bank.shape[1] < 96 else 2**14
        for group in filter(len, groups):
            yield from group.tensor_split(math.ceil(len(group) / largest))

    def _worth_pruning(self, queries: Tensor) -> bool:
        """Estimate from a few queries, and a sample of the bank, if most rows can be skipped."""
        if self._cell_count < 32 or len(queries) < 8 * self._cell_count:
            return False
        centres, radii, shares = self._clustering
        probes = queries[:: len(queries) // 64]
        reach = self._search(probes, False, queries.dtype)[0][:, -1:].sqrt()
        scanned = torch.cdist(probes.to(centres.dtype), centres) - radii <= reach
        return bool((scanned * shares).sum(dim=1).mean() < 0.25)

    @cached_property
    def _single(self) -> SingleSearch:
        return SingleSearch(self.bank, self._groups(prune=True), self.k)

    @cached_property
    def _shuffled(self) -> Tensor:
        generator = torch.Generator().manual_seed(0)
        return torch.randperm(len(self.bank), generator=generator).to(self.bank.device)

    @cached_property
    def _clustering(self) -> tuple[Tensor, Tensor, Tensor]:
        """Rough k-means on a sample: each cell's centre, radius and share of the rows."""
        sample = self.bank[self._shuffled[: 32 * self._cell_count]]
        centres = sample[: self._cell_count]
        for _ in range(4):
            homes = _nearest(sample, centres)[1]
            sizes = homes.bincount(minlength=len(centres))
            sums = torch.zeros_like(centres).index_add_(0, homes, sample)
            centres = (sums / sizes[:, None])[sizes > 0]
        distances, homes = _nearest(sample, centres)
        radii = centres.new_zeros(len(centres)).scatter_reduce_(0, homes, distances, "amax")
        return centres, radii, homes.bincount(minlength=len(centres)) / len(sample)


def _nearest(rows: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """The distance to each row's nearest centre, and which it is. Rounding here costs only time."""
    middle = centres.mean(dim=0)
    found = [
        torch.cdist(t - middle, centres - middle).min(dim=1) for t in tiles(rows, len(centres))
    ]
    return torch.cat([f.values for f in found]), torch.cat([f.indices for f in found])


def _finite(rows: Tensor, what: str) -> Tensor:
    if rows.ndim != 2 or not rows.sum().isfinite():
        raise ValueError(f"the {what} must be a matrix of finite numbers")
    return rows.detach().to(torch.promote_types(rows.dtype, torch.float32))
