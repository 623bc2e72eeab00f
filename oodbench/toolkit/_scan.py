"""The inner loop of neighbour search: scanning cells of the bank, with bounds on rounding."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from oodbench.toolkit.products import linear

SPARE = 3  # candidates kept beyond k, which makes a second search rare
LANES = 32  # the most rows in a bundle; cells are padded to a multiple of it
TILE = 2**22  # the most numbers in one intermediate matrix, to stay in the processor's cache
NARROW = 64  # dimensions, up to which a product costs less than the memory for its result

Selection = tuple[Tensor, Tensor, Tensor]


class Cell:
    """Some rows of a bank. Unless it is to `keep` its weights, it makes them for each scan."""

    def __init__(self, bank: Tensor, members: Tensor, dtype: torch.dtype, keep: bool) -> None:
        self.bank, self.size = bank, len(members)
        self.members = torch.nn.functional.pad(members, (0, -self.size % LANES))  # bank positions
        self.centre = bank.index_select(0, members).to(dtype).mean(dim=0)
        self._kept: Tensor | None = None
        weights = self.weights()
        self.radius = math.sqrt(weights[: self.size, -1].max())
        self._kept = weights if keep else None

    def weights(self) -> Tensor:
        """A row [-2 x, |x|^2] for each member's offset x from the centre."""
        if self._kept is not None:
            return self._kept
        offsets = self.bank.index_select(0, self.members).to(self.centre.dtype).sub_(self.centre)
        squares = offsets.square().sum(dim=1, keepdim=True)
        squares[self.size :] = math.inf
        return torch.cat([offsets.mul_(-2), squares], dim=1)


