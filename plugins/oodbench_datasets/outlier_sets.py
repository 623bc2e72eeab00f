"""Sets of images from outside the known classes."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Strict

import oodbench as ob
from oodbench_datasets import image_files
from oodbench_datasets.image_files import Pixels
from oodbench_datasets.published import PUBLISHED, item

NAME = r"^\w[\w .-]*$"


class OutlierSet(BaseModel):
    """Read from `path`, else from outliers/NAME.npz in the data folder, else by torchvision."""

    model_config = ConfigDict(strict=True, extra="forbid")

    name: str = Field(pattern=NAME)
    path: Annotated[Path, Strict(False)] | None = None  # a .npz file, or a folder of images
    family: str = Field(default="semantic", pattern=NAME)
    limit: int | None = Field(default=None, ge=1)  # use at most this many images
    pool: float = Field(default=0.0, ge=0, le=1)  # the share of those set aside for training

    def local_source(self) -> Path | None:
        if self.path:
            if not self.path.exists():
                raise ob.InputError(f"{self.path}: no such file or folder")
            return self.path
        folder = ob.data_folder() / "outliers"
        for stem in (self.name, self.name.replace("-", "_")):
            if (folder / f"{stem}.npz").is_file():
                return folder / f"{stem}.npz"
        if self.name not in PUBLISHED:
            problem = ob.InputError.unknown("outlier set", self.name, PUBLISHED)
            raise ob.InputError(f"{problem} (or give it a `path`)")
        return None

    def sources(self) -> list[Path]:
        source = self.local_source()
        return [source] if source else PUBLISHED[self.name].sources("test")

    def read(self, size: int, limit: int | None) -> tuple[Pixels, list[str], list[str]]:
        """The images, their ids, and notes that say which subset they are."""
        names, read, origin, notes = self._open(size)
        # At random, since files are often sorted by class. The same draw for every seed.
        draws = [hashlib.sha256(name.encode()).digest() for name in names]
        limit = min(filter(None, [len(names), self.limit, limit]))
        chosen = sorted(sorted(range(len(names)), key=draws.__getitem__)[:limit])
        share = "all" if limit == len(names) else f"a random {limit:,} of the"
        note = f"{self.name}: {share} {len(names):,} images {origin}"
        if self.pool:
            note += f"; {self.pool:.0%} of them are in the training pool, and not tested"
        images = image_files.stack(read, chosen)
        return images, [f"{self.name}/{names[i]}" for i in chosen], [f"{note}.", *notes]

    def _open(self, size: int) -> tuple[Sequence[str], Callable[[int], Pixels], str, list[str]]:
        source, published = self.local_source(), PUBLISHED.get(self.name)
        if source is None:
            test = PUBLISHED[self.name].open("test")
            names, origin = [str(i) for i in range(len(test))], "of the test set"
            return names, lambda i: image_files.to_pixels(item(test, i)[0], size), origin, []
        if source.is_dir():
            files, notes = image_files.image_files(source)
            names = [file.relative_to(source).as_posix() for file in files]
            return (
                names,
                lambda i: image_files.read_file(files[i], size),
                f"in {source.name}",
                notes,
            )
        images, classes = image_files.read_npz(source)
        origin = f"in {source.name}" + (f", of {classes} classes" if classes else "")
        if published and (len(images), classes) != (published.test_images, published.classes):
            origin += (
                f" (the published test set has {published.test_images:,}, of {published.classes})"
            )
        names = [str(i) for i in range(len(images))]
        return names, lambda i: image_files.to_pixels(images[i], size), origin, []


NAME_OR_MAPPING = BeforeValidator(
    lambda value: {"name": value} if isinstance(value, str) else value,
    json_schema_input_type=str | OutlierSet,
)
