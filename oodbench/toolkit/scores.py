"""Runs a scorer as the harness does, for scorers that are made of others."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from oodbench.batch import Batch, TrainingSet
from oodbench.components import Scorer
from oodbench.errors import InputError


def fit_apart(scorer: Scorer, train: TrainingSet) -> None:
    """Fit it on its own copy of the samples, which it may change without harming the next."""
    own = train.take(np.arange(len(train)))
    own.validation = train.validation.take(np.arange(len(train.validation)))
    scorer.fit(own)


def scores_of(scorer: Scorer, samples: Batch, swept: Sequence[Any] = ()) -> NDArray[np.float64]:
    """Checked scores, from batches of the scorer's own size. `swept` gives a column a value."""
    pieces = [
        _checked(scorer.score_sweep(batch, swept), (len(batch), len(swept)))
        if swept
        else _checked(scorer.score(batch), (len(batch),))
        for batch in batches_for(scorer, samples)
    ]
    return np.concatenate(pieces)


def batches_for(scorer: Scorer, samples: Batch) -> Iterator[Batch]:
    return samples.batches(samples.at_once(scorer.samples_per_batch, scorer.numbers_per_batch))


def as_numbers(returned: object, shape: tuple[int, ...]) -> NDArray[np.float64]:
    if returned is None:
        raise InputError("score() returned nothing")
    if isinstance(returned, torch.Tensor):
        returned = returned.cpu().double().numpy(force=True)
    scores = np.array(returned, dtype=np.float64)
    if scores.shape != shape:
        raise InputError(
            f"score() must return one number a sample, shape {shape}, not {scores.shape}"
        )
    return scores


def _checked(returned: object, shape: tuple[int, ...]) -> NDArray[np.float64]:
    scores = as_numbers(returned, shape)
    if bad := int((~np.isfinite(scores)).sum()):
        raise InputError(f"score() gave NaN or infinite scores for {bad} of {scores.size} samples")
    return scores
