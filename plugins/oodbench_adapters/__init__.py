"""Other libraries' detectors, and models that were trained elsewhere."""

import oodbench as ob
from oodbench_adapters.detectors import PytorchOod
from oodbench_adapters.encoders import LinearProbe, Module, Precomputed
from oodbench_adapters.estimators import Pyod, Sklearn


@ob.hookimpl
def oodbench_encoders() -> list[type[ob.Encoder]]:
    return [LinearProbe, Module, Precomputed]


@ob.hookimpl
def oodbench_scorers() -> list[type[ob.Scorer]]:
    return [Pyod, PytorchOod, Sklearn]
