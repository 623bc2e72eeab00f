"""The standard baselines, and a plain encoder for tables."""

import oodbench as ob
from oodbench_baselines.classifier import Classifier
from oodbench_baselines.energy import Energy
from oodbench_baselines.mahalanobis import Mahalanobis
from oodbench_baselines.mlp import Mlp
from oodbench_baselines.msp import Msp
from oodbench_baselines.odin import Odin
from oodbench_baselines.openmax import OpenMax


@ob.hookimpl
def oodbench_encoders() -> list[type[ob.Encoder]]:
    return [Mlp]


@ob.hookimpl
def oodbench_scorers() -> list[type[ob.Scorer]]:
    return [Classifier, Energy, Mahalanobis, Msp, Odin, OpenMax]
