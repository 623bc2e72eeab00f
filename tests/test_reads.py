"""What a plugin really reads decides its row: a changed input never gives the old figure."""

import json
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import oodbench as ob
from oodbench.choice import Choice
from oodbench.folders import cache_folder
from oodbench.noting import with_reads_noted
from oodbench.toolkit import checkpoints
from oodbench_vision.encoders import Timm
from support import COMMAND, cached, metrics_of

TOP = """
import functools, glob, importlib, json, os, runpy, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np, pandas as pd, pyarrow.parquet as pq
@functools.cache
def remembered(): return json.loads(Path("sign.json").read_text())
"""
CACHED = {
    "a file": 'json.load(open("sign.json"))',
    "a file beside it": 'int((Path(__file__).parent / "sign.json").read_text())',
    "a file read once": "remembered()",
    "a file read by a library": 'float(np.loadtxt("sign.json"))',
    "a file read in a thread": 'ThreadPoolExecutor().submit(np.loadtxt, "sign.json").result() * 1',
    "a file that text names": "int(open(self.file).read())",
    "a file that may be absent": '-1 if Path("flags/negate").exists() else 1',
    "a folder's listing": '-1 if os.listdir("flags") else 1',
    "a pattern": '-1 if glob.glob("*/negate") else 1',
    "a script": 'runpy.run_path("sign.py")["SIGN"]',
    "a variable": 'int(os.environ["SIGN"])',
    "a copy of the variables": '-1 if "NEGATE" in os.environ.copy() else 1',
    "a variable that may be unset": '-1 if os.getenv("NEGATE") else 1',
}
NEVER_CACHED = {
    "a computed import": 'importlib.import_module("si" + "gn").SIGN',
    "a compiled reader": 'pq.read_table("sign.parquet")["sign"][0].as_py()',
    "pandas' Parquet reader": 'int(pd.read_parquet("sign.parquet").sign[0])',
    "a program": 'int(subprocess.check_output([sys.executable, "-S", "sign.py", "print"]))',
}


@pytest.fixture
def set_sign(write, monkeypatch):
    """Puts the sign everywhere that the scorers above look."""

    def set_sign(sign):
        write("sign.json", f"{sign:2}")
        write("sign.py", f"import sys\nSIGN = {sign:2}\nif 'print' in sys.argv: print(SIGN)")
        pq.write_table(pa.table({"sign": [sign]}), "sign.parquet")
        write("flags/negate", "")
        monkeypatch.setenv("SIGN", str(sign))
        monkeypatch.setenv("NEGATE", "1")
        if sign > 0:
            Path("flags/negate").unlink()
            monkeypatch.delenv("NEGATE")

    return set_sign


def aurocs(small, **options):
    report = ob.run(small, **{"scorers": "mine"} | options)
    assert not report.failures
    return metrics_of(report)["mine"]["auroc"]


def opposite(figures):
    assert all(abs(figure - 0.5) > 0.01 for figure in figures)
    return pytest.approx([1 - figure for figure in figures])


@pytest.mark.parametrize("way", CACHED | NEVER_CACHED)
def test_a_changed_input_gives_the_new_figure(small, scorer_file, set_sign, way):
    body = f"""
    file: str = "{"sign.json" if "text names" in way else ""}"
    def preflight(self): {"remembered()" if "once" in way else "pass"}
    def fit(self, train): self.sign = {(CACHED | NEVER_CACHED)[way]}
    def score(self, batch): return self.sign * batch.logits.amax(1)
    """
    plugin, seeds = scorer_file(body, top=TOP), [0, 1] if "once" in way else [0]
    set_sign(1)
    before = aurocs(small, plugins=plugin, seeds=seeds)
    set_sign(-1)
    assert aurocs(small, plugins=plugin, seeds=seeds) == opposite(before)
    set_sign(1)
    assert aurocs(small, plugins=plugin, seeds=seeds) == before
    assert len(cached("score")) == len(seeds) * (2 if way in CACHED else 3)
    assert len(cached("train")) == len(seeds)


