"""Outside the Box: each class's correct training features are clustered, and each cluster boxed.

    score = min over the predicted class's boxes of max_d max(low_d - f_d, f_d - high_d)

The paper's verdict is only inside or outside, which is this score against a threshold of zero.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.heads import correct_by_class

if TYPE_CHECKING:
    from torch import Tensor


class OutsideTheBox(ob.Scorer):
    """How far the features lie outside the predicted class's boxes."""

    name = "outside-the-box"
    paper = "Henzinger, Lukina and Schilling 2020, Outside the Box (ECAI)"
    needs = {"features", "logits"}
    boxes: int = Field(default=3, ge=1)  # for each class

    def fit(self, train: ob.TrainingSet) -> None:
        import torch
        from sklearn.cluster import KMeans

        corners = []
        for features in correct_by_class(train):
            means = KMeans(min(self.boxes, len(features)), n_init=1, random_state=0)
            homes = torch.from_numpy(means.fit_predict(features.cpu().numpy()))
            own = [torch.stack(features[homes == home].aminmax(dim=0)) for home in homes.unique()]
            corners.append(torch.stack(own + own[:1] * (self.boxes - len(own))))
        self._corners = torch.stack(corners)  # (classes, boxes, 2, dimensions)

    def score(self, batch: ob.Batch) -> Tensor:
        low, high = self._corners[batch.logits.argmax(dim=1)].unbind(dim=2)
        features = batch.features[:, None]
        return (low - features).maximum(features - high).amax(dim=2).amin(dim=1)
