"""Training loops, and their pieces, that plugins share."""

import math
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn

from oodbench.model import Model
from oodbench.samples import Samples
from oodbench.toolkit.statistics import macro_f1, majority_vote

CHECKPOINTS = 6


def can_fuse(network: nn.Module) -> bool:
    """Whether torch has its quicker, fused Adam for the device that the network is on."""
    return all(weight.device.type in ("cpu", "cuda", "mps") for weight in network.parameters())


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, rate: float | None = None) -> None:
    """One step, at this learning rate if one is given."""
    if not loss.isfinite():
        raise FloatingPointError(f"the loss is {loss.item()}; lower the learning rate")
    if rate is not None:
        for group in optimiser.param_groups:
            group["lr"] = rate
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def triangular(step: int, period: float) -> float:
    """The share of the peak learning rate: up for 15% of each period, and then down."""
    phase = (step + 0.5) / period % 1
    return min(phase / 0.15, (1 - phase) / 0.85)


def train_and_select(
    model: Model,
    loss: Callable[[Tensor, Tensor], Tensor],
    train: Samples,
    validation: Samples,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    also_train: nn.Module | None = None,
    before_validation: Callable[[], None] | None = None,
) -> dict[str, float]:
    """Minimise `loss(inputs, labels)` with AdamW and cosine decay, and keep the best checkpoint.

    The best has the highest validation macro-F1 by unit; ties go to the higher macro-F1 by
    sample, and then to the later step. `also_train` is a part that only the loss uses.
    """
    trained = nn.ModuleList([model] if also_train is None else [model, also_train])
    optimiser = torch.optim.AdamW(trained.parameters(), lr=learning_rate, foreach=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    interval = math.ceil(steps / CHECKPOINTS)
    best, best_state = (-1.0, -1.0, 0), model.state_dict()
    for step in range(1, steps + 1):
        trained.train()
        chosen = torch.randint(len(train), (batch_size,))
        value = loss(train.inputs(chosen.numpy()), train.labels[chosen])
        descend(optimiser, value)
        schedule.step()
        if step % interval == 0 or step == steps:
            trained.eval()
            with torch.no_grad():
                if before_validation:
                    before_validation()
                quality = (*_validate(model, validation), step)
            if quality > best:
                best, best_state = quality, deepcopy(model.state_dict())
    model.load_state_dict(best_state)
    names = ("validation_macro_f1", "validation_sample_macro_f1", "selected_step")
    return dict(zip(names, best, strict=True))


def _validate(model: Model, validation: Samples) -> tuple[float, float]:
    predictions = torch.cat([model.predict(f) for f in validation.features(model)]).cpu().numpy()
    by_unit = macro_f1(validation.unit_labels, majority_vote(predictions, validation.counts))
    return by_unit, macro_f1(validation.labels.cpu().numpy(), predictions)


def fit_head(model: Model, train: Samples) -> None:
    """Fit the model's linear head to its features, and leave the rest of it as it is."""
    assert isinstance(model.head, nn.Linear)
    fit_linear_probe(model.head, torch.cat(list(train.features(model.eval()))), train.labels)


@torch.no_grad()
def accuracy(model: Model, samples: Samples) -> float:
    predictions = torch.cat([model.predict(features) for features in samples.features(model)])
    return float((predictions == samples.labels).float().mean())


def fit_linear_probe(probe: nn.Linear, features: Tensor, labels: Tensor) -> None:
    """Multinomial logistic regression in place, with a standard normal prior on the weights."""
    nn.init.zeros_(probe.weight)
    nn.init.zeros_(probe.bias)
    optimiser = torch.optim.LBFGS(probe.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        penalty = probe.weight.square().sum() / (2 * len(features))
        value = nn.functional.cross_entropy(probe(features), labels) + penalty
        value.backward()
        return value.detach()

    optimiser.step(objective)