class Candidates:
    """The best rows found so far for some queries, with bounds on their squared distances."""

    def __init__(self, queries: Tensor, k: int) -> None:
        self.queries, self.k = queries, k
        count, dimensions = queries.shape
        # No row that was dropped is nearer than the last floor; k rows are within the ceiling.
        self.floors = queries.new_full((count, k + SPARE), math.inf)
        self.ceiling = queries.new_full((count,), math.inf)
        self.positions = torch.zeros_like(self.floors, dtype=torch.int64)
        self.worst_error = queries.new_zeros(count)
        self.scratch = queries.new_empty(TILE)  # reused: fresh memory costs as much as the product
        # |a|^2 - 2 a.b + |b|^2 is off by at most this share of (|a| + |b|)^2.
        self.rounding = (dimensions + 8) * torch.finfo(queries.dtype).eps / 2

    def scan_all(self, cells: list[Cell]) -> None:
        everyone = torch.arange(len(self.queries), device=self.queries.device)
        for cell in cells:
            self._scan(cell, everyone)

    def scan_near(self, cells: list[Cell]) -> None:
        centres = torch.stack([cell.centre for cell in cells])
        middle = centres.mean(dim=0)
        centres, queries = centres - middle, self.queries - middle
        centre_squares, query_squares = centres.square().sum(dim=1), queries.square().sum(dim=1)
        error = self.rounding * (query_squares.sqrt() + centre_squares.max().sqrt()).square()
        # Lower bounds on the distance from each centre (rows) to each query (columns).
        gaps = torch.addmm(query_squares - error, centres, queries.T, alpha=-2)
        homes = gaps.add_(centre_squares[:, None]).min(dim=0).indices
        gaps.clamp_(min=0).sqrt_().scatter_(0, homes[None], math.nan)  # no second scan at home
        residents = homes.argsort(stable=True).split(homes.bincount(minlength=len(cells)).tolist())
        for cell, rows in zip(cells, residents, strict=True):
            self._scan(cell, rows)
        for cell, gap in zip(cells, gaps, strict=True):
            reach = self.ceiling.sqrt().add_(cell.radius).mul_(1 + self.rounding)
            self._scan(cell, (gap <= reach).nonzero()[:, 0])

    def _scan(self, cell: Cell, rows: Tensor) -> None:
        if not len(rows):
            return
        weights = cell.weights()
        height = len(weights)
        # The product is quickest with its long side first, which calls for two ways to select.
        select = self._select_in_bundles if height >= 4 * LANES * (self.k + SPARE) else self._select
        for block in tiles(rows, 4 * weights.shape[1]):
            offsets = self.queries.new_empty(len(block), weights.shape[1])
            offsets[:, -1] = 1
            torch.sub(self.queries.index_select(0, block), cell.centre, out=offsets[:, :-1])
            length = torch.linalg.vector_norm(offsets[:, :-1], dim=1)
            error = self.rounding * (length + cell.radius).square()
            # offset . weights + shift is a floor under the squared distance to a member.
            shift = length.square() - error
            limits = self.ceiling.index_select(0, block) - shift
            pieces = zip(tiles(offsets, height), tiles(limits, height), strict=True)
            found = [select(weights, *tile) for tile in pieces]
            hit, values, members = (torch.cat(part) for part in zip(*found, strict=True))
            if len(values):
                floors = values + shift[hit, None]
                self._keep(block[hit], floors, cell.members.take(members), error[hit])

    def _select(self, weights: Tensor, offsets: Tensor, limits: Tensor) -> Selection:
        """Which queries come within their limits, and the smallest values and members of those."""
        products = self._product(offsets, weights)
        hit = products.amin(dim=1) <= limits
        count = min(self.k + SPARE, len(weights))
        chosen = products.index_select(0, hit.nonzero()[:, 0])
        return hit, *chosen.topk(count, largest=False, sorted=False)

    def _select_in_bundles(self, weights: Tensor, offsets: Tensor, limits: Tensor) -> Selection:
        """The same for a large cell. A minimum is far cheaper than top-k, and the smallest values
        can only lie in the bundles of members that have the smallest minima.
        """
        count = self.k + SPARE
        lanes = LANES if len(weights) >= LANES**2 * count else LANES // 2
        products = self._product(weights, offsets)
        minima = products.view(-1, lanes, len(offsets)).amin(dim=1)
        hit = minima.amin(dim=0) <= limits
        columns = hit.nonzero()
        bundles = minima.T[columns[:, 0]].topk(count, largest=False, sorted=False).indices
        members = (bundles[:, :, None] * lanes + torch.arange(lanes, device=hit.device)).flatten(1)
        opened = products.take(torch.add(columns, members, alpha=len(offsets)))
        values, order = opened.topk(count, largest=False, sorted=False)
        return hit, values, members.gather(1, order)

    def _product(self, left: Tensor, right: Tensor) -> Tensor:
        if left.shape[1] > NARROW:
            return linear(left, right)
        out = self.scratch[: len(left) * len(right)].view(len(left), -1)
        return torch.mm(left, right.T, out=out)

    def _keep(self, rows: Tensor, floors: Tensor, positions: Tensor, error: Tensor) -> None:
        floors = torch.cat([self.floors.index_select(0, rows), floors], dim=1)
        positions = torch.cat([self.positions.index_select(0, rows), positions], dim=1)
        floors, order = floors.topk(self.floors.shape[1], largest=False)
        self.floors[rows], self.positions[rows] = floors, positions.gather(1, order)
        self.worst_error[rows] = error = error.maximum(self.worst_error[rows])
        self.ceiling[rows] = self.ceiling[rows].minimum(floors[:, self.k - 1] + 2 * error)

    def measure(self, bank: Tensor) -> tuple[Tensor, Tensor]:
        """The k nearest candidates, by distances taken from the vectors' differences."""
        squares = torch.empty_like(self.floors)
        everyone = torch.arange(len(self.queries), device=self.queries.device)
        for tile in tiles(everyone, self.floors.shape[1] * bank.shape[1]):
            near = bank.index_select(0, self.positions[tile].ravel()).to(self.queries.dtype)
            differences = near.view(len(tile), -1, bank.shape[1]).sub_(self.queries[tile, None])
            squares[tile] = differences.square_().sum(dim=2)
        squares, order = squares.masked_fill_(self.floors.isinf(), math.inf).topk(
            self.k, largest=False
        )
        return squares, self.positions.gather(1, order)


def tiles(rows: Tensor, width: int) -> Iterator[Tensor]:
    size = 2 ** max((TILE // width).bit_length() - 1, 0)  # products are quicker at powers of two
    return (rows[start : start + size] for start in range(0, len(rows), size))
