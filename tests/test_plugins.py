import json
import re
from pathlib import Path

import pytest

import oodbench as ob
from oodbench.registry import Registry
from support import cached, unit_table

SCORE = "def score(self, batch): return -batch.logits.amax(1)"

DOCS = Path(__file__).parent.parent / "docs"


def test_the_examples_in_the_docs_run_together(write):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "plugins.md").read_text(), re.DOTALL)
    files = [write(f"example{n}.py", block) for n, block in enumerate(blocks)]
    text = "dataset: blobs\nencoder: linear\nscorers: [margin, centroid, residual]\n"
    text += "calibrator: largest\ntask: oms\nshifts: [negative]"
    report = ob.run(write("own.yaml", text), plugins=files)
    assert not report.failures
    assert report["centroid"].metrics["auroc/d"].mean > 0.9
    assert report["centroid"].metrics["auroc/negative"].mean > 0.9
    (file,) = [file for file in files if "Autoencoder" in file.read_text()]
    for edit, parts in [(("norm(dim=1)", "norm(1, dim=1)"), 1), (("200", "100"), 2)]:
        file.write_text(file.read_text().replace(*edit))
        assert not ob.run("own.yaml", plugins=files).failures
        assert len(cached("part")) == parts
    assert len(cached("score")) == 5
    assert report["margin"].metrics["accuracy"].mean > 0.9


def test_listing(cli, scorer_file):
    plugin = scorer_file(f"__doc__ = 'My idea.'\npower: float = 2\n{SCORE}")
    listing = json.loads(cli("plugins", "--json", "--plugin", plugin).stdout)
    scorers = {found["name"]: found for found in listing["scorers"]}
    assert set(listing) == {"datasets", "encoders", "scorers", "calibrators", "shifts"}
    assert set(scorers) >= {"knn", "msp", "odin", "energy", "mahalanobis", "openmax"}
    assert (scorers["mine"]["summary"], scorers["mine"]["parameters"]) == ("My idea.", {"power": 2})
    assert "conformal-margin" in cli("plugins").stdout
    assert "mine" not in cli("plugins").stdout  # a file never loads just by lying in a folder


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "def score(self, batch): 1 / 0",
            r"ZeroDivisionError: division by zero \(mine.py, line 5\)",
        ),
        ("def score(self, batch): raise SystemExit(0)", "SystemExit"),
        ("def score(self, batch): return batch.logits[:, 0] / 0", "NaN or infinite"),
        ("def score(self, batch): return batch.logits", "one number a sample"),
        ("def score(self, batch): pass", "returned nothing"),
        ("def score(self, batch): return batch.labels", "no attribute 'labels'"),
        ("needs = {'logits'}\ndef score(self, batch): batch.features", "must include 'features'"),
        ("needs = {'layers'}\ndef score(self, batch): batch.layer('hiden.0')", "mean 'hidden.0'"),
    ],
)
def test_a_failing_scorer_fails_only_its_own_row(small, cli, scorer_file, body, message):
    result = cli(
        "run", small, "--plugin", scorer_file(body), "--set", "scorers=[mine, msp]", "--json"
    )
    assert result.exit_code == 1
    assert re.search(f"error: mine failed: seed 0: .*{message}", result.stderr)
    document = json.loads(result.stdout)
    assert [row["method"] for row in document["rows"]] == ["msp"]
    assert [failure["method"] for failure in document["failures"]] == ["mine"]


def test_a_method_that_fails_on_a_later_seed_stores_no_seed(small, scorer_file):
    body = f"def fit(self, train):\n    fits.append(1)\n    assert len(fits) == 1\n{SCORE}"
    report = ob.run(small, plugins=[scorer_file(body, top="fits = []")], add=["mine"])
    assert report.failures["mine"].startswith("seed 1")
    assert "mine" not in Path("leaderboard/README.md").read_text()


def test_a_failing_encoder_fails_every_row(small):
    report = ob.run(small, set={"encoder.learning_rate": 1e30})
    assert set(report.failures) == {"msp", "energy"}
    assert "encoder mlp: FloatingPointError" in report.failures["msp"]


def test_fit_sees_train_and_validation_alone(small, scorer_file):
    body = """
    needs = {"layers", "inputs", "logits"}
    bank: torch.Tensor
    reduce: typing.Callable = torch.amax
    def fit(self, train):
        layers = torch.cat([batch.layer("hidden.0") for batch in train.batches(100)])
        self.sizes = [len(train.labels), len(train.validation.inputs), *layers.shape]
    def score(self, batch):
        assert self.sizes == [268, 52, 268, 32], self.sizes
        return -batch.logits.numpy().max(axis=1)
    """
    report = ob.run(
        small, plugins=scorer_file(body, top="import torch, typing"), add="mine", seeds=[0]
    )
    assert not report.failures
    assert report.to_json()["units"].items() >= {("train", 268), ("validation", 52)}


