"""The network that an encoder builds."""

from torch import Tensor, nn


class Model(nn.Module):
    """Maps samples to features, and `head` maps features to logits.

    Everything learnt must be a parameter or a buffer: only the state dict is stored.
    """

    head: nn.Module

    def features(self, inputs: Tensor) -> Tensor:
        """(samples, ...) to (samples, dimensions)."""
        raise NotImplementedError(f"{type(self).__name__} must define features()")

    def run_features(self, rows: Tensor, window: int) -> Tensor:
        """The features of every window of one run. Override it where windows can share work."""
        return self.features(rows.unfold(0, window, 1).movedim(-1, 1).contiguous())

    def predict(self, features: Tensor) -> Tensor:
        """Each sample's class number."""
        logits: Tensor = self.head(features)
        return logits.argmax(dim=1)

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(inputs))
        return logits
