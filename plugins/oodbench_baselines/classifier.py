"""A small perceptron on features and logits, trained on the pool to tell outliers from inliers.

    score = log odds of "outlier"

It is the fair rival of any method that trains on outliers: it gets the same ones, with the same
loss and sampling, and sees nothing but what the model already computed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor


class Classifier(ob.OutlierScorer):
    """A small classifier on features and logits, trained on outliers."""

    name = "classifier"
    needs = {"features", "logits"}
    check_with = {"steps": 100}
    width: int = Field(default=256, ge=2)
    focus: float = Field(default=2.0, ge=0)  # the focal loss's gamma
    steps: PositiveInt = 4000
    batch_size: int = Field(default=128, ge=2)
    learning_rate: float = Field(default=3e-3, gt=0)

    def fit(self, train: ob.TrainingSet) -> None:
        from oodbench.toolkit.exposure import train_on_outliers
        from oodbench_baselines.classifier_network import Network

        features, logits = _describe(next(train.batches(1)))
        self._network = Network(features.shape[1], logits.shape[1], self.width).to(logits.device)
        train_on_outliers(
            self._network,
            _describe,
            train,
            steps=self.steps,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            focus=self.focus,
        )

    def score(self, batch: ob.Batch) -> Tensor:
        scores: Tensor = self._network(*_describe(batch))
        return scores


def _describe(batch: ob.Batch) -> tuple[Tensor, Tensor]:
    return batch.features, batch.logits