@pytest.mark.parametrize("way", ["a file", "a variable"])
def test_so_does_one_that_is_read_on_import(small, scorer_file, set_sign, write, way):
    write("settings.py", f"import json, os\nSIGN = {CACHED[way]}")
    body = "def score(self, batch): return SIGN * batch.logits.amax(1)"
    plugin, figures = scorer_file(body, top="from settings import SIGN"), []
    for sign in (1, -1, 1):
        set_sign(sign)
        figures.append(aurocs(small, plugins=plugin, seeds=[0]))
    assert figures[0] == figures[2] == opposite(figures[1])
    assert len(cached("score")) == 2


def test_and_one_that_a_hook_reads(small, write, set_sign):
    text = """
    import oodbench as ob
    @ob.hookimpl
    def oodbench_scorers():
        sign = int(open("sign.json").read())
        score = lambda self, batch: sign * batch.logits.amax(1)
        return [type("Mine", (ob.Scorer,), {"name": "mine", "score": score})]
    """
    set_sign(1)
    before = aurocs(small, plugins=write("mine.py", text), seeds=[0])
    set_sign(-1)
    assert aurocs(small, plugins="mine.py", seeds=[0]) == opposite(before)


def test_and_one_that_a_notebook_remembers(small, set_sign, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    cell = "import oodbench as ob\nclass Mine(ob.Scorer):\n    name = 'mine'\n"
    cell += "    def score(self, batch): return remembered() * batch.logits.amax(1)"
    exec(compile(TOP + cell, "<ipython-input-1>", "exec"), vars(notebook))
    set_sign(1)
    before = aurocs(small, scorers=notebook.Mine)
    set_sign(-1)
    assert aurocs(small, scorers=notebook.Mine) == opposite(before)


def test_a_worker_that_finds_another_value_on_import_does_not_spoil_the_cache(small, scorer_file):
    top = "import os\nSIGN = 1 if os.environ.get('PYTHONPATH') == 'client' else -1"
    plugin = scorer_file("def score(self, b): return SIGN * b.logits.amax(1)", top=top)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", "client")  # which a worker gets otherwise
        in_worker = aurocs(small, plugins=plugin, jobs=2, seeds=[0])
        assert aurocs(small, plugins=plugin, seeds=[0]) == opposite(in_worker)


def test_a_worker_notes_its_reads_too(small, scorer_file, set_sign):
    plugin = scorer_file("def score(self, b): return remembered() * b.logits.amax(1)", top=TOP)
    set_sign(1)
    before = aurocs(small, plugins=plugin, jobs=2, seeds=[0])
    set_sign(-1)
    assert aurocs(small, plugins=plugin, seeds=[0]) == opposite(before)


def test_what_an_encoder_reads_reaches_every_later_stage(small, encoder_file, set_sign):
    forward = "def predict(self, x): return x.new_full((len(x),), SIGN()).long()"
    plugin = encoder_file(forward)
    plugin.write_text("SIGN = lambda: int(open('sign.json').read()) + 1\n" + plugin.read_text())
    predicted = []
    for sign in (1, -1):
        set_sign(sign)
        report = ob.run(small, plugins=plugin, encoder="own", seeds=[0], only="msp")
        predicted.append({*report.unit_frame("msp").prediction})
    assert predicted == [{2}, {0}]


def test_a_copy_of_a_plugin_reads_the_file_beside_itself(small, scorer_file, write):
    body = f"def score(self, b): return {CACHED['a file beside it']} * b.logits.amax(1)"
    figures = []
    for folder, sign in {"a": "1", "b": "-1"}.items():
        write(f"{folder}/sign.json", sign)
        plugin = scorer_file(body, f"{folder}/mine.py", top=TOP)
        figures.append(aurocs(small, plugins=plugin, seeds=[0]))
    assert figures[0] == opposite(figures[1])


def test_a_folder_that_text_names_counts_for_a_built_in_too(write):
    def read():
        reads = {}
        with_reads_noted(lambda: None, Choice.of(Timm(model="local-dir:saved")), reads)
        return reads

    write("saved/model.safetensors", "one")
    before = read()
    assert read() == before
    write("saved/model.safetensors", "other")
    assert read() != before


def test_a_log_that_the_plugin_writes_is_no_input(small, scorer_file):
    body = """
    def score(self, batch):
        with open("log", "a" if os.path.exists("log") else "w") as log: log.write("scored")
        return batch.logits.amax(1)
    """
    plugin = scorer_file(body, top="import os")
    aurocs(small, plugins=plugin)
    logged = Path("log").read_text()
    aurocs(small, plugins=plugin)
    assert Path("log").read_text() == logged


@pytest.mark.parametrize("save", ["torch.save", "saved_unseen"])
def test_nor_is_a_checkpoint_that_it_saves_and_loads(small, scorer_file, save):
    body = f"""
    def fit(self, train):
        {save}(train.logits.mean(0), "best.pt")
        self.mean = torch.load("best.pt")
    def score(self, batch): return (batch.logits - self.mean).amax(1)
    """
    plugin = scorer_file(body, top="import torch\nsaved_unseen = torch.serialization.save")
    assert aurocs(small, plugins=plugin) == aurocs(small, plugins=plugin)
    assert len(cached("score")) == (2 if save == "torch.save" else 4)


def test_what_an_installed_plugin_reads_on_import(small, scorer_file, write, set_sign, monkeypatch):
    body = "def score(self, batch): return SIGN * batch.logits.amax(1)"
    scorer_file(body, "site/own_plugin.py", top="SIGN = int(open('sign.json').read())")
    write("site/own-1.dist-info/METADATA", "Name: own\nVersion: 1\n")
    write("site/own-1.dist-info/entry_points.txt", "[oodbench]\nown = own_plugin\n")
    monkeypatch.syspath_prepend(Path("site").absolute())
    figures = []
    for sign in (1, -1):
        set_sign(sign)
        figures.append(aurocs(small, seeds=[0]))
        del sys.modules["own_plugin"]  # as in a new process
    assert figures[0] == opposite(figures[1])


def test_a_file_that_changes_between_seeds_fails_the_row(small, scorer_file, set_sign):
    body = """
    def fit(self, train):
        self.sign = int(open("sign.json").read())
        with unobserved():  # as if somebody else did it
            Path("sign.json").write_text("-1")
    def score(self, batch): return self.sign * batch.logits.amax(1)
    """
    set_sign(1)
    top = "from pathlib import Path\nfrom oodbench.observing import unobserved"
    report = ob.run(small, plugins=scorer_file(body, top=top), scorers="mine")
    assert "sign.json changed while the row was reading it" in report.failures["mine"]


def test_a_checkpoint_from_another_version_of_a_file_is_not_taken_up(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    steps = []
    for state in ("old", "old", "new"):
        with checkpoints.kept_in(tmp_path / "kept", {"file:settings.json": state}):
            steps.append(list(checkpoints.resumable(2, torch.nn.Linear(1, 1))))
    assert steps == [[0, 1], [], [0, 1]]


def test_a_changed_library_makes_another_variant(small, scorer_file, write, monkeypatch):
    def install(version, sign):
        write("site-packages/signs/__init__.py", f"from .inner import *\n__version__ = {version!r}")
        write("site-packages/signs/inner.py", "from deeper.part import SIGN")
        write("site-packages/deeper/__init__.py", "")
        write("site-packages/deeper/part.py", f"SIGN = {sign}")

    def figures(seeds):
        options = ["--plugin", plugin, "--set", "scorers=[mine]", "--seeds", seeds, "--json"]
        (row,) = json.loads(subprocess.check_output([*COMMAND, "run", small, *options]))["rows"]
        return row["metrics"]["auroc"]["per_seed"]

    monkeypatch.setenv("PYTHONPATH", "site-packages", prepend=":")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    plugin = scorer_file(
        "def score(self, b): return signs.SIGN * b.logits[:, 0]", top="import signs"
    )
    install("1.0", "+1")
    before = figures("0,1")
    install("2.0", "-1")
    assert figures("1") == opposite(before[1:])
    page = Path("leaderboard/README.md").read_text()
    assert f"{sum(before) / 2:.3f} (" in page
    assert "mine (variant 2) differs from mine in signs 2.0 against 1.0" in page
    # With the version as it was, one submodule of the library that it imports is patched.
    Path("site-packages/deeper/part.py").write_text("SIGN = +1")
    assert figures("1") == before[1:]


@pytest.mark.parametrize("kind", ["load", "train", "encode", "score", "evaluate", "section"])
def test_a_zeroed_cache_file_is_made_again(small, kind):
    expected = metrics_of(ob.run(small, seeds=[0], scorers=["msp", "odin"], out="first"))
    for file in cache_folder().glob(f"{kind}/*/*"):
        if file.name != "record.json":
            content = file.read_bytes()
            kept = 128 if file.suffix == ".npy" else 0  # with its header, it would still open
            file.write_bytes(content[:kept].ljust(len(content), b"\0"))
    options = {"calibrator": {"alpha": [0.05, 0.2]}} if kind == "score" else {}
    again = [{"name": "combine", "scorers": ["msp", "odin"], "as": "both"}]
    report = ob.run(small, seeds=[0], scorers=["msp", "odin", *again], out="first", **options)
    assert not report.failures
    assert all(metrics_of(report)[n]["auroc"] == expected[n]["auroc"] for n in expected)
    assert report.unit_frame("both").score.nunique() > 100


def test_the_annotations_of_python_3_14_leave_a_class_cacheable():
    def key():
        class Mine(ob.Scorer):
            name = "mine"
            power: float = 1.0

            def score(self, batch): ...

        # From 3.14, a class holds a function that encloses the class's whole namespace.
        namespace = {"unreadable": sys.stdin}
        Mine.__annotate_func__ = getattr(Mine, "__annotate_func__", lambda _: namespace and {})
        return Choice.of(Mine()).key()

    assert key() == key()


@pytest.mark.parametrize(
    "scaled",
    [
        "(s - s.min()) / (s.max() - s.min())",
        "s - s.mean()",
        "s.argsort().argsort() / len(s)",
        "s / len(s)",
        "(s - s.mean()) / s.std() + s.clone().normal_()",
        "s + s.roll(1)",
    ],
)
def test_a_score_that_depends_on_its_batch_fails_the_row(small, scorer_file, scaled):
    body = f"def score(self, batch):\n    s = -batch.logits.logsumexp(1)\n    return {scaled}"
    report = ob.run(small, seeds=[0], plugins=scorer_file(body), add="mine")
    assert "changes with the rest of its batch" in report.failures["mine"]
    assert len(report.rows) == 2


@pytest.mark.parametrize(
    "score",
    [
        "torch.rand(len(batch))",
        "torch.randint(2, (len(batch),))",
        "torch.randn(len(batch)).exp() ** 3",
        "batch.logits.amax(1) + 0.1 * torch.randn(len(batch))",
        "torch.cdist(batch.features, self.bank).amin(1)",
        "torch.rand(len(batch), generator=torch.Generator().manual_seed(0))",
        "torch.rand(len(batch), generator=GENERATOR)",
        "torch.zeros(len(batch))",
    ],
)
def test_noise_and_rounding_do_not(small, scorer_file, score):
    top = "import torch\nGENERATOR = torch.Generator()"
    body = f"def fit(self, t): self.bank = t.features\ndef score(self, batch): return {score}"
    assert len(aurocs(small, plugins=scorer_file(body, top=top))) == 2
