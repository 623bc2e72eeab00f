"""The published image sets that torchvision fetches and reads."""

import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tarfile import TarError
from typing import Any

from filelock import FileLock

import oodbench as ob
from oodbench.toolkit.files import has_content

BROKEN_TRANSFER = (OSError, RuntimeError, EOFError, HTTPException, TarError, zlib.error)


@dataclass(frozen=True)
class Published:
    reader: str  # the class in torchvision.datasets
    files: str  # what it writes in the data folder, as a pattern
    credit: str
    classes: int
    test_images: int
    archive: str = ""  # where a user may have put the download, in the data folder

    def open(self, part: str) -> Any:
        """The "train" or "test" part, fetched first if it is absent."""
        self.sources(part)
        return self._read(ob.data_folder(), part)

    def sources(self, *parts: str) -> list[Path]:
        places = {self.files.replace("*", part): part for part in parts}
        for place, part in places.items():
            # Opening it imports torch, which a cached run should not wait for.
            if not has_content(ob.data_folder() / place):
                self._fetch(place, part)
        return sorted(ob.data_folder() / place for place in places)

    def _fetch(self, place: str, part: str) -> None:
        """Torchvision checks a download, but not what it unpacks, so that must appear whole."""
        folder = ob.data_folder()
        folder.mkdir(parents=True, exist_ok=True)
        draft, target = folder / f".{self.reader}.download", folder / place
        with FileLock(f"{draft}.lock"):
            if has_content(target):
                return
            shutil.rmtree(draft, ignore_errors=True)
            try:
                (draft / self.archive).parent.mkdir(parents=True, exist_ok=True)
                if (folder / self.archive).is_file():
                    shutil.copy(folder / self.archive, draft / self.archive)
                self._read(draft, part)
                target.parent.mkdir(exist_ok=True)
                if target.is_dir():
                    target.rmdir()
                (draft / place).rename(target)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def _read(self, folder: Path, part: str) -> Any:
        from torchvision import datasets

        reader: Callable[..., Any] = getattr(datasets, self.reader)
        which = {"split": part} if self.reader in ("SVHN", "DTD") else {"train": part == "train"}
        try:
            return reader(folder, download=True, **which)
        except BROKEN_TRANSFER as error:
            place = ob.data_folder() / self.files
            raise ob.InputError(f"cannot read {place}, or fetch it: {error}") from None


def item(part: Any, position: int) -> tuple[Any, int]:
    """An image and its label. Where the pixels lie in an array, a trip through Pillow is spared."""
    match type(part).__name__:
        case "CIFAR10" | "CIFAR100":
            return part.data[position], part.targets[position]
        case "SVHN":
            return part.data[position].transpose(1, 2, 0), int(part.labels[position])
    image, label = part[position]
    return image, label


PUBLISHED = {
    "cifar10": Published(
        "CIFAR10", "cifar-10-batches-py", "Krizhevsky 2009", 10, 10_000, "cifar-10-python.tar.gz"
    ),
    "cifar100": Published(
        "CIFAR100", "cifar-100-python", "Krizhevsky 2009", 100, 10_000, "cifar-100-python.tar.gz"
    ),
    "mnist": Published("MNIST", "MNIST/raw", "LeCun, Cortes and Burges", 10, 10_000),
    "fashion-mnist": Published(
        "FashionMNIST", "FashionMNIST/raw", "Xiao, Rasul and Vollgraf 2017", 10, 10_000
    ),
    "kmnist": Published("KMNIST", "KMNIST/raw", "Clanuwat et al. 2018", 10, 10_000),
    "svhn": Published("SVHN", "*_32x32.mat", "Netzer et al. 2011", 10, 26_032),
    "dtd": Published("DTD", "dtd/dtd", "Cimpoi et al. 2014", 47, 1_880, "dtd/dtd-r1.0.1.tar.gz"),
}
