import json
import re
from pathlib import Path

import numpy as np
import pytest

import oodbench as ob

OUT = Path("leaderboard")


def page():
    return (OUT / "README.md").read_text(encoding="utf-8")


def ranked():
    """The name and the seed count in each row of the ranking tables."""
    return sorted(
        (row[1], int(row[2]))
        for row in re.finditer(r"^\| (.*) \| \d+ \| (\d+) \| .* to ", page(), re.M)
    )


def test_json_is_strict_and_alone_on_standard_output(small, cli, scorer_file):
    plugin = scorer_file(
        "def score(self, b): print('hi'); return b.logits[:, 0]", top="print('hi')"
    )
    options = ["--plugin", plugin, "--add", "mine", "--set", "calibrator.alpha=[0.001, 0.05]"]
    result = cli("run", small, "--json", "--only", "msp", *options)
    document = json.loads(result.stdout, parse_constant=pytest.fail)
    assert (result.exit_code, document["format"], document["suite"]) == (0, 1, "small")
    assert [row["method"] for row in document["rows"]] == ["msp", "mine"]
    row = document["rows"][0]
    auroc = row["metrics"]["auroc"]
    assert auroc["mean"] == pytest.approx(np.mean(auroc["per_seed"]))
    assert auroc["std"] == pytest.approx(np.std(auroc["per_seed"], ddof=1))
    assert {"auroc/9", "detection_rate@0.05/9", "false_alarm_rate@0.05"} <= set(row["metrics"])
    assert row["thresholds"][0]["0.001"]["value"] is None


def test_the_quickstart(cli):
    result = cli("run", "quickstart")
    assert result.exit_code == 0
    for row in ob.run("quickstart").rows:
        assert row.metrics["auroc"].mean > 0.8
        assert (
            "{:.3f}  {:.3f} to {:.3f}".format(row.metrics["auroc"].mean, *row.intervals["auroc"])
            in result.stdout
        )


def test_a_repeat_changes_no_file(small):
    def files():
        return {file: file.read_bytes() for file in OUT.rglob("*.*")}

    ob.run(small)
    before = files()
    ob.run(small)
    assert files() == before


def test_a_partial_run_never_overwrites_a_fuller_one(small):
    ob.run(small)
    ob.run(small, seeds=[0], only=["msp"])
    assert ranked() == [("energy", 2), ("msp", 2)]
    ob.run(small, seeds=[0], only=["energy"], set={"scorers.energy.temperature": 3})
    assert ranked() == [
        ("energy (scorer.temperature=1.0)", 2),
        ("energy (scorer.temperature=3.0)", 1),
        ("msp", 2),
    ]


def test_a_row_on_another_encoder_says_so(small):
    ob.run(small, only=["msp"])
    ob.run(small, only=["energy"], set={"encoder.dim": 8})
    assert ranked() == [("energy (encoder.dim=8)", 2), ("msp (encoder.dim=16)", 2)]


def test_a_row_never_mixes_two_versions_of_a_file(small, scorer_file, write):
    body = "table: Path\ndef score(self, b): return b.logits[:, int(self.table.read_text())]"
    plugin = scorer_file(body, top="from pathlib import Path")
    for text, seeds in {"0": [0, 1], "1": [0]}.items():
        scorer = {"name": "mine", "table": write("t.txt", text)}
        ob.run(small, plugins=plugin, set={"scorers": []}, add=scorer, seeds=seeds)
    assert ranked() == [("mine", 2), ("mine (variant 2)", 1)]


@pytest.mark.parametrize("change", [{"dataset.known": [0, 1, 3]}, {"version": 2}])
def test_protocols_never_share_a_table(small, change):
    ob.run(small, only=["msp"])
    ob.run(small, only=["msp"], set=change)
    assert page().count("## small") == 2
    assert ranked() == [("msp", 2), ("msp", 2)]


def test_names_stay_text_and_stay_inside_the_folder(small, cli):
    names = ["<script>", "a|b_c%", "[red]x[/]", "../../up", "1e3", "A", "a"]
    scorers = json.dumps([{"name": "msp", "as": name} for name in names])
    result = cli("run", small, "--set", f"scorers={scorers}", "--set", "name=../<b>")
    assert all(name in result.stdout for name in names)
    escaped = ["&lt;script&gt;", r"a\|b\_c%", r"\[red\]x\[/\]", "../../up", "1e3", "A", "a"]
    assert [name for name, _ in ranked()] == sorted(escaped)
    assert "## ../&lt;b&gt;" in page()
    assert len(list(OUT.glob("results/*/*/seed-0.json"))) == len(names)


def test_a_users_own_readme_is_never_replaced(small, cli, write):
    readme = write("README.md", "Mine")
    for arguments in (["run", small, "--out", "."], ["leaderboard", "."]):
        result = cli(*arguments)
        assert result.exit_code == 2
        assert "not written by oodbench" in result.stderr
    assert readme.read_text() == "Mine"


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"seed"', "", "damaged"),
        ('"auroc"', '"other"', "damaged"),
        ('"format": 2', '"format": 3', "not in result format 1 or 2"),
    ],
)
def test_an_unreadable_result_is_reported_without_hiding_the_rest(
    small, cli, before, after, message
):
    ob.run(small)
    (file,) = OUT.glob("results/*/msp-*/seed-1.json")
    file.write_text(file.read_text().replace(before, after))
    result = cli("leaderboard")
    assert result.exit_code == 1
    assert f"{file}: {message}" in result.stderr
    assert ranked() == [("energy", 2), ("msp", 1)]


def test_an_empty_folder_has_no_leaderboard(cli):
    assert cli("leaderboard").exit_code == 2
