"""Groups of similar runs, since a class often joins mild events and severe ones."""

import torch
from torch import Tensor

from oodbench_timeline.stages import Envelope

FEWEST_RUNS = 10  # the range of fewer runs leaves too many new ones outside
FOLDS = 3
FAR = 0.97  # a distance is 0 for the median held-out run, and 1 at this quantile
LEAST_UNIT = 0.01  # for training runs that repeat each other exactly
PIECE = 512  # this many windows' values fit in the processor's cache


class Groups:
    """The distances to the nearest group, in units that few known runs exceed."""

    def __init__(
        self, x: Tensor, elapsed: Tensor, labels: Tensor, window: int, splits: int, shrinkage: float
    ) -> None:
        runs = (elapsed == 0).cumsum(dim=0) - 1
        lengths = runs.bincount().tolist()
        profiles = torch.stack([run.mean(dim=0) for run in torch.split(x, lengths)])
        groups = [
            group
            for label in torch.unique(labels)
            for group in _halves(profiles, torch.unique(runs[labels == label]), splits)
        ]

        def envelopes(held: Tensor) -> list[Envelope]:
            masks = (torch.isin(runs, group) & ~held for group in groups)
            return [Envelope(x[own], elapsed[own], window, shrinkage) for own in masks]

        # Training runs lie inside their own ranges, so only held-out ones show what is far.
        # Each group's first run is never held out, so that no group is ever empty.
        highest = x.new_full((len(profiles), 2), torch.nan)
        for fold in range(FOLDS):
            held = torch.isin(runs, torch.cat([group[1 + fold :: FOLDS] for group in groups]))
            if held.any():
                found = _nearest(envelopes(held), x[held], elapsed[held])
                places = runs[held, None].expand_as(found)
                highest.scatter_reduce_(0, places, found, "amax", include_self=False)
        self._usual = highest.nanquantile(0.5, dim=0).nan_to_num(0.0)
        far = highest.nanquantile(FAR, dim=0).nan_to_num(1.0)
        self._units = (far - self._usual).clamp(min=LEAST_UNIT)
        self._envelopes = envelopes(held=torch.zeros_like(runs, dtype=torch.bool))

    def distances(self, x: Tensor, elapsed: Tensor) -> Tensor:
        return (_nearest(self._envelopes, x, elapsed) - self._usual) / self._units


def _nearest(envelopes: list[Envelope], x: Tensor, elapsed: Tensor) -> Tensor:
    pieces = zip(torch.split(x, PIECE), torch.split(elapsed, PIECE), strict=True)
    return torch.cat([torch.stack([e.distances(*p) for e in envelopes]).amin(0) for p in pieces])


def _halves(profiles: Tensor, members: Tensor, splits: int) -> list[Tensor]:
    """Cut the runs at their mean, across the direction in which they differ most."""
    if splits == 0:
        return [members]
    centred = profiles[members] - profiles[members].mean(dim=0)
    side = torch.linalg.svd(centred, full_matrices=False).U[:, 0] > 0
    halves = members[side], members[~side]
    if min(map(len, halves)) < FEWEST_RUNS:
        return [members]
    return [group for half in halves for group in _halves(profiles, half, splits - 1)]
