"""A control: an independent uniform number for each sample.

Its AUROC should be 0.5. Where it is not, something other than the samples' values, such as the
length of the runs, separates the classes, and lifts or lowers every other row too.
"""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import NDArray

import oodbench as ob


class RandomNumbers(ob.Scorer):
    """A control that knows nothing: a seeded random number for each sample."""

    name = "random-control"
    needs = {"inputs", "history"}
    samples_per_batch = 256

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        self._salt = int(torch.randint(2**62, ()))

    def score(self, batch: ob.Batch) -> NDArray[np.float64]:
        # A hash does not depend on the batch. With the window's place in it, a run in which
        # nothing changes gets as many draws as any other.
        draws = []
        inputs = np.ascontiguousarray(batch.inputs.numpy(force=True)).reshape(len(batch), -1)
        for sample, elapsed in zip(inputs, batch.elapsed.tolist(), strict=True):
            content = hashlib.sha256(f"{self._salt}/{elapsed}/".encode())
            content.update(sample.data)
            draws.append(int.from_bytes(content.digest()[:6]))
        return np.array(draws, dtype=np.float64) / 2**48
