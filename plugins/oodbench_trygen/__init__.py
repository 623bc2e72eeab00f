"""TRYGEN (Diviš, Spatz and Hrúz 2024): a generator and a learned monitor, on images."""

import oodbench as ob
from oodbench_trygen.scorer import Trygen


@ob.hookimpl
def oodbench_scorers() -> list[type[ob.Scorer]]:
    return [Trygen]
