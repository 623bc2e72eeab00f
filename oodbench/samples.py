"""Samples are what gets a score: a run's sliding windows, or the image or table row itself."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from oodbench.model import Model
from oodbench.toolkit.arrays import let_go
from oodbench.units import Indices, Split, Units

WINDOWS_PER_PASS = 4096
ROWS_PER_PASS = 256


class Samples:
    """The samples of one role, in unit order. Windows are cut on request, never all at once."""

    def __init__(self, units: Units, split: Split, role: str, device: str = "cpu") -> None:
        members = split.role(role)
        self.device = device
        self.window = split.window
        self.classes = len(split.classes)
        self.class_names, self.channels = list(split.classes), list(units.channels)
        self.shape: tuple[int, ...] = units.rows.shape[1:]
        if self.window:
            self.shape = (self.window, *self.shape)
        self.counts: Indices = split.sample_counts(units)[members]  # samples in each unit
        self.unit_labels: Indices = split.labels(units)[members]
        self._rows = np.asarray(units.rows)
        self._centre, self._scale = np.asarray(split.centre), np.asarray(split.scale)
        self._unit_starts = units.bounds[members]
        samples_before = np.cumsum(self.counts) - self.counts
        self._elapsed = np.arange(self.counts.sum()) - np.repeat(samples_before, self.counts)
        self._first_rows = np.repeat(self._unit_starts, self.counts) + self._elapsed

    def __len__(self) -> int:
        return len(self._first_rows)

    @cached_property
    def labels(self) -> Tensor:
        """Each sample's class number."""
        return torch.from_numpy(np.repeat(self.unit_labels, self.counts)).to(self.device)

    def inputs(self, index: slice | ArrayLike) -> Tensor:
        """The chosen samples, scaled and ready for the model."""
        first_rows = self._first_rows[index if isinstance(index, slice) else np.asarray(index)]
        if not self.window:
            return self._scaled(first_rows)
        # Neighbouring windows share most of their rows, so scale each row only once.
        starts, which = np.unique(first_rows, return_inverse=True)
        own = np.minimum(np.diff(starts, append=len(self._rows)), self.window)  # ahead of the next
        places = np.cumsum(own) - own
        rows = self._scaled(np.repeat(starts - places, own) + np.arange(own.sum()))
        positions = torch.from_numpy((places[which, None] + np.arange(self.window)).ravel())
        return rows.index_select(0, positions.to(self.device)).view(-1, *self.shape)

    def elapsed(self, index: Indices) -> Tensor:
        """How many samples of its unit came before each of these."""
        return torch.from_numpy(self._elapsed[index]).to(self.device)

    def origins(self, index: Indices) -> Tensor:
        """The first row of each sample's unit, scaled as its inputs are."""
        rows, place = np.unique(self._first_rows[index] - self._elapsed[index], return_inverse=True)
        return self._scaled(rows).index_select(0, torch.from_numpy(place).to(self.device))

    @torch.no_grad()
    def encode(self, model: Model, index: Indices) -> Tensor:
        """The features of these samples. Windows that follow one another share their work."""
        if not self.window:
            pieces = np.split(index, range(ROWS_PER_PASS, len(index), ROWS_PER_PASS))
            return torch.cat([model.features(self.inputs(piece)) for piece in pieces])
        first_rows = self._first_rows[index]
        stretches = np.split(first_rows, np.flatnonzero(np.diff(first_rows) != 1) + 1)
        rows = (self._scaled(slice(each[0], each[-1] + self.window)) for each in stretches)
        return torch.cat([model.run_features(each, self.window) for each in rows])

    def pieces(self) -> Iterator[Tensor]:
        """The inputs of every sample, in order."""
        for start in range(0, len(self), ROWS_PER_PASS):
            yield self.inputs(slice(start, start + ROWS_PER_PASS))

    @torch.no_grad()
    def features(self, model: Model) -> Iterator[Tensor]:
        """The features of every sample, in order, a piece at a time."""
        if not self.window:
            yield from map(model.features, self.pieces())
            return
        for start, count in zip(self._unit_starts, self.counts, strict=True):
            for first in range(start, start + count, WINDOWS_PER_PASS):
                stop = min(first + WINDOWS_PER_PASS, start + count) + self.window - 1
                yield model.run_features(self._scaled(slice(first, stop)), self.window)

    def _scaled(self, rows: slice | Indices) -> Tensor:
        scaled = self._rows[rows]
        if self._centre.any() or (self._scale != 1).any():
            # Float64 keeps the small changes of a channel that has a large offset.
            scaled = np.subtract(scaled, self._centre, dtype=np.float64)
            scaled /= self._scale
        inputs = torch.from_numpy(scaled.astype(np.float32)).to(self.device)
        let_go(self._rows)
        return inputs
