import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from torchvision import datasets

import oodbench as ob
from oodbench_datasets import image_sets
from oodbench_datasets.image_files import read_file
from oodbench_datasets.image_sets import ImageFolder
from oodbench_datasets.outlier_sets import OutlierSet

GREY = np.random.default_rng(0).integers(256, size=(20, 32, 32), dtype=np.uint8)
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], axis=1)
PARTS = {"train": ~COLOUR, "test": COLOUR}
LABELS = np.arange(20) % 2


def write_mnist(root, folder):
    (raw := root / folder / "raw").mkdir(parents=True)
    for part, images in {"train": ~GREY, "t10k": GREY}.items():
        (raw / f"{part}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 2051, 20, 32, 32) + images.tobytes()
        )
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 2049, 20) + bytes(LABELS.tolist())
        )


def write_cifar100(root, folder):
    (root / folder).mkdir(parents=True)
    for name in ("train", "test", "meta"):
        content = {"data": PARTS.get(name, COLOUR).reshape(20, -1), "fine_labels": LABELS.tolist()}
        (root / folder / name).write_bytes(
            pickle.dumps(content | {"fine_label_names": ["ant", "bee"]})
        )


def write_svhn(root, _):
    root.mkdir()
    for part in ("train", "test"):  # SVHN writes the digit 0 as 10
        arrays = {"X": PARTS[part].transpose(2, 3, 1, 0), "y": np.where(LABELS, 1, 10)[:, None]}
        savemat(root / f"{part}_32x32.mat", arrays)


def write_dtd(root, folder):
    (root / folder / "labels").mkdir(parents=True)
    for part, images in PARTS.items():
        names = [f"{['dotted', 'woven'][label]}/{part}{n}.png" for n, label in enumerate(LABELS)]
        (root / folder / "labels" / f"{part}1.txt").write_text("\n".join(names))
        for name, image in zip(names, images, strict=True):
            (file := root / folder / "images" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.transpose(1, 2, 0)).save(file)


@pytest.mark.parametrize(
    ("dataset", "write_files", "folder", "classes"),
    [
        (image_sets.Mnist, write_mnist, "MNIST", ["0", "1"]),
        (image_sets.FashionMnist, write_mnist, "FashionMNIST", ["T-shirt/top", "Trouser"]),
        (image_sets.Kmnist, write_mnist, "KMNIST", ["o", "ki"]),
        (image_sets.Cifar100, write_cifar100, "cifar-100-python", ["ant", "bee"]),
        (image_sets.Svhn, write_svhn, "", ["0", "1"]),
        (image_sets.Dtd, write_dtd, "dtd/dtd", ["dotted", "woven"]),
    ],
)
def test_each_published_format_is_read(monkeypatch, dataset, write_files, folder, classes):
    write_files(ob.data_folder(), folder)
    for module in (datasets.cifar, datasets.svhn):  # invented files lack the published checksums
        monkeypatch.setattr(module, "check_integrity", lambda *_: True)
    monkeypatch.setattr(datasets.SVHN, "download", lambda _: None)
    assert all(source.exists() for source in dataset().sources())
    units = dataset().load()
    expected = np.stack([GREY] * 3, axis=1) if write_files is write_mnist else COLOUR
    assert (units.rows[20:] == expected).all()
    assert list(units.groups[:2]) == classes
    split = dataset().split(units, 0)
    parts = {
        role: {units.ids[i].split("/")[0] for i in split.role(role)}
        for role in ("train", "validation", "calibration", "test")
    }
    assert list(parts.values()) == [{"train"}, {"train"}, {"test"}, {"test"}]
    assert (OutlierSet(name=dataset.name).read(32, None)[0] == expected).all()


def test_a_failed_download_says_where_the_files_belong(monkeypatch):
    def refuse(_):
        raise OSError("no network")

    monkeypatch.setattr(datasets.CIFAR10, "download", refuse)
    with pytest.raises(ob.InputError, match=r"cifar-10-batches-py, or fetch it: no network"):
        ob.run("cifar10")


@pytest.mark.parametrize("layout", ["last", "first", "alpha", "fortran"])
def test_any_layout_of_an_npz_gives_the_same_images(layout):
    last = COLOUR.transpose(0, 2, 3, 1)
    opaque = np.concatenate([last, np.full((20, 32, 32, 1), 255, np.uint8)], axis=3)
    arrays = {"last": last, "first": COLOUR, "alpha": opaque, "fortran": np.asfortranarray(last)}
    np.savez_compressed("set.npz", images=arrays[layout], labels=LABELS.astype(object))
    assert (OutlierSet(name="set", path=Path("set.npz")).read(32, None)[0] == COLOUR).all()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": GREY}, "no array `images`, only x"),
        ({"images": GREY / 255}, "should be uint8"),
        ({"images": COLOUR[0].T}, "its shape is"),
        ({"images": GREY[:0]}, "its shape is"),
        ({"images": GREY.reshape(20, -1)}, "its shape is"),
        ({"images": np.array([{}])}, "cannot be read"),
        (None, "cannot be read"),
    ],
)
def test_a_bad_npz_is_named(arrays, message):
    np.savez("set.npz", **arrays) if arrays else Path("set.npz").write_text("<html>")
    with pytest.raises(ob.InputError, match=rf"set\.npz: .*{message}"):
        OutlierSet(name="set", path=Path("set.npz")).read(32, None)


