"""Models whose features are their inputs, and the checks on logits that were made elsewhere."""

from pathlib import Path

import torch
from torch import Tensor, nn

import oodbench as ob
from oodbench_adapters.loading import read_weights


class Probe(ob.Model):
    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        self.head = nn.Linear(size, classes)

    def features(self, inputs: Tensor) -> Tensor:
        return inputs.flatten(1)


class Stored(ob.ExternalModel):
    """Each input is a sample's features, followed by its logits."""

    no_head = "it needs the model's last layer; give the dataset that layer's file as `head`"

    def __init__(self, size: int, classes: int, head: Path | None) -> None:
        super().__init__()
        self.size, self.last_layer = size, None
        if head:
            state = {name.rpartition(".")[2]: value for name, value in read_weights(head).items()}
            self.last_layer = nn.Linear(size, classes, bias="bias" in state)
            try:
                self.last_layer.load_state_dict(state)
            except RuntimeError as error:
                raise ob.InputError(f"{head}: not the last layer alone: {error}") from None

    def outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return inputs[:, : self.size], inputs[:, self.size :]

    def forward(self, inputs: Tensor) -> Tensor:
        raise ob.InputError("it needs the network itself, and the data holds only its outputs")

    def check_head(self, inputs: Tensor) -> None:
        features, logits = self.outputs(inputs)
        if self.last_layer and not agree(self.last_layer(features), logits):
            raise ob.InputError("the `head` does not make these logits from these features")


def agree(found: Tensor, expected: Tensor) -> bool:
    """Allowing for outputs that were stored in 16 bits."""
    tolerance = 0.02 * float(expected.detach().abs().max())
    return found.shape == expected.shape and torch.allclose(found, expected, 0, tolerance)


@torch.no_grad()
def check_logits(model: ob.ExternalModel, validation: ob.Samples) -> dict[str, float]:
    """Refuse the two slips that would give wrong figures and no error."""
    from scipy.optimize import linear_sum_assignment
    from scipy.stats import binomtest

    logits = torch.cat([model.outputs(inputs)[1] for inputs in validation.pieces()])
    one = logits.new_ones(len(logits))
    # A linear layer gives logits, even if they happen to be small.
    if model.last_layer is None and logits.min() >= 0 and logits.max() <= 1:
        raise ob.InputError("the outputs are probabilities; give the logits, before the softmax")
    if logits.max() <= 0 and agree(logits.exp().sum(1), one):
        raise ob.InputError("the outputs are log probabilities; give the logits, before those")
    labels, predictions = validation.labels.cpu(), logits.argmax(1).cpu()
    counts = (predictions * validation.classes + labels).bincount(minlength=validation.classes**2)
    order = linear_sum_assignment(counts.view(validation.classes, -1).numpy(), maximize=True)[1]
    right, reordered = predictions == labels, torch.from_numpy(order)[predictions] == labels
    gained, lost = int((reordered & ~right).sum()), int((right & ~reordered).sum())
    if gained > 4 * lost and binomtest(gained, gained + lost, alternative="greater").pvalue < 0.01:
        known = ", ".join(validation.class_names[number] for number in order)
        raise ob.InputError(
            f"`known` should list the classes in the order of the logits, which looks like "
            f"[{known}]: accuracy would be {reordered.float().mean():.2f}, and not "
            f"{right.float().mean():.2f}"
        )
    return {"validation_accuracy": float(right.float().mean())}
