"""Where a run's results go among stored ones: what is kept, joined, replaced or set apart."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import oodbench as ob
from oodbench import provenance
from oodbench.board.pages import stored
from oodbench.board.verify import verify
from oodbench.labels import labelled
from oodbench.stage import harness_code

OUT = Path("leaderboard")
RELEASED = Path(__file__).parent / "stored"


def board():
    """Each row's name and seeds, for each table. Every result must also verify."""
    assert verify(OUT)[1] == []
    return [{label: row.seeds for label, row in labelled(table)} for table in stored(OUT)[0]]


def files(pattern="*.*"):
    return {file: file.read_bytes() for file in OUT.rglob(pattern)}


@pytest.fixture
def run(small, scorer_file):
    def run(score, seeds=(0, 1), name="mine.py", members=""):
        body = f"{members}\ndef score(self, batch): return {score}"
        plugin = scorer_file(body, name, top="import os, torch")
        report = ob.run(small, plugins=plugin, scorers="mine", seeds=seeds)
        assert not report.failures
        return report

    return run


@pytest.fixture
def change_harness(monkeypatch):
    def change_harness():
        other = replace(harness_code(), source="f" * 64)
        monkeypatch.setattr(provenance, "harness_code", lambda: other)
        monkeypatch.setenv("OODBENCH_CACHE", "another cache")

    return change_harness


def test_a_rerun_of_a_released_result_changes_nothing_and_new_seeds_join_it():
    shutil.copytree(RELEASED, OUT)
    before = files("seed-*")
    report = ob.run("quickstart", only="msp", seeds=[0])
    assert files("seed-*") == before
    assert len(report.unit_frame("msp")) > 900
    ob.run("quickstart", only="msp", seeds=[1])
    assert files("seed-0*") == before
    assert board() == [{"msp": [0, 1]}]


def test_a_change_to_the_harness_alone_changes_no_file_and_renames_nothing(small, change_harness):
    ob.run(small)
    before = files()
    change_harness()
    ob.run(small)
    assert files() == before
    report = ob.run(small, seeds=[2], add="gen")
    assert report["msp"].seeds == [2]
    assert board() == [{"msp": [0, 1, 2], "energy": [0, 1, 2], "gen": [2]}]


def test_an_edit_that_only_rounds_otherwise_changes_no_file(run):
    run("batch.logits[:, 0].double()")
    before = files()
    run("batch.logits[:, 0].double() / 3 * 3")
    assert files() == before


def test_an_edit_that_keeps_the_order_but_not_the_scores_is_stored(run):
    first = run("batch.logits[:, 0]").unit_frame("mine").score
    assert (run("2 * batch.logits[:, 0]").unit_frame("mine").score == 2 * first).all()
    assert board() == [{"mine": [0, 1]}]


def test_only_the_seeds_that_disagree_are_replaced(run):
    run(
        "batch.logits[:, 0]",
        members="def fit(self, train): train.record('m', train.features.sum())",
    )
    (first, _) = stored(OUT)[0][0].rows[0].results
    before = files("seed-0*")
    members = "def fit(self, train): train.record('m', m := train.features.sum()); self.m = m"
    report = run(f"batch.logits[:, int(self.m != {first.scorer_report['m']})]", members=members)
    assert files("seed-0*") == before
    assert board() == [{"mine": [0, 1]}]
    assert stored(OUT)[0][0].rows[0].metrics == report["mine"].metrics


def test_a_newly_recorded_figure_is_stored(run):
    run("batch.logits[:, 0]")
    run("batch.logits[:, 0]", members="def fit(self, train): train.record('size', len(train))")
    assert all("size" in result.scorer_report for result in stored(OUT)[0][0].rows[0].results)


def test_an_edited_method_replaces_itself_once_it_has_all_the_seeds(run):
    run("batch.logits[:, 0]")
    run("batch.logits[:, 1]", [0])
    assert board() == [{"mine": [0, 1], "mine (variant 2)": [0]}]
    assert "differs from mine in its scorer's code" in (OUT / "README.md").read_text()
    run("batch.logits[:, 1]", [1])
    assert board() == [{"mine": [0, 1]}]
    assert stored(OUT)[0][0].rows[0].metrics == run("batch.logits[:, 1]")["mine"].metrics
    assert len(files("seed-*.parquet")) == len(list(OUT.glob("*/*/units/*"))) == 2


@pytest.mark.parametrize("seeds", [[1], [2]], ids=["a stored seed", "a new seed"])
def test_a_row_never_averages_two_values_of_a_variable(run, monkeypatch, seeds):
    for column, own in {"0": [0, 1], "1": seeds}.items():
        monkeypatch.setenv("COLUMN", column)
        run("batch.logits[:, int(os.environ['COLUMN'])]", own)
    assert board() == [{"mine": [0, 1], "mine (variant 2)": seeds}]


