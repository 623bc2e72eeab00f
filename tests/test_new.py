"""`oodbench new`, and the tutorial that starts with it."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import oodbench as ob
from oodbench.folders import shipped_suites
from oodbench.suite_yaml import parse_yaml
from support import cached

TUTORIAL = (Path(__file__).parent.parent / "docs" / "tutorial.md").read_text()


def commands_in(text):
    return [shlex.split(line)[1:] for line in re.findall(r"^ *oodbench .*", text, re.MULTILINE)]


@pytest.mark.parametrize("kind", ["encoder", "calibrator", "dataset", "shift"])
def test_a_new_file_works_with_the_commands_that_it_prints(cli, kind):
    check, run = commands_in(cli("new", kind, "my-idea").stdout)
    assert cli(*check).exit_code == 0
    result = cli(*run, "--seeds", "0", "--only", "msp", "--set", "encoder.steps=30", "--json")
    assert "my-idea" in json.dumps(json.loads(result.stdout)["rows"][0]["settings"])


def test_the_tutorial_puts_a_row_on_the_board_without_retraining(cli, plant_folder):
    brief = ["--seeds", "0", "--set", "dataset.window=6", "--set", "encoder.steps=30"]
    baselines, new, check, run = commands_in(TUTORIAL)[:4]
    code = re.search(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)[1]
    assert len(list(filter(None, code.splitlines()))) < 15
    assert cli(*baselines, *brief).exit_code == 0
    trained, scored = cached("train"), cached("score")

    assert commands_in(cli(*new).stdout) == [check, run]
    assert cli(*check).exit_code == 0
    Path(check[1]).write_text(code)
    assert cli(*check).exit_code == cli(*run, *brief).exit_code == 0
    assert f"| {new[2]} " in Path("leaderboard/README.md").read_text(encoding="utf-8")
    assert (cached("train"), len(cached("score") - scored)) == (trained, 1)


def test_a_new_package_installs_and_passes_its_own_test(cli, small):
    cli("new", "scorer", "My_Idea", "--package")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "./oodbench-my-idea"], check=True
    )
    script = (
        "import pytest, oodbench as ob\n"
        "assert pytest.main(['-q', '-p', 'no:cacheprovider', 'oodbench-my-idea']) == 0\n"
        "report = ob.run('small.yaml', seeds=[0], only=[], add='My_Idea')\n"
        "assert report['My_Idea'].metrics['auroc'].mean > 0.5"
    )
    installed = os.environ | {"PYTHONPATH": "site", "PYTEST_ADDOPTS": ""}
    subprocess.run([sys.executable, "-c", script], env=installed, check=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../up", "a name is"),
        ('a"b', "a name is"),
        ("msp", "already has"),
        ("mine", "already exists"),
    ],
)
def test_nothing_is_overwritten_or_written_elsewhere(cli, write, name, message):
    mine = write("mine.py", "# my work")
    result = cli("new", "scorer", name)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert (list(Path().iterdir()), mine.read_text()) == ([mine], "# my work")


@pytest.mark.parametrize("name", ["none", "random", "ob"])
def test_a_name_that_python_also_uses(cli, small, name):
    (_, file), _ = commands_in(cli("new", "scorer", name).stdout)
    assert not ob.run(small, seeds=[0], plugins=file, add=name).failures
    assert not Path("random.py").exists()


def test_the_schema_takes_the_shipped_suites_and_refuses_slips(cli):
    schema = json.loads(cli("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    assert all(is_valid(parse_yaml(file.read_text(), "")) for file in shipped_suites().values())
    assert is_valid(
        {
            "scorers": ["own", {"name": "own", "x": 1}],
            "calibrator": {"name": "conformal", "alpha": 0.1},
        }
    )
    assert is_valid({"dataset": {"name": "cifar10", "outliers": ["svhn", {"name": "dtd"}]}})
    for scorer in ({"kk": 1}, {"k": 0}, {"grid": {"k": 1}}):
        assert not is_valid({"scorers": [{"name": "knn", **scorer}]})
        assert not is_valid(
            {"scorers": [{"name": "combine", "scorers": [{"name": "knn", **scorer}]}]}
        )
    assert not is_valid({"seed": [0]})
