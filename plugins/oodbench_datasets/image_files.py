"""Reads images from `.npz` files and folders, as 8-bit arrays of one size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

import oodbench as ob
from oodbench.toolkit.arrays import joined
from oodbench.toolkit.files import visible_files
from oodbench_datasets.many_files import read_ahead

if TYPE_CHECKING:
    from PIL.Image import Image

T = TypeVar("T")
LOT = 32  # images that a thread reads at a time
Pixels = NDArray[np.uint8]
ENDINGS = {"avif", "bmp", "gif", "jfif", "jpeg", "jpg", "pgm", "png", "ppm", "tif", "tiff", "webp"}


def to_pixels(image: Image | Pixels, size: int) -> Pixels:
    """(3, size, size): upright, cropped to the central square, and white where transparent."""
    from PIL import Image, ImageOps

    if isinstance(image, np.ndarray):
        if image.shape == (size, size, 3):
            return image.transpose(2, 0, 1)
        image = Image.fromarray(image)
    # Pillow opens a PGM file of more than 8 bits as 32-bit numbers, scaled to 16 bits.
    has_16_bits = image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I")
    image = ImageOps.exif_transpose(image)
    if has_16_bits:  # Pillow's own conversion would clip it
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("its range of values is unknown; save it as a PNG of 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    square = ImageOps.fit(image.convert("RGB"), (size, size), Image.Resampling.BILINEAR)
    return np.asarray(square).transpose(2, 0, 1)


def stack(read: Callable[[T], Pixels], names: Sequence[T]) -> Pixels:
    """The image of each name. Many of them go to disk as they are read."""
    lots = (names[start : start + LOT] for start in range(0, len(names), LOT))
    return joined(read_ahead(lambda lot: np.stack([read(name) for name in lot]), lots))


def image_files(folder: Path) -> tuple[list[Path], list[str]]:
    """The images at any depth of a folder, and a note if it has other files that are not hidden."""
    files = visible_files(folder)
    images = [file for file in files if file.suffix[1:].lower() in ENDINGS]
    others = [file for file in files if file.suffix[1:].lower() not in ENDINGS]
    if not images:
        raise ob.InputError(f"{folder}: holds no images")
    if not others:
        return images, []
    example = others[0].relative_to(folder.parent).as_posix()
    return images, [f"Files left out as not images: {len(others):,}, such as {example}."]


def read_file(file: Path, size: int) -> Pixels:
    from PIL import Image

    try:
        with Image.open(file) as image:
            return to_pixels(image, size)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ob.InputError(f"{file}: cannot be read as an image: {error}") from None


def read_npz(file: Path) -> tuple[Pixels, int | None]:
    """The array `images` with any channels last, and the number of classes in `labels`."""
    from numpy.lib.npyio import NpzFile

    try:
        with file.open("rb") as stream, NpzFile(stream, allow_pickle=False) as arrays:
            if "images" not in arrays:
                raise ob.InputError(f"{file}: has no array `images`, only {', '.join(arrays)}")
            images, classes = arrays["images"], None
            with suppress(KeyError, ValueError):  # labels only describe the set, and may be pickled
                classes = len(np.unique(arrays["labels"]))
    except (BadZipFile, ValueError, EOFError) as error:
        raise ob.InputError(f"{file}: cannot be read as a NumPy .npz file: {error}") from None
    if images.dtype != np.uint8:
        raise ob.InputError(f"{file}: `images` should be uint8, from 0 to 255, not {images.dtype}")
    shape = images.shape
    images = images[..., None] if images.ndim == 3 else images
    channel_axes = [axis for axis in (1, 3) if images.ndim == 4 and images.shape[axis] in (1, 3, 4)]
    if len(channel_axes) != 1 or not images.size or images.shape[2] < 5:
        raise ob.InputError(
            f"{file}: `images` should hold images of at least 5 x 5 pixels, with 1, 3 or 4 "
            f"channels first or last, but its shape is {shape}"
        )
    images = np.moveaxis(images, channel_axes[0], 3)
    return (images[..., 0] if images.shape[3] == 1 else images), classes
