"""Any scikit-learn or PyOD outlier estimator, fitted on the training features.

scikit-learn's `score_samples` is higher for inliers, so it is negated. PyOD's `decision_function`
is already higher for outliers.
"""

from __future__ import annotations

import inspect
import pkgutil
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue, PositiveInt

import oodbench as ob
from oodbench.toolkit.checkpoints import log

# PyOD's detectors that measure a sample against its batch. Alone, it gets an error or a constant.
COMPARE_TEST_SAMPLES = {
    f"pyod.models.{name}" for name in ("cd", "cof", "lmdd", "rod", "sod", "sos")
}


class Sklearn(ob.Scorer):
    """Any scikit-learn outlier or density estimator, on the features."""

    name = "sklearn"
    paper = "Pedregosa et al. 2011, JMLR 12"
    needs = {"features"}
    samples_per_batch = 16_384
    check_with = {"estimator": "sklearn.neighbors.LocalOutlierFactor"}
    estimator: ob.ImportPath
    options: dict[str, JsonValue] = {}
    train_limit: PositiveInt | None = None  # fit on at most this many samples, drawn at random

    def preflight(self) -> None:
        self._unfitted()

    def fit(self, train: ob.TrainingSet) -> None:
        import torch

        chosen = torch.randperm(len(train))[: self.train_limit].sort().values
        self._fitted = self._unfitted()
        features = _features(train.take(chosen))
        self._fitted.fit(features)
        # Some, such as ECOD, rank a sample among the others in its batch, which are test samples.
        rows = _features(next(train.validation.batches(256)))
        crowd = np.tile(3 * rows[-1] + 1, (1000, 1))
        among_others = self._scores(np.concatenate([rows[:4], crowd]))[:4]
        start = time.perf_counter()
        alone = self._scores(rows[:4])
        seconds = time.perf_counter() - start
        tolerance = 1e-6 * np.ptp(self._scores(rows))
        self._one_by_one = not np.allclose(alone, among_others, 1e-6, tolerance)
        if self._one_by_one:
            log.info(
                f"its scores depend on the batch, so each sample is scored alone ({seconds:.2g} s)"
            )
        else:
            self._check_direction(rows, features.std(axis=0))

    def _check_direction(self, rows: NDArray[np.float64], spread: NDArray[np.float64]) -> None:
        """Some, such as QMCD, guess from the training scores which end is the outlying one."""
        far = rows + 10 * spread * np.random.default_rng(0).normal(size=rows.shape)
        if np.mean(self._scores(far) < self._scores(rows)) > 0.9:
            raise ob.InputError(
                f"estimator: on these features, {self.estimator} scores distant noise as more "
                "normal than validation samples, so its ranking is backwards; use another"
            )

    def score(self, batch: ob.Batch) -> NDArray[np.float64]:
        rows = _features(batch)
        pieces = rows[:, None] if self._one_by_one else [rows]
        return np.concatenate([self._scores(piece) for piece in pieces])

    def _scores(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        if _is_pyod(type(self._fitted)):
            return np.ravel(self._fitted.decision_function(rows))
        return -np.ravel(self._fitted.score_samples(rows))

    def _unfitted(self) -> Any:
        try:
            cls = pkgutil.resolve_name(self.estimator)
        except (AttributeError, ImportError) as error:
            raise ob.InputError(f"estimator: {error}") from None
        # Checked before it is called: a suite is data, and may not run just any function.
        if not (isinstance(cls, type) and (_is_pyod(cls) or hasattr(cls, "score_samples"))):
            raise ob.InputError(
                f"estimator: {self.estimator} should be a PyOD detector, or a class with "
                "scikit-learn's `fit` and `score_samples`"
            )
        if any(base.__module__ in COMPARE_TEST_SAMPLES for base in cls.__mro__):
            raise ob.InputError(
                f"estimator: {cls.__name__} scores a sample by comparing it with the others in its "
                "batch, which are test samples; use one that compares it with the training "
                "samples, such as pyod.models.lof.LOF"
            )
        accepted = inspect.signature(cls).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            for name in self.options.keys() - accepted.keys():
                raise ob.InputError(f"options: {ob.InputError.unknown('option', name, accepted)}")
        # Without it, LocalOutlierFactor scores only the rows that it was fitted on.
        return cls(**({"novelty": True} if "novelty" in accepted else {}) | self.options)


class Pyod(Sklearn):
    """Any PyOD outlier detector, on the features."""

    name = "pyod"
    paper = "Zhao, Nasrullah and Li 2019, JMLR 20"
    needs_packages = {"pyod": "oodbench[adapters]"}
    check_with = {"estimator": "pyod.models.knn.KNN"}


def _is_pyod(cls: type) -> bool:
    return any(base.__module__ == "pyod.models.base" for base in cls.__mro__)


def _features(batch: ob.Batch) -> NDArray[np.float64]:
    return batch.features.cpu().double().numpy()
