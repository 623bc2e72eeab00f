"""The built-in data sets."""

import oodbench as ob
from oodbench_datasets.digits import Digits
from oodbench_datasets.nppad import Nppad


@ob.hookimpl
def oodbench_datasets() -> list[type[ob.Dataset]]:
    return [Digits, Nppad]
