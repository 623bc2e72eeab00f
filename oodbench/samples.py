"""Samples are what gets a score: a run's sliding windows, or the image or table row itself."""

import math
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
NUMBERS_PER_PASS = 2**22  # of input. A network's activations take many times as much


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
        samples_before = np.cumsum(self.counts) - self.counts
        self._elapsed = np.arange(self.counts.sum()) - np.repeat(samples_before, self.counts)
        self._first_rows = np.repeat(units.bounds[members], self.counts) + self._elapsed

    def __len__(self) -> int:
        return len(self._first_rows)

    @cached_property
    def labels(self) -> Tensor:
        """Each sample's class number."""
        return torch.from_numpy(np.repeat(self.unit_labels, self.counts)).to(self.device)

    def at_once(self, wanted: int) -> int:
        """That many samples, or fewer if they are large. Windows overlap, so each counts a row."""
        return min(wanted, max(NUMBERS_PER_PASS // math.prod(self._rows.shape[1:]), 1))

    def inputs(self, index: slice | ArrayLike) -> Tensor:
        """The chosen samples, scaled and ready for the model."""
        first_rows = self._first_rows[index if isinstance(index, slice) else np.asarray(index)]
        if not self.window:
            return self._scaled(first_rows)
        rows, places = self._rows_under(first_rows)
        positions = places[:, None] + torch.arange(self.window, device=self.device)
        return rows.index_select(0, positions.ravel()).view(-1, *self.shape)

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
            size = self.at_once(ROWS_PER_PASS)
            pieces = np.split(index, range(size, len(index), size))
            return torch.cat([model.features(self.inputs(piece)) for piece in pieces])
        first_rows = self._first_rows[index]
        if model.joins_runs:
            rows, places = self._rows_under(first_rows)
            return model.run_features(rows, self.window).index_select(0, places)
        stretches = np.split(first_rows, np.flatnonzero(np.diff(first_rows) != 1) + 1)
        runs = (self._scaled(slice(each[0], each[-1] + self.window)) for each in stretches)
        return torch.cat([model.run_features(run, self.window) for run in runs])

    def pieces(self) -> Iterator[Tensor]:
        """The inputs of every sample, in order."""
        size = self.at_once(ROWS_PER_PASS)
        for start in range(0, len(self), size):
            yield self.inputs(slice(start, start + size))

    @torch.no_grad()
    def features(self, model: Model) -> Iterator[Tensor]:
        """The features of every sample, in order, a piece at a time."""
        size = self.at_once(WINDOWS_PER_PASS if self.window else ROWS_PER_PASS)
        for start in range(0, len(self), size):
            yield self.encode(model, np.arange(start, min(start + size, len(self))))

    def _rows_under(self, first_rows: Indices) -> tuple[Tensor, Tensor]:
        """The rows that these windows cover, each scaled once, and where each window starts."""
        starts, which = np.unique(first_rows, return_inverse=True)
        gaps = np.diff(starts, append=len(self._rows))
        own = np.minimum(gaps, self.window or 1)  # each takes its rows up to the next one's start
        places = np.cumsum(own) - own
        rows = self._scaled(np.repeat(starts - places, own) + np.arange(own.sum()))
        return rows, torch.from_numpy(places[which]).to(self.device)

    def _scaled(self, rows: slice | Indices) -> Tensor:
        scaled = self._rows[rows]
        if self._centre.any() or (self._scale != 1).any():
            # Float64 keeps the small changes of a channel that has a large offset.
            scaled = np.subtract(scaled, self._centre, dtype=np.float64)
            scaled /= self._scale
        inputs = torch.from_numpy(scaled.astype(np.float32)).to(self.device)
        let_go(self._rows)
        return inputs
