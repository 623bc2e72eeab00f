import os
import shutil
from pathlib import Path
from textwrap import dedent

import pytest
import torch
from click.testing import CliRunner

import oodbench as ob
from oodbench import illustrations
from oodbench.cli import main
from support import write_pictures, write_plant

# Two workers share the cores, and so do the programs that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

DATA_FOLDER = ob.data_folder()  # the user's own, read before `workspace` moves it
SMALL_SUITE = """
name: small
dataset: {name: digits, known: [0, 1, 2]}
encoder: {name: mlp, steps: 30, dim: 16, hidden: [32]}
scorers: [msp, energy]
calibrator: {name: conformal, alpha: [0.05]}
seeds: [0, 1]
"""
PLANT_SUITE = """
name: plant
dataset: {name: nppad, window: 6}
encoder: {name: supcon-tcn, steps: 60, width: 16, dim: 8, batch_size: 64, learning_rate: 0.01}
scorers: [{name: knn, as: scope}, msp, odin, energy, mahalanobis, openmax]
calibrator: {name: conformal, alpha: [0.01, 0.2]}
"""
PICTURES_SUITE = """
name: pictures
task: oms
dataset:
  name: image-folder
  path: {0}/classes
  size: 12
  outliers:
    - {{name: static, path: {0}/static.npz, pool: 0.5}}
    - {{name: grey, path: {0}/grey.npz}}
encoder: {{name: mlp, steps: 120, dim: 16, hidden: [32], learning_rate: 0.003}}
shifts: [{{name: noise, sigma: 2.0, pool: 1}}, brightness]
scorers: [msp]
calibrator: {{name: conformal, alpha: [0.1]}}
"""


def pytest_addoption(parser):
    parser.addoption("--require-data", action="store_true", help="fail if real data is absent")


@pytest.fixture(scope="session")
def real_data(request):
    if not (DATA_FOLDER / "nppad" / "Operation_csv_data").is_dir():
        give_up = pytest.fail if request.config.getoption("--require-data") else pytest.skip
        give_up("NPPAD is absent; `oodbench run nppad` fetches it")
    return DATA_FOLDER


@pytest.fixture
def real_images(request, monkeypatch):
    if not all((DATA_FOLDER / name).is_dir() for name in ("cifar-10-batches-py", "outliers")):
        give_up = pytest.fail if request.config.getoption("--require-data") else pytest.skip
        give_up("CIFAR-10 or the folder `outliers` is absent; see docs/images.md")
    monkeypatch.setenv("OODBENCH_DATA", str(DATA_FOLDER))


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Every test runs in an empty folder with its own cache and data, and git stays local."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OODBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OODBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(illustrations, "MAPPED_UNITS", 12)  # t-SNE would slow every run
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")


@pytest.fixture
def write():
    def write(name, text):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        return path

    return write


@pytest.fixture
def small(write):
    return write("small.yaml", SMALL_SUITE)


@pytest.fixture(scope="session")
def plant_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    write_plant(folder)
    return folder


@pytest.fixture
def plant_folder(plant_files):
    """A small invented data set in NPPAD's layout."""
    return shutil.copytree(plant_files, ob.data_folder() / "nppad" / "Operation_csv_data")


@pytest.fixture
def plant(plant_folder, write):
    return write("plant.yaml", PLANT_SUITE)


@pytest.fixture(scope="session")
def picture_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    write_pictures(folder)
    return folder


@pytest.fixture
def pictures(picture_files, write):
    """An `oms` suite on a small invented image folder."""
    return write("pictures.yaml", PICTURES_SUITE.format(picture_files.as_posix()))


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, map(str, arguments), catch_exceptions=False)


@pytest.fixture
def scorer_file(write):
    """Writes a plugin of one scorer, named `mine`, whose class body is given."""

    def scorer_file(body, name="mine.py", top=""):
        members = "".join(f"    {line}\n" for line in dedent(body).strip().splitlines())
        return write(
            name,
            f"import oodbench as ob\n{top}\nclass Mine(ob.Scorer):\n    name = 'mine'\n{members}"
            "@ob.hookimpl\ndef oodbench_scorers():\n    return [Mine]\n",
        )

    return scorer_file


@pytest.fixture
def encoder_file(write):
    """Writes a plugin of one encoder, named `own`, with one more line in its model's class."""
    text = """
    import torch, oodbench as ob
    class Net(ob.Model):
        def __init__(self, size, classes):
            super().__init__()
            self.head = torch.nn.Sequential(torch.nn.ReLU(True), torch.nn.Linear(size, classes))
            self.unsaved = torch.randn(size)
        def features(self, x): return x.view(len(x), -1, len(self.unsaved))[:, -1].clone()
        {}
    class Own(ob.Encoder):
        name = "own"
        def build(self, shape, classes): return Net(shape[-1], classes)
        def fit(self, model, train, validation): pass
    @ob.hookimpl
    def oodbench_encoders(): return [Own]
    """
    return lambda line="": write("own.py", text.format(line))
