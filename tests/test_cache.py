import importlib
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import oodbench as ob
from oodbench.folders import cache_folder
from support import cached, load_suite, metrics_of, unit_table

TWO_SCORERS = """
import oodbench as ob

class First(ob.Scorer):
    name = "first"
    def score(self, batch):
        return batch.logits[:, 0] * 1

class Second(ob.Scorer):
    name = "second"
    def score(self, batch):
        return batch.logits[:, 1] * 2

class Third(Second):
    name = "third"

@ob.hookimpl
def oodbench_scorers():
    return [First, Second, Third]
"""


@pytest.mark.parametrize(
    ("before", "after", "reruns"),
    [("* 1", "* 3", 1), ("* 2", "* 3", 2), ("* 1", "* 1  # a comment", 0)],
)
def test_an_edit_reruns_that_scorer_and_nothing_else(small, write, before, after, reruns):
    for text in (TWO_SCORERS, TWO_SCORERS.replace(before, after)):
        plugin = write("two.py", text)
        ob.run(small, seeds=[0], plugins=[plugin], add=["first", "second", "third"])
    assert (len(cached("train")), len(cached("encode")), len(cached("score"))) == (1, 1, 5 + reruns)


@pytest.mark.parametrize(
    ("top", "inside"),
    [
        ("from helper import SIGN", "pass"),
        ("", "from helper import SIGN"),
        ("import middle", "SIGN = middle.helper.SIGN"),
        ("from package import inner", "SIGN = inner.SIGN"),
        ("from lib import space", "SIGN = space.SIGN"),
        ("", "from lib.nested.space import SIGN"),
        ("import sys\nsys.path.append('far')\nfrom away import SIGN", "pass"),
        ("import importlib\nheld = importlib.import_module('helper')", "SIGN = held.SIGN"),
    ],
)
def test_an_edited_helper_changes_the_scores(small, write, scorer_file, top, inside):
    write("middle.py", "import helper")
    for name in ("lib/space.py", "lib/nested/space.py", "far/away.py"):
        write(name, "from helper import SIGN")
    write("package/__init__.py", "")
    write("package/inner.py", "from .deep import SIGN")
    write("package/deep.py", "from helper import SIGN")
    body = f"def score(self, batch):\n    {inside}\n    return SIGN * batch.logits.amax(1)"
    plugin, aurocs = scorer_file(body, top=top), []
    for sign in ("+1", "-1"):
        write("helper.py", f"SIGN = {sign}")
        report = ob.run(small, seeds=[0], plugins=[plugin], add=["mine"])
        aurocs.append(report["mine"].metrics["auroc"].mean)
    assert aurocs[1] == pytest.approx(1 - aurocs[0])
    assert len(cached("train")) == 1


