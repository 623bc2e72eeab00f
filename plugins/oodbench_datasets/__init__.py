"""The built-in data sets."""

import oodbench as ob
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


@ob.hookimpl
def oodbench_datasets() -> list[type[ob.Dataset]]:
    return [Cifar10, Cifar100, Digits, Dtd, FashionMnist, ImageFolder, Kmnist, Mnist, Nppad, Svhn]