def test_a_scorer_cannot_spoil_the_next_one(small, scorer_file, monkeypatch):
    body = """
    needs = {"logits", "model", "inputs"}
    def score(self, batch):
        batch.model.head.weight.zero_()
        batch.inputs.zero_()
        torch.set_grad_enabled(False)
        torch.set_default_dtype(torch.float64)
        return batch.logits.zero_()[:, 0]
    """
    plugin = scorer_file(body, top="import torch")
    ob.run(small, plugins=[plugin], set={"scorers": ["mine", "msp", "odin"]})
    monkeypatch.setenv("OODBENCH_CACHE", "another")
    ob.run(small, set={"scorers": ["odin", "msp"]}, out="alone")
    for method in ("msp", "odin"):
        assert unit_table(method, 1) == unit_table(method, 1, Path("alone"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = (", "SyntaxError"),
        ("\n\nimport no_such_thing", r"ModuleNotFoundError.*\(p.py, line 4\)"),
        ("class A(ob.Scorer): pass", "registers nothing"),
        ("@ob.hookimpl\ndef oodbench_scorer(): return []", "did you mean 'oodbench_scorers'"),
        ("@ob.hookimpl\ndef oodbench_scorers(): return [int]", "not a subclass of ob.Scorer"),
        ("@ob.hookimpl\ndef oodbench_scorers(): return ob.Scorer", "must return a list"),
        ("@ob.hookimpl\ndef oodbench_scorers(): return [ob.Scorer]", "needs a `name`"),
    ],
)
def test_a_bad_plugin_file(write, text, message):
    with pytest.raises(ob.InputError, match=f"^p.py: .*{message}"):
        Registry([write("p.py", f"import oodbench as ob\n{text}")])


def test_two_plugins_with_one_name(scorer_file):
    first, second = scorer_file(SCORE, "a.py"), scorer_file(SCORE, "b.py")
    assert Registry([first, first.absolute()]).find("scorers", "mine").cls.name == "mine"
    with pytest.raises(ob.InputError, match=r"a\.py and b\.py each define"):
        Registry([first, second]).find("scorers", "mine")


def test_installed_plugins_load_and_a_broken_one_stops_nothing(write, scorer_file, monkeypatch):
    scorer_file(SCORE, "site/stranger.py")
    write("site/stranger-1.dist-info/METADATA", "Name: stranger\nVersion: 1")
    write("site/stranger-1.dist-info/entry_points.txt", "[oodbench]\na = stranger\nb = missing_one")
    monkeypatch.syspath_prepend(Path("site").absolute())
    registry = Registry()
    assert registry.find("scorers", "mine").origin == "stranger"
    assert len(registry.broken) == 1
    assert "missing_one did not load" in registry.broken[0]


def test_two_plugins_with_a_helper_of_one_name(write, scorer_file):
    for folder in "ab":
        write(f"{folder}/utils.py", "")
        scorer_file(SCORE, f"{folder}/p.py", top="import utils")
    assert Registry([Path("a/p.py")]).components
    assert Registry([Path("b/p.py")]).components
    with pytest.raises(ob.InputError, match="`utils` could mean"):
        Registry([Path("a/p.py"), Path("b/p.py")])


def test_a_syntax_error_in_a_late_import_fails_one_row(small, write, scorer_file):
    write("typo.py", "x = (")
    report = ob.run(small, plugins=scorer_file("def score(self, batch): import typo"), add="mine")
    assert "SyntaxError" in report.failures["mine"]
    assert len(report.rows) == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "def forward(self, x): return -self.head(self.features(x))",
            "must equal head(features(inputs))",
        ),
        ("def features(self, x): return x[:, -1] * self.unsaved", "a parameter or a buffer"),
        ("def run_features(self, rows, window): return rows[: 1 - window]", "must agree"),
    ],
)
def test_a_model_that_would_be_scored_as_another_is_refused(plant, encoder_file, body, message):
    report = ob.run(plant, plugins=encoder_file(body), set={"encoder": "own"}, only="msp")
    assert message in report.failures["msp"]


def test_a_head_that_works_in_place_leaves_the_features_alone(small, encoder_file, scorer_file):
    plugins = [encoder_file(), scorer_file("def score(self, batch): return batch.features.amin(1)")]
    ob.run(small, plugins=plugins, set={"encoder": "own"}, add="mine", seeds=[0])
    assert max(unit_table("mine")["score"]) < 0
