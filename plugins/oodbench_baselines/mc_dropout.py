"""Monte Carlo dropout: the entropy of the mean softmax, over passes with dropout left on.

    score = H(mean over passes t of softmax(f_t(x)))

Each pass is one thinned network, drawn once: all samples and time steps share its masks. So a
score does not depend on the batch, and a run's windows still share their work.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

import oodbench as ob
from oodbench_baselines.entropy import entropy

if TYPE_CHECKING:
    from torch import Tensor


class McDropout(ob.Scorer):
    """The entropy of the mean prediction of networks thinned by dropout."""

    name = "mc-dropout"
    paper = "Gal and Ghahramani 2016, arXiv:1506.02142"
    needs = {"inputs", "model"}
    samples_per_batch = 4096
    passes: int = Field(default=20, ge=2)

    def fit(self, train: ob.TrainingSet) -> None:
        from oodbench_baselines.thinning import Thinned

        self._networks = Thinned(train.model, self.passes)

    def score(self, batch: ob.Batch) -> Tensor:
        import torch

        passes = [model.head(batch.encode(model)).double() for model in self._networks]
        return entropy(torch.stack(passes).log_softmax(dim=2).logsumexp(dim=0))
