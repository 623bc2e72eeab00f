from pathlib import Path

import pytest

import oodbench as ob
from oodbench.folders import shipped_suites
from oodbench.suite import load_suites
from support import cached, load_suite

BOMB = "name: &a0 [x]\n" + "".join(f"k{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
MERGE_BOMB = "name: &a0 {x: 1}\n" + "".join(
    f"k{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12)
)
TEXT_BOMB = f"name: &a {'x' * 50_000}\nplugins: [{'*a,' * 100}]"
LEVELS = list(range(1, 1001))
MANY_RESULTS = f"seeds: {LEVELS[:200]}\nscorers: [{{name: knn, grid: {{k: {LEVELS}}}}}]"
MILLION_ROWS = f"scorers: [{{name: odin, grid: {{epsilon: {LEVELS}, temperature: {LEVELS}}}}}]"
MANY_MEMBERS = f"scorers: [{{name: combine, scorers: [{'msp,' * 10_001}]}}]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scorer: [msp]", "scorer: unknown key 'scorer'; did you mean 'scorers'?"),
        ("scorers: [mahalanobus]", "unknown scorer 'mahalanobus'; did you mean 'mahalanobis'?"),
        ("scorers: [MSP]", "did you mean 'msp'?"),
        ("scorers: [{name: knn, kk: 5}]", "scorers.knn.kk: unknown key 'kk'; did you mean 'k'?"),
        ("scorers: [{name: knn, k: '5'}]", "scorers.knn.k: should be a valid integer, got '5'"),
        ("scorers: [{name: knn, k: true}]", "scorers.knn.k: should be a valid integer"),
        ("scorers: [{name: knn, k: 0}]", "scorers.knn.k: should be greater than or equal to 1"),
        ("scorers: [{name: odin, epsilon: .nan}]", "scorers.odin.epsilon: should be a finite"),
        ("scorers: [{nmae: knn}]", "scorers: needs a `name`, got {'nmae': 'knn'}"),
        ("scorers: [knn, {name: knn, k: 2}]", "scorers.knn: two rows have this name"),
        ("scorers: [{name: msp, as: 3}]", "scorers[0].as: should be a line of text"),
        ("scorers: msp", "scorers: should be a list"),
        ("scorers: []", "scorers: needs at least one scorer"),
        ("encoder: {dimm: 3}", "encoder.dimm: unknown key 'dimm'; did you mean 'dim'?"),
        ("encoder: supcon-tcn", "encoder supcon-tcn: it takes windows"),
        ("encoder:", "encoder: should be a name or a mapping"),
        ("dataset: digit", "dataset: unknown dataset 'digit'; did you mean 'digits'?"),
        ("dataset: {known: [1, 12]}", "dataset.known: unknown class '12'"),
        ("dataset: {known: [1, 1]}", "dataset.known: should not repeat"),
        ("calibrator: {alpha: [0.1, 5]}", "calibrator.alpha: should be less than 1, got 5"),
        ("calibrator: {alpha: 0}", "calibrator.alpha: should be greater than 0"),
        ("seeds: [1, 1]", "seeds: should not repeat a value"),
        ("seeds: [-1]", "seeds: should be greater than or equal to 0"),
        ("task: odd", "task: should be 'ood'"),
        ("name: a\nname: b", "line 3: not valid YAML: found duplicate key"),
        ("name: [a", "not valid YAML"),
        ("name: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("name: &loop [*loop]", "nested at most 64 deep"),
        pytest.param(MERGE_BOMB, "at most 50,000 values", id="merge bomb"),
        pytest.param(TEXT_BOMB, "at most 2,000,000 characters", id="text bomb"),
        pytest.param(f"seeds: {list(range(1001))}", "at most 1000 items", id="seeds"),
        pytest.param(MANY_RESULTS, "200,000 results; the limit is 100,000", id="results"),
        pytest.param(MILLION_ROWS, "1,000,000 rows and candidates", id="grid"),
        pytest.param("shifts: [" + "noise," * 201 + "]", "shifts: the limit is 200", id="shifts"),
        pytest.param(MANY_MEMBERS, "at most 10,000 others", id="members"),
        pytest.param(BOMB, "at most 50,000 values", id="alias bomb"),
        pytest.param("name: " + "[" * 600, "nested at most 64 deep", id="deep nesting"),
    ],
)
def test_a_bad_suite_gives_one_line_before_any_training(small, write, cli, text, message):
    result = cli("run", write("bad.yaml", f"extends: small.yaml\n{text}"))
    (line,) = [line for line in result.stderr.splitlines() if line and "read digits" not in line]
    assert result.exit_code == 2
    assert line.startswith("error: bad.yaml")
    assert message in line
    assert not cached("train")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--only mps", "--only: unknown row 'mps'; did you mean 'msp'?"),
        ("--add odn", "--add: scorers.odn: unknown scorer 'odn'; did you mean 'odin'?"),
        ("--set encoder.dim=big", "--set: encoder.dim: should be a valid integer"),
        ("--set encodr.dim=4", "did you mean 'encoder'?"),
        ("--set scorers.enrgy.temperature=2", "did you mean 'energy'?"),
        ("--set encoder.dim", "write KEY=VALUE"),
        ("--seeds 0,x", "--seeds: seeds: should be a valid integer, got 'x'"),
        ("--plugin none.py", "none.py: no such plugin file"),
        ("--device gpu0", "--device: cannot use 'gpu0'"),
        ("--jobs 0", "--jobs: should be from 1 to 1,024, got 0"),
        ("--jobs 2 --scheduler localhost:1", "do not go together"),
        ("--out small.yaml", "small.yaml: not a folder"),
    ],
)
def test_a_bad_option_gives_one_line(small, cli, options, message):
    result = cli("run", small, *options.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize(("name", "nearest"), [("npad", "nppad"), ("smal.yaml", "small.yaml")])
def test_a_misspelt_suite(small, name, nearest):
    with pytest.raises(ob.InputError, match=f"did you mean '{nearest}'"):
        load_suite(name)


@pytest.mark.parametrize(
    ("need", "message"),
    [("layers", "encoder 'supcon-tcn' gives only features"), ("logit", "did you mean 'logits'")],
)
def test_a_scorer_that_the_encoder_cannot_serve(scorer_file, need, message):
    plugin = scorer_file(f"needs = {{'{need}'}}\ndef score(self, batch): ...")
    with pytest.raises(ob.InputError, match=f"--add: scorers.mine: .*{message}"):
        load_suite("nppad", plugins=[plugin], add=["mine"])


@pytest.mark.parametrize("name", shipped_suites())
def test_shipped_suites_are_valid(name):
    assert {suite.name for suite in load_suites(name)} == {name.removesuffix("-all")}


@pytest.mark.parametrize("ablation", ["inputs", "matrix", "generators"])
def test_an_ablation_starts_from_the_main_suites_trygen(ablation):
    main, other = load_suite("cifar10-oms"), load_suite(f"cifar10-oms-{ablation}")
    assert other.methods["trygen"].scorer == main.methods["trygen"].scorer


def test_extends_merges_parameters_of_the_same_component_only(write):
    text = "extends: nppad\nencoder: {dim: 8, learning_rate: 1e-4}\ncalibrator: conformal"
    suite = load_suite(write("child.yaml", text), overrides={"scorers.scope.k": 9})
    assert suite.encoder.parameters.items() >= {("dim", 8), ("learning_rate", 1e-4)}
    assert suite.calibrator.parameters == {"alpha": [0.01, 0.05, 0.1]}
    assert suite.methods["scope"].scorer.parameters == {"k": 9}
    assert "temperature" not in load_suite("nppad", overrides={"encoder": "mlp"}).encoder.parameters


def test_a_fault_in_a_parent_names_the_parent(write):
    write("parent.yaml", "extends: quickstart\nencoder: {dim: 0}")
    with pytest.raises(ob.InputError, match=r"^parent\.yaml: encoder\.dim"):
        load_suite(write("child.yaml", "extends: parent.yaml\nencoder: {steps: 5}"))


def test_circular_extends(write):
    write("a.yaml", "extends: b.yaml")
    with pytest.raises(ob.InputError, match="would extend itself"):
        load_suite(write("b.yaml", "extends: a.yaml"))


def test_paths_are_relative_to_the_file_that_wrote_them(write, scorer_file):
    scorer_file(
        "table: Path\ndef score(self, batch): ...", "base/mine.py", "from pathlib import Path"
    )
    text = "extends: quickstart\nplugins: [mine.py]\nscorers: [{name: mine, table: t.npy}]"
    write("base/parent.yaml", text)
    scorer = (
        load_suite(write("other/child.yaml", "extends: ../base/parent.yaml")).methods["mine"].scorer
    )
    assert scorer.parameters == {"table": Path("base/t.npy").resolve()}
    assert scorer.settings()["table"].startswith("t.npy#")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_suite_saved_on_windows(encoding):
    Path("s.yaml").write_bytes("extends: quickstart\r\nname: Diviš\r\n".encode(encoding))
    assert load_suite("s.yaml").name == "Diviš"
