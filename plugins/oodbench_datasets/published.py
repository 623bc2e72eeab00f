"""The published image sets that torchvision fetches and reads."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import oodbench as ob


@dataclass(frozen=True)
class Published:
    reader: str  # the class in torchvision.datasets
    files: str  # what it writes in the data folder, as a pattern
    credit: str
    classes: int
    test_images: int

    def open(self, part: str) -> Any:
        """The "train" or "test" part, fetched first if it is absent."""
        from torchvision import datasets

        reader: Callable[..., Any] = getattr(datasets, self.reader)
        which = {"split": part} if self.reader in ("SVHN", "DTD") else {"train": part == "train"}
        try:
            return reader(ob.data_folder(), download=True, **which)
        except (OSError, RuntimeError) as error:
            place = ob.data_folder() / self.files
            raise ob.InputError(f"cannot read {place}, or fetch it: {error}") from None

    def sources(self, *parts: str) -> list[Path]:
        # Opening it imports torch, which a cached run should not wait for.
        if not any(ob.data_folder().glob(self.files.replace("*", parts[-1]))):
            for part in parts:
                self.open(part)
        return sorted({ob.data_folder() / self.files.replace("*", part) for part in parts})


PUBLISHED = {
    "cifar10": Published("CIFAR10", "cifar-10-batches-py", "Krizhevsky 2009", 10, 10_000),
    "cifar100": Published("CIFAR100", "cifar-100-python", "Krizhevsky 2009", 100, 10_000),
    "mnist": Published("MNIST", "MNIST/raw", "LeCun, Cortes and Burges", 10, 10_000),
    "fashion-mnist": Published(
        "FashionMNIST", "FashionMNIST/raw", "Xiao, Rasul and Vollgraf 2017", 10, 10_000
    ),
    "kmnist": Published("KMNIST", "KMNIST/raw", "Clanuwat et al. 2018", 10, 10_000),
    "svhn": Published("SVHN", "*_32x32.mat", "Netzer et al. 2011", 10, 26_032),
    "dtd": Published("DTD", "dtd/dtd", "Cimpoi et al. 2014", 47, 1_880),
}
