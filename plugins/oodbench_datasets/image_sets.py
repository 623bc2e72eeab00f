"""The built-in image data sets, and a user's own folder."""

import re
from itertools import combinations
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

import oodbench as ob
from oodbench_datasets import image_files
from oodbench_datasets.class_names import Relabel, refuse_doubtful_labels, relabelled
from oodbench_datasets.images import Images
from oodbench_datasets.published import PUBLISHED, item
from oodbench_datasets.subject_folders import subjects_of


class PublishedImages(Images):
    def sources(self) -> list[Path]:
        return [*PUBLISHED[self.name].sources("train", "test"), *super().sources()]

    def own_images(self) -> ob.Units:
        parts = {part: PUBLISHED[self.name].open(part) for part in ("train", "test")}
        ids = [f"{part}/{i}" for part, images in parts.items() for i in range(len(images))]
        groups = {}

        def read(name: str) -> image_files.Pixels:
            part, _, position = name.partition("/")
            image, label = item(parts[part], int(position))
            names = getattr(parts[part], "classes", range(10))  # SVHN's digits have no names
            groups[name] = str(names[label]).partition(" - ")[0]  # MNIST's are "0 - zero"
            return image_files.to_pixels(image, self.size)

        rows = image_files.stack(read, ids)
        return ob.Units(rows=rows, ids=ids, groups=[groups[name] for name in ids])


class Cifar10(PublishedImages):
    """CIFAR-10: small photographs of ten kinds of animal and vehicle."""

    name = "cifar10"
    paper = PUBLISHED[name].credit


class Cifar100(PublishedImages):
    """CIFAR-100: small photographs in a hundred classes."""

    name = "cifar100"
    paper = PUBLISHED[name].credit


class Mnist(PublishedImages):
    """MNIST: handwritten digits."""

    name = "mnist"
    paper = PUBLISHED[name].credit


class FashionMnist(PublishedImages):
    """Fashion-MNIST: ten kinds of clothing, in grey."""

    name = "fashion-mnist"
    paper = PUBLISHED[name].credit


class Kmnist(PublishedImages):
    """KMNIST: ten cursive Japanese characters."""

    name = "kmnist"
    paper = PUBLISHED[name].credit


class Svhn(PublishedImages):
    """SVHN: digits of house numbers."""

    name = "svhn"
    paper = PUBLISHED[name].credit


class Dtd(PublishedImages):
    """DTD: textures in 47 classes, by the first published partition."""

    name = "dtd"
    paper = PUBLISHED[name].credit


class ImageFolder(Images):
    """Your images, as PATH/CLASS/..., or as PATH/train/CLASS/... and PATH/test/CLASS/..."""

    name = "image-folder"
    split_parameters = {*Images.split_parameters, "unseen"}
    path: Path
    # Which folder level under the class, if any, names the subject.
    subject: Literal["folder", "none"] | PositiveInt | None = None
    unseen: bool = False  # true if a model that was trained elsewhere saw none of these images
    relabel: Relabel = {}

    def own_images(self) -> ob.Units:
        if not self.path.is_dir():
            raise ob.InputError(f"{self.path}: no such folder")
        files, notes = image_files.image_files(self.path)
        places = [file.relative_to(self.path).parts for file in files]
        divided = self._is_divided(places)
        places = [(p[0].lower(), *p[1:]) if divided else ("all", *p) for p in places]
        if loose := [file for file, place in zip(files, places, strict=True) if len(place) < 3]:
            raise ob.InputError(f"{loose[0]}: should be in the folder of its class")
        spellings: dict[str, str] = {}
        for _, name, *_ in places:
            if spellings.setdefault(name.lower(), name) != name:
                first = spellings[name.lower()]
                raise ob.InputError(f"{self.path}: are {first} and {name} one class? Rename one")
        subjects = subjects_of(files, [place[2:-1] for place in places], self.subject)
        units = ob.Units(
            rows=image_files.stack(lambda file: image_files.read_file(file, self.size), files),
            ids=["/".join(place) for place in places],
            groups=[place[1] for place in places],
            subjects=subjects,
            notes=notes,
        )
        return relabelled(units, self.relabel)

    def split(self, units: ob.Units, seed: int) -> ob.Split:
        listed = [*(self.known or ()), *(outliers.name for outliers in self.outliers)]
        refuse_doubtful_labels(units.groups, listed, self.relabel)
        return super().split(units, seed)

    def _is_divided(self, places: list[tuple[str, ...]]) -> bool:
        inside: dict[str, set[str]] = {}
        for top, *rest in places:
            inside.setdefault(top.lower(), set()).update(rest[:-1][:1])
        if set(inside) == {"train", "test"}:
            return True
        # A class may be called "train", but it will not share its subfolders with one called "val".
        parts = [folders for top, folders in inside.items() if re.search("train|test|val", top)]
        if any(first & second for first, second in combinations(parts, 2)):
            raise ob.InputError(
                f"{self.path}: holds {', '.join(sorted(inside))}; keep either one folder a class, "
                "or two folders named train and test (validation images are drawn from train)"
            )
        return False
