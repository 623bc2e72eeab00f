"""The built-in data sets."""

import oodbench as ob
from oodbench_datasets.arrays import Arrays, Precomputed
from oodbench_datasets.digits import Digits
from oodbench_datasets.image_sets import (
    Cifar10,
    Cifar100,
    Dtd,
    FashionMnist,
    ImageFolder,
    Kmnist,
    Mnist,
    Svhn,
)
from oodbench_datasets.nppad import Nppad
from oodbench_datasets.own_tables import CsvRuns, LongTable


@ob.hookimpl
def oodbench_datasets() -> list[type[ob.Dataset]]:
    return [
        Arrays,
        Cifar10,
        Cifar100,
        CsvRuns,
        Digits,
        Dtd,
        FashionMnist,
        ImageFolder,
        Kmnist,
        LongTable,
        Mnist,
        Nppad,
        Precomputed,
        Svhn,
    ]
