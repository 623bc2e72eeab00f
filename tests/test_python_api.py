"""`ob.run` with objects, as from a notebook."""

import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest

import oodbench as ob
from oodbench_baselines.energy import Energy
from oodbench_baselines.mlp import Mlp
from oodbench_datasets.digits import Digits
from support import cached, metrics_of

CELL = """
import functools, torch, oodbench as ob
weights = torch.tensor([1.0, 1.0, 1.0])
@functools.cache
def column(): return 0
class Scaled:
    def __init__(self, f): functools.update_wrapper(self, f); self.by = 1
    def __call__(self, x): return self.by * self.__wrapped__(x)
scaled = Scaled(torch.clone)
class Mine(ob.Scorer):
    name = "mine"
    needs = {"logits", "features"}
    power: float = 1.0
    @staticmethod
    def sign(): return -1
    def score(self, batch):
        ranked = scaled(batch.logits * weights).sort(1, True).values
        return self.sign() * ranked[:, column()] * self.power
"""


@pytest.fixture
def notebook(monkeypatch):
    """Runs a cell in a `__main__` that has no file."""
    main = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    return lambda cell: exec(compile(cell, "<ipython-input-1>", "exec"), vars(main)) or main


def test_objects_give_the_rows_that_their_names_do(small):
    report = ob.run(
        dataset=Digits(known=list(np.arange(3))),
        encoder=Mlp(steps=30, dim=16, hidden=[32]),
        scorers=["msp", Energy, {"name": Energy(temperature=9), "as": "hot"}],
        seeds=range(2),
    )
    scored, by_name = cached("score"), metrics_of(ob.run(small))
    assert {row: metrics_of(report)[row] for row in by_name} == by_name
    assert cached("score") == scored
    assert (report.suite, report["hot"].results[0].settings["scorer"]["temperature"]) == (
        "digits",
        9,
    )


@pytest.mark.parametrize(
    ("before", "after", "reruns"),
    [
        ("import", "# A comment\nimport", False),
        ("weights = ", "unrelated = 1\nweights = ", False),
        ("1.0, 1.0]", "1.0, 2.0]", True),
        ("return 0", "return 1", True),
        ("self.by = 1", "self.by = -1", True),
        ("return -1", "return 1", True),
        ("sort(1, True)", "sort(1, False)", True),
    ],
)
def test_a_notebooks_class_reruns_when_anything_that_it_uses_changes(
    small, notebook, before, after, reruns
):
    first = ob.run(small, seeds=[0], scorers=notebook(CELL).Mine)
    second = ob.run(small, seeds=[0], scorers=notebook(CELL.replace(before, after, 1)).Mine())
    assert (metrics_of(first) != metrics_of(second)) == reruns
    assert (len(cached("score")), len(cached("train"))) == (1 + reruns, 1)


def test_a_scripts_class_has_the_same_key_in_each_process(write):
    script = write(
        "script.py", CELL + "from oodbench.choice import Choice\nprint(Choice.of(Mine()).key())"
    )
    assert len({subprocess.check_output([sys.executable, script]) for _ in range(2)}) == 1


def test_an_enclosed_variable_and_a_module_edited_after_import(small, write, monkeypatch):
    def made(sign):
        class Made(ob.Scorer):
            name = "mine"

            def score(self, batch):
                return sign * batch.logits.amax(1)

        return Made

    def auroc(**options):
        return ob.run(small, seeds=[0], **options)["mine"].metrics["auroc"].mean

    assert auroc(scorers=made(1)) + auroc(scorers=made(-1)) == pytest.approx(1)
    monkeypatch.syspath_prepend(".")
    text = CELL + "@ob.hookimpl\ndef oodbench_scorers(): return [Mine]"
    write("idea.py", text)
    old = __import__("idea").Mine
    write("idea.py", text.replace("return -1", "return 1"))
    assert auroc(scorers=old) + auroc(plugins="idea.py", scorers="mine") == pytest.approx(1)
    del sys.modules["idea"]


def test_state_that_would_be_lost_is_refused(small, notebook):
    scorer = notebook(CELL).Mine()
    scorer.bank = [1, 2]
    with pytest.raises(ob.InputError, match="holds 'bank', which is no parameter"):
        ob.run(small, add=scorer)
    with pytest.raises(ob.InputError, match=r"not a subclass of ob\.Encoder"):
        ob.run(small, encoder=Energy)


def test_an_error_shows_the_line_of_the_cell(small, notebook):
    report = ob.run(small, seeds=[0], add=notebook(CELL.replace("return -1", "return 1 / 0")).Mine)
    assert "division by zero (<ipython-input-1>, line 15)" in report.failures["mine"]
    assert "mine failed" in repr(report)


def test_data_frames(small):
    report = ob.run(small)
    frame, units = report.to_frame(), report.unit_frame("msp")
    assert frame.query("method == 'msp'").auroc.tolist() == report["msp"].metrics["auroc"].per_seed
    assert frame["encoder.dim"].tolist() == [16] * 4
    tested = units.query("seed == 1 and role == 'test' and label == -1")
    assert (tested.p_value <= 0.05).mean() == report["msp"].metrics["detection_rate@0.05"].per_seed[
        1
    ]