@pytest.mark.parametrize("second", ["theirs.py", "theirs/mine.py"])
def test_no_run_deletes_the_results_of_another_file(run, second):
    run("batch.logits[:, 0]")
    before = files("seed-*")
    run("batch.logits[:, 1]", name=second)
    latest = run("batch.logits[:, 2]", name=second)
    assert files("seed-*").items() >= before.items()
    assert board() == [{"mine": [0, 1], "mine (variant 2)": [0, 1]}]
    assert dict(labelled(stored(OUT)[0][0]))["mine (variant 2)"].metrics == latest["mine"].metrics


def test_nor_those_of_another_files_estimator(small, write):
    for owner, sign in {"alice": "-", "bob": "-2 *"}.items():
        text = f"""
        class Own:
            def fit(self, x): self.mean = x.mean(0)
            def score_samples(self, x): return {sign} abs(x - self.mean).sum(1)
        """
        estimator = f"{write(f'{owner}/own.py', text)}:Own"
        ob.run(small, scorers={"name": "sklearn", "estimator": estimator}, seeds=[0])
    assert board() == [{"sklearn": [0], "sklearn (variant 2)": [0]}]


def test_a_program_whose_output_has_changed_makes_another_variant(run, write):
    members = "def fit(self, train): self.column = int(os.popen('cat column').read())"
    for seed in (0, 1):
        write("column", str(seed))
        run("batch.logits[:, self.column]", [seed], members=members)
    assert board() == [{"mine": [0], "mine (variant 2)": [1]}]


def test_no_file_replaces_a_released_result_which_names_no_file(scorer_file):
    shutil.copytree(RELEASED, OUT)
    body = "def score(self, batch): return batch.logits[:, 0]"
    plugin = scorer_file(body)
    plugin.write_text(plugin.read_text().replace("name = 'mine'", "name = 'own'"))
    ob.run("quickstart", plugins=plugin, scorers={"name": "own", "as": "msp"}, seeds=[0])
    assert sorted(board()[0].values()) == [[0], [0]]


def test_a_new_parameter_at_its_default_is_the_same_row(run):
    run("batch.logits[:, 0]")
    run("batch.logits[:, self.column]", members="column: int = 1")
    assert board() == [{"mine": [0, 1]}]


@pytest.mark.parametrize("order", [1, -1], ids=["grid first", "grid last"])
def test_a_value_of_a_grid_is_listed_once(small, order):
    for encoder in [{"grid": {"steps": [20, 30]}}, {"steps": 30}][::order]:
        report = ob.run(small, only="msp", seeds=[0], set={"encoder": encoder})
        assert all(len(report.unit_frame(row.method)) for row in report.rows)
    assert sorted(re.search(r"steps=(\d+)", name)[1] for name in board()[0]) == ["20", "30"]


def test_a_row_on_another_model_keeps_its_name_and_a_note_says_so(small, encoder_file):
    lines = {
        "msp": "",
        "energy": "unused = 1",
        "gen": "def predict(self, x): return x.argmin(1) % 3",
    }
    for row, line in lines.items():
        ob.run(small, scorers=row, plugins=encoder_file(line), encoder="own")
    assert board()[0].keys() == lines.keys()
    (note,) = re.findall(r".* ran on another model .*", (OUT / "README.md").read_text())
    assert "gen" in note


def test_under_oms_another_model_is_another_protocol(pictures, write, change_harness):
    text = """
    import oodbench as ob
    from oodbench_baselines.mlp import Mlp
    class Own(Mlp):
        name = "own"
        def fit(self, *data):
            {}
            return super().fit(*data)
    @ob.hookimpl
    def oodbench_encoders(): return [Own]
    """

    def run(line, scorer):
        plugin = write("own.py", text.format(line))
        return ob.run(
            pictures, plugins=plugin, encoder="own", scorers=scorer, set={"encoder.steps": 40}
        )

    first = run("pass", "msp")
    change_harness()
    assert run("unused = 1", "energy").rows[0].protocol == first.rows[0].protocol
    weaker = run("self.steps = 2", "msp")
    assert weaker.to_json()["groups"] != first.to_json()["groups"]
    assert sorted(map(sorted, board())) == [["energy", "msp"], ["msp"]]


def test_a_result_names_no_folder_and_no_variable(run, monkeypatch):
    monkeypatch.setenv("TOKEN", "0")
    run("batch.logits[:, int(os.environ['TOKEN'])]", name="private/mine.py")
    for content in files("*.json").values():
        assert json.loads(content)["format"] == 2
        assert not re.search(rf"private|TOKEN|{re.escape(Path.cwd().name)}", content.decode())