def test_a_helper_that_the_caller_imported_earlier(small, write, scorer_file, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    write("notebook_helper.py", "SIGN = +1")
    theirs = importlib.import_module("notebook_helper")
    write("notebook_helper.py", "SIGN = -1")
    body = "def score(self, batch): return SIGN * batch.logits.logsumexp(1)"
    plugin = scorer_file(body, top="from notebook_helper import SIGN")
    metrics = metrics_of(ob.run(small, plugins=[plugin], add=["mine"]))
    assert metrics["mine"]["auroc"] == pytest.approx(metrics["energy"]["auroc"])
    assert sys.modules.pop("notebook_helper") is theirs


def test_a_late_import_that_was_edited_during_the_run_stores_nothing(small, write, scorer_file):
    write("late.py", "SIGN = -1")
    body = """
    def score(self, batch):
        open("late.py", "w").write("SIGN = 1")
        from late import SIGN
        return SIGN * batch.logits.amax(1)
    """
    report = ob.run(small, plugins=[scorer_file(body)], set={"scorers": ["mine"]})
    assert "late.py was edited during the run" in report.failures["mine"]
    assert not cached("score")


def test_the_file_that_registers_a_class_is_part_of_its_key(write, scorer_file):
    scorer_file("def score(self, batch): return self.sign", "impl.py")

    def key(sign):
        text = f"""
        import oodbench as ob
        from impl import Mine
        Mine.sign = {sign}
        @ob.hookimpl
        def oodbench_scorers():
            return [Mine]
        """
        suite = load_suite("quickstart", plugins=[write("p.py", text)], add=["mine"])
        return suite.methods["mine"].scorer.key()

    assert key(1) == key(1) != key(-1)


def test_a_class_from_a_factory_follows_its_callers_arguments(write):
    def key(sign):
        text = f"""
        import oodbench as ob
        @ob.hookimpl
        def oodbench_scorers():
            return [type("Made", (ob.Scorer,), dict(name="made", score=lambda *_: {sign}))]
        """
        return (
            load_suite("quickstart", plugins=[write("p.py", text)], add=["made"])
            .methods["made"]
            .scorer.key()
        )

    assert key(1) == key(1) != key(-1)


def test_a_file_named_by_a_parameter_is_part_of_the_key(write, scorer_file):
    top = "import pathlib, pydantic\nclass Table(pydantic.BaseModel):\n    file: pathlib.Path"
    plugin = scorer_file("table: Table\ndef score(self, batch): ...", top=top)
    add = [{"name": "mine", "table": {"file": "t.txt"}}]
    suite = load_suite("quickstart", plugins=[plugin], add=add)
    assert suite.methods["mine"].scorer.create().table.file == Path("t.txt").resolve()
    write("t.txt", "1")
    before = suite.methods["mine"].scorer.key()
    write("t.txt", "22")
    assert suite.methods["mine"].scorer.key() != before


def test_a_changed_parameter_reruns_only_what_follows_it(small):
    def counts(**settings):
        ob.run(small, seeds=[0], set=settings)
        return [len(cached(kind)) for kind in ("load", "train", "score", "evaluate")]

    assert counts() == counts() == [1, 1, 2, 2]
    assert counts(calibrator={"alpha": 0.2}) == [1, 1, 2, 4]
    assert counts(scorers=[{"name": "energy", "temperature": 2}]) == [1, 1, 3, 5]
    assert counts(encoder={"dim": 8}) == [1, 2, 5, 7]


def test_random_draws_depend_on_the_seed_alone(small, scorer_file, monkeypatch):
    body = "def score(self, b): return torch.rand(len(b)) + np.random.rand() + random.random()"
    plugin = scorer_file(body, top="import random, torch, numpy as np")
    ob.run(small, plugins=[plugin], set={"scorers": [{"name": "mine", "as": "a"}, "msp"]})
    monkeypatch.setenv("OODBENCH_CACHE", "another")
    torch.manual_seed(5)
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1]  # noqa: NPY002
    ob.run(small, plugins=[plugin], set={"scorers": ["odin", "mine"]}, seeds=[1])
    assert unit_table("mine", 1) == unit_table("a", 1)
    assert unit_table("a", 1)["score"] != unit_table("a", 0)["score"]
    assert torch.get_rng_state().equal(states[0])
    assert random.getstate() == states[1]
    assert (np.random.get_state()[1] == states[2]).all()  # noqa: NPY002


@pytest.mark.parametrize("suffix", [".npy", ".safetensors", ".json", ".parquet"])
def test_cut_short_files_are_made_again(small, suffix):
    expected = metrics_of(ob.run(small, seeds=[0], add=["odin"], out="first"))
    for file in cache_folder().rglob(f"*{suffix}"):
        file.write_bytes(file.read_bytes()[:20])
    add = ["odin", {"name": "odin", "epsilon": 0.01, "as": "new"}]
    report = ob.run(small, seeds=[0], add=add)
    assert not report.failures
    assert metrics_of(report).items() >= expected.items()
    assert unit_table("odin") == unit_table("odin", out=Path("first"))


@pytest.mark.parametrize(
    "arguments", ["--help", "plugins", "leaderboard", "run plant.yaml", "run pictures.yaml"]
)
def test_commands_with_nothing_to_compute_never_import_torch(plant, pictures, arguments):
    ob.run(pictures if "pictures" in arguments else plant)
    command = [sys.executable, "-X", "importtime", "-m", "oodbench", *arguments.split()]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " click\n" in imports
    assert " torch\n" not in imports
