"""SCOPE (Aseeri 2026): a contrastive encoder, a nearest-neighbour score, conformal thresholds."""

import oodbench as ob
from oodbench_scope.autoencoder import Autoencoder
from oodbench_scope.conformal import Conformal, ConformalMargin, Mondrian
from oodbench_scope.encoder import SupconTcn
from oodbench_scope.knn import Knn
from oodbench_scope.prototypes import Prototype, PrototypeEntropy


@ob.hookimpl
def oodbench_encoders() -> list[type[ob.Encoder]]:
    return [SupconTcn]


@ob.hookimpl
def oodbench_scorers() -> list[type[ob.Scorer]]:
    return [Autoencoder, Knn, Prototype, PrototypeEntropy]


@ob.hookimpl
def oodbench_calibrators() -> list[type[ob.Calibrator]]:
    return [Conformal, ConformalMargin, Mondrian]