def test_a_subset_is_random_and_named_in_the_result(pictures):
    (ob.data_folder() / "outliers").mkdir(parents=True)
    np.savez(
        ob.data_folder() / "outliers" / "fashion_mnist.npz", images=GREY, labels=np.sort(LABELS)
    )
    outliers = [{"name": "fashion-mnist", "limit": 10, "family": "far"}]
    report = ob.run(pictures, set={"dataset.outliers": outliers, "shifts": []})
    assert report.notes == [
        "fashion-mnist: a random 10 of the 20 images in fashion_mnist.npz, of 2 classes "
        "(the published test set has 10,000, of 10)."
    ]
    assert report["msp"].metrics["auroc/far"] == report["msp"].metrics["auroc/fashion-mnist"]
    _, ids, _ = OutlierSet(**outliers[0]).read(32, None)
    assert {int(name.split("/")[1]) < 10 for name in ids} == {True, False}


@pytest.mark.parametrize("way", ["16-bit", "palette", "opaque", "turned", "bmp", "wide"])
def test_an_image_as_people_save_it_gives_the_same_pixels(way):
    image, file, options = Image.fromarray(GREY[0]), Path("a.png"), {}
    if way == "16-bit":
        image = Image.fromarray(GREY[0].astype(np.uint16) * 257)
    elif way == "turned":
        image, options = image.rotate(90), {"exif": image.getexif()}
        options["exif"][0x0112] = 6
    elif way == "wide":
        image = Image.fromarray(np.pad(GREY[0], ((0, 0), (4, 4))))
    else:
        image = image.convert({"palette": "P", "opaque": "RGBA", "bmp": "RGB"}[way])
        file = Path("a.BMP") if way == "bmp" else file
    image.save(file, **options)
    assert (read_file(file, 32) == GREY[0]).all()


def test_a_folder_ignores_hidden_files_and_reports_others(picture_files, write):
    expected = ImageFolder(path=picture_files / "classes").load()
    folder = shutil.copytree(picture_files / "classes", Path("classes"))
    for name in (".DS_Store", "a/._0.png", ".ipynb_checkpoints/a/0.png", "b/photo.heic"):
        write(folder / name, "junk")
    units = ImageFolder(path=folder).load()
    assert units.digest == expected.digest
    assert units.notes == ["Files left out as not images: 1, such as classes/b/photo.heic."]
    write(folder / "c" / "broken.png", "junk")
    with pytest.raises(ob.InputError, match=r"broken\.png: cannot be read as an image"):
        ImageFolder(path=folder).load()


def test_a_folders_own_test_part_is_kept_and_classes_left_out_are_unknown(picture_files):
    for number, file in enumerate(sorted(picture_files.glob("classes/*/*"))):
        part = "test" if number % 2 or file.parent.name == "d" else "Train"
        (folder := Path("own", part, file.parent.name)).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    Path("own/Train/b").symlink_to(Path("own/Train/b").rename("linked").resolve())
    Path("linked/up").symlink_to(Path("own").resolve())
    dataset = ImageFolder(path=Path("own"), known=["a", "b"], size=8)
    units = dataset.load()
    split = dataset.split(units, 0)
    split.check(units)
    assert {units.ids[i][:6] for i in split.test} == {"test/a", "test/b", "test/c", "test/d"}
    assert [len(split.role(r)) for r in ("train", "validation", "calibration")] == [160, 40, 20]
    Path("own/test/a").rename("own/test/A")
    with pytest.raises(ob.InputError, match="one class"):
        dataset.load()
    Path("own/test").rename("own/seg_val")
    with pytest.raises(ob.InputError, match="two folders named train and test"):
        dataset.load()


def test_editing_an_outlier_file_is_noticed(pictures):
    protocols = set()
    for images in (GREY, GREY // 9):
        np.savez("set.npz", images=images)
        changes = {"dataset.outliers": [{"name": "set", "path": "set.npz"}], "shifts": []}
        protocols.add(ob.run(pictures, set=changes).to_json()["protocol"])
    assert len(protocols) == 2


def test_no_image_is_both_trained_on_and_tested(picture_files):
    folder = shutil.copytree(picture_files / "classes", Path("classes"))
    shutil.copy(folder / "a" / "0.png", folder / "a" / "copy.png")
    units = ImageFolder(path=folder, size=12).load()
    assert units.digest == ImageFolder(path=picture_files / "classes", size=12).load().digest
    assert "all/a/copy.png equals all/a/0.png" in units.notes[0]
    with pytest.raises(ob.InputError, match="every image of 'more' is a copy"):
        ImageFolder(path=folder, size=12, outliers=[{"name": "more", "path": folder / "d"}]).load()
