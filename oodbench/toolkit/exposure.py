"""Trains a network to tell the pool's outliers from its inliers."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from oodbench.batch import Batch, TrainingSet
from oodbench.toolkit.checkpoints import resumable
from oodbench.toolkit.training import can_fuse, descend, triangular

WEIGHT_DECAY = 0.05


def train_on_outliers(
    network: nn.Module,
    describe: Callable[[Batch], Sequence[Tensor]],
    train: TrainingSet,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    focus: float,
) -> None:
    """Minimise the focal loss of `network(*describe(batch))`, the log odds of an outlier.

    Sampling is balanced: inliers make half of each batch, and the kinds share the rest equally.
    """
    groups = [train.inliers, *train.outliers.values()]
    described = _describe_all(groups, describe)
    sizes = torch.tensor([len(group) for group in groups])
    shares = torch.tensor([len(groups) - 1.0] + [1.0] * (len(groups) - 1))
    optimiser = torch.optim.AdamW(
        network.parameters(), weight_decay=WEIGHT_DECAY, fused=can_fuse(network)
    )
    network.train()
    for step in resumable(steps, network, optimiser):
        group = torch.multinomial(shares, batch_size, replacement=True)
        chosen = (sizes.cumsum(0) - sizes)[group] + torch.randint(2**62, group.shape) % sizes[group]
        odds = network(*(tensor[chosen] for tensor in described))
        loss = focal_loss(odds, (group > 0).to(odds), focus)
        descend(optimiser, loss, learning_rate * triangular(step, steps))
    network.eval().requires_grad_(False)


def focal_loss(log_odds: Tensor, targets: Tensor, focus: float) -> Tensor:
    """-(1 - p)^focus log p, where p is the probability given to the target (Lin et al. 2017)."""
    towards = log_odds * (2 * targets - 1)
    log_sigmoid = nn.functional.logsigmoid
    return -((focus * log_sigmoid(-towards)).exp() * log_sigmoid(towards)).mean()


class VectorBranch(nn.Module):
    """Reads a long vector under heavy dropout, and the model's confidence under none.

    The vector is easy to learn by heart. The sorted log probabilities are not, and they show doubt
    in the same way for every class. `logits` may have no columns.
    """

    def __init__(self, size: int, classes: int, width: int) -> None:
        super().__init__()
        share = width // 2 if classes else 0
        self.vector = nn.Sequential(
            nn.BatchNorm1d(size), nn.Dropout(0.5), nn.Linear(size, width - share)
        )
        self.confidence = (
            nn.Sequential(nn.BatchNorm1d(classes), nn.Linear(classes, share))
            if classes
            else nn.Identity()
        )

    def forward(self, vector: Tensor, logits: Tensor) -> Tensor:
        ranked = logits.log_softmax(dim=1).sort(dim=1).values
        return torch.cat([self.vector(vector), self.confidence(ranked)], dim=1).relu()


@torch.no_grad()
def _describe_all(
    groups: list[Batch], describe: Callable[[Batch], Sequence[Tensor]]
) -> list[Tensor]:
    """Filled in place, since joining the pieces would hold the pool twice."""
    total, start = sum(map(len, groups)), 0
    described: list[Tensor] = []
    for batch in (batch for group in groups for batch in group.batches(group.at_once(256))):
        pieces = describe(batch)
        described = described or [piece.new_empty(total, *piece.shape[1:]) for piece in pieces]
        for tensor, piece in zip(described, pieces, strict=True):
            tensor[start : start + len(batch)] = piece
        start += len(batch)
    return described
