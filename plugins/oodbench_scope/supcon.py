"""The supervised contrastive loss (Khosla et al. 2020), through a projection head.

For each anchor i, with P(i) the other samples of its class in the batch:

    -1/|P(i)| sum_{p in P(i)} log( exp(z_i.z_p / t) / sum_{a != i} exp(z_i.z_a / t) )
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


class SupconLoss(nn.Module):
    def __init__(self, dim: int, temperature: float) -> None:
        super().__init__()
        self.projection = nn.Sequential(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, dim))
        self.temperature = temperature

    def forward(self, encoded: Tensor, labels: Tensor) -> Tensor:
        """The mean over the anchors that have a positive."""
        projected = normalize(self.projection(encoded), dim=1)
        similarity = projected @ projected.T / self.temperature
        itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        log_share = similarity - similarity.masked_fill(itself, -torch.inf).logsumexp(1, True)
        positive = (labels[:, None] == labels) & ~itself
        per_anchor = -(log_share * positive).sum(dim=1) / positive.sum(dim=1).clamp(min=1)
        return per_anchor.sum() / positive.any(dim=1).sum().clamp(min=1)
