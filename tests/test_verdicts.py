"""What a report and the pages conclude, on real runs and on the committed results."""

import json
from pathlib import Path

import numpy as np
import pytest

import oodbench as ob
from oodbench import results
from oodbench.board.compare import compare
from oodbench.board.overview import overview
from oodbench.board.sections import ranked, section_of
from oodbench.report import Report

COMMITTED = Path(__file__).parents[1] / "leaderboard"
PROJECTION = """
number: int
def fit(self, train):
    self.direction = torch.randn(self.number + 1, train.features.shape[1])[-1] * (self.number > 0)
def score(self, b): return (b.features.double() * self.direction).sum(1)
"""
ODD_SCORES = """
form: int
def score(self, b):
    x = b.logits.double()
    signs = x[:, 0].sign()
    rounding = x.softmax(1).sum(1)
    return [rounding, 1.7e308 * signs, 5e-324 * signs, 1e300 + 0 * signs, 10 ** (300 * signs)][
        self.form
    ]
"""


def committed(suite):
    found, _ = results.read(COMMITTED.glob(f"results/{suite}-{'?' * 8}/*/seed-*.json"))
    return ranked(Report.of(suite, [r for r in found if r.suite == suite], {}, COMMITTED))


def pages():
    return [Path("leaderboard", n).read_text(encoding="utf-8") for n in ("README.md", "index.html")]


def test_a_constant_is_beaten_on_two_seeds_beside_five_random_projections(scorer_file):
    add = {"name": "mine", "grid": {"number": list(range(6))}}
    plugin = scorer_file(PROJECTION, top="import torch")
    report = ob.run("quickstart", seeds=[0, 1], only=["knn"], plugins=plugin, add=add)
    constant = report["mine number=0"]
    assert (constant.metrics["auroc"].mean, report["knn"].tier) == (0.5, 1)
    assert constant.tier > 1
    assert constant.rank_interval[0] > report["knn"].rank_interval[0] == 1
    assert constant.to_json()["rank_interval"] == constant.rank_interval


def test_the_committed_nppad_board_agrees_with_compare():
    report = committed("nppad")
    assert report["timeline"].tier == 1 < report["autoencoder"].tier
    auroc = compare(report, "timeline", "autoencoder")["metrics"]["auroc"]
    assert (auroc["winner"], auroc["interval"][0] > 0) == ("timeline", True)
    assert report["msp"].tier == 1
    assert compare(report, "timeline", "msp")["metrics"]["auroc"]["winner"] is None


def test_real_drift_breaks_the_promise():
    rows = [row for row in committed("nppad-drift").rows if "drift=0.01" in row.method]
    assert {row.promise("0.05") for row in rows if row.method.startswith("scope")} == {"broken"}


def test_intervals_resample_subjects():
    random, y = np.random.default_rng(0), np.repeat([0, 1, 2], 300)
    subjects = np.arange(900) // 30
    x = 2 * np.eye(3)[y] + random.normal(size=(30, 3))[subjects] + random.normal(size=(900, 3)) / 9
    lines = (
        f"{a},{b},{c},{label},s{who}" for (a, b, c), label, who in zip(x, y, subjects, strict=True)
    )
    Path("t.csv").write_text("\n".join(["a,b,c,label,who", *lines]))

    def width(**options):
        dataset = {"name": "table", "path": "t.csv", "known": [0, 1], **options}
        (row,) = ob.run(dataset=dataset, encoder="linear-probe", scorers="mahalanobis").rows
        return np.ptp(row.intervals["auroc"])

    assert width(subject="who") > 4 * width(ignore=["who"])


def test_each_row_has_its_own_accuracy_and_print_has_the_commands_notes(small, cli):
    arguments = {"only": "msp", "seeds": [0], "set": {"encoder.grid": {"dim": [1, 16]}}}
    report = ob.run(small, **arguments)
    printed = cli(
        "run", small, "--only", "msp", "--seeds", 0, "--set", "encoder.grid={dim: [1, 16]}"
    )
    lines = [f"for {row.method}: {row.metrics['accuracy'].mean:.3f}." for row in report.rows]
    assert len({line[-6:] for line in lines}) == 2
    assert all(line in text for line in lines for text in (printed.stdout, str(report), *pages()))
    notes = [line for line in printed.stdout.splitlines() if line.endswith(".")]
    assert len(notes) > 4
    assert set(notes) <= set(str(report).splitlines())


@pytest.mark.parametrize("model", ["train.model", "copy.deepcopy(train.model)"])
def test_a_scorer_that_fine_tunes_its_model_has_that_models_accuracy(small, scorer_file, model):
    body = f"""
    needs = {{"model", "inputs"}}
    def fit(self, train):
        self.tuned = {model}
        for tensor in self.tuned.head.parameters(): tensor.neg_()
    def score(self, batch): return self.tuned(batch.inputs).amax(1)
    """
    report = ob.run(small, plugins=scorer_file(body, top="import copy"), add=["mine", "odin"])
    accuracy = {row.method: row.metrics["accuracy"].mean for row in report.rows}
    assert accuracy["mine"] + 0.2 < accuracy["msp"] == accuracy["odin"]
    assert f"for mine: {accuracy['mine']:.3f}" in str(report)


def test_a_method_with_several_rows_is_not_placed_by_its_best():
    def row(method, auroc):
        settings = {"scorer": {"name": method}}
        return {"method": method, "metrics": {"auroc": auroc}, "tier": 1, "settings": settings}

    rows = [row("knn", 0.99), *(row(name, 0.8) for name in "abcd")]
    rows.append(row("knn", 0.4))
    table = overview([{"title": title, "rows": rows} for title in "xy"])
    assert table.rows[-1] == ["knn", "0.00", "2", *["5 of 5* (mean of 2 rows)"] * 2]


def test_no_scores_stop_the_pages(small, scorer_file, cli):
    add = {"name": "mine", "grid": {"form": list(range(5))}}
    report = ob.run(small, seeds=[0], only=["msp"], plugins=scorer_file(ODD_SCORES), add=add)
    assert (len(report.rows), report.failures) == (6, {})
    assert report["mine form=0"].metrics["auroc"].mean == pytest.approx(0.5, abs=0.1)
    for row in section_of(report)["page"]["rows"]:
        (edges, *_) = (series["x"] for series in row["figures"][0]["series"])
        assert (np.diff(edges[1:]) > 0).all(), row["label"]
    assert cli("leaderboard", "--verify").exit_code == 0
    assert json.dumps(report.to_json(), allow_nan=False)
