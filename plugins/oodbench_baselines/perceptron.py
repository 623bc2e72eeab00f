"""The network of the `mlp` encoder. Its layers are named `hidden.0`, `hidden.1` and so on."""

from itertools import pairwise

from torch import Tensor, nn

import oodbench as ob


class Perceptron(ob.Model):
    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        layers = (nn.Sequential(nn.Linear(*sizes), nn.ReLU()) for sizes in pairwise(widths))
        self.hidden = nn.Sequential(*layers)
        self.head = nn.Linear(widths[-1], classes)

    def features(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.hidden(inputs.reshape(len(inputs), -1))
        return features
