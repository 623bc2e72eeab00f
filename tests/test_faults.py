"""After each fault, no finished work is lost, and the results are an undisturbed run's."""

import json
import os
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

import oodbench as ob
from support import COMMAND, cached, stored_figures, wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it forks, and sends signals")
HANGS = """
def score(self, batch):
    Path(f"scoring.{os.getpid()}").touch()
    while Path("hang").exists():
        time.sleep(0.01)
    return -batch.logits.amax(1)
"""


@pytest.fixture
def undisturbed(small, monkeypatch):
    def undisturbed(**options):
        with monkeypatch.context() as patch:
            patch.setenv("OODBENCH_CACHE", "own cache")
            assert not ob.run(small, out="undisturbed", **options).failures
        return stored_figures("undisturbed")

    return undisturbed


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("kill", -9, ""),
        ("interrupt", 130, "Stopped. What was finished is kept"),
        ("full", 2, "No space left on device. What was finished is kept"),
        ("limit", 2, "File too large. What was finished is kept"),
    ],
)
def test_a_run_that_is_stopped_again_and_again(small, undisturbed, fault, status, message):
    script = Path(__file__).with_name("disturbing.py")
    command = [sys.executable, script, fault, "0", "run", small, "--out", "out"]
    *stopped, last = history = json.loads(subprocess.check_output(command))
    assert len(stopped) >= 5
    assert [run["status"] for run in history] == [status] * len(stopped) + [0], last["said"]
    assert all(message in run["said"] and "Traceback" not in run["said"] for run in stopped)
    for before, after in pairwise(history):
        assert before["finished"].items() <= after["finished"].items()  # nothing was made again
        assert {*before["stored"]} <= {*after["stored"]}
    if fault != "limit":  # some moments fell among the stages, and some among the results
        assert any(0 < len(run["finished"]) < 10 for run in stopped)
        assert any(0 < len(run["stored"]) < 4 for run in stopped)
    assert stored_figures("out") == undisturbed()
    assert not list(Path("out").rglob("*.draft"))


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (9, -9)])
def test_workers_end_with_their_run(small, scorer_file, undisturbed, sent, status):
    plugin = scorer_file(HANGS, top="import os, time\nfrom pathlib import Path")
    Path("hang").touch()
    run = subprocess.Popen(
        [*COMMAND, "run", small, "--plugin", plugin, "--add", "mine", "--jobs", "2"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_for(lambda: len(list(Path().glob("scoring.*"))) == 2)
    workers, finished = psutil.Process(run.pid).children(), cached("train") | cached("score")
    run.send_signal(sent)
    assert run.wait() == status
    assert len(workers) == 2
    wait_for(lambda: not any(map(is_alive, workers)))

    Path("hang").unlink()
    options = {"plugins": [plugin], "add": ["mine"]}
    ob.run(small, **options)
    assert len(finished) >= 4
    assert finished <= cached("train") | cached("score")
    assert stored_figures("leaderboard") == undisturbed(**options)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("caches", ["aa", "ab"], ids=["one cache", "a cache each"])
def test_two_runs_share_an_output_folder(small, undisturbed, caches):
    runs = [
        subprocess.Popen(
            [*COMMAND, "run", small, "--json", "--add", added],
            stdout=subprocess.PIPE,
            env=os.environ | {"OODBENCH_CACHE": cache},
        )
        for cache, added in zip(caches, ["gen", "entropy"], strict=True)
    ]
    reports = [json.loads(run.communicate()[0]) for run in runs]
    timings = [{row["method"]: row["timings"] for row in report["rows"]} for report in reports]
    assert (timings[0]["msp"] == timings[1]["msp"]) == (caches == "aa")  # computed once, or twice
    assert stored_figures("leaderboard") == undisturbed(add=["gen", "entropy"])
    assert all(name in Path("leaderboard/README.md").read_text() for name in ("gen", "entropy"))


@pytest.mark.parametrize("keep", [0, 0.5])
def test_any_one_cut_short_file_is_made_again_alone(small, undisturbed, cli, keep):
    expected = undisturbed(seeds=[0], only=["msp"])
    ob.run(small, seeds=[0], only=["msp"])
    kinds = ("load", "split", "train", "encode", "score")
    for file in [file for kind in kinds for file in sorted(Path("cache", kind).glob("*/*"))[::3]]:
        cli("cache", "prune", "--all", "--kind", "evaluate", "--kind", "section")
        records = (f for kind in kinds for f in Path("cache", kind).glob("*/record.json"))
        others = {f: f.stat().st_mtime_ns for f in records if f.parent != file.parent}
        whole = file.read_bytes()
        file.write_bytes(whole[: int(keep * len(whole))])
        assert not ob.run(small, seeds=[0], only=["msp"]).failures
        assert stored_figures("leaderboard") == expected
        assert all(f.stat().st_mtime_ns == written for f, written in others.items())


@pytest.mark.parametrize("fault", ["raise KeyError('x')", "sys.exit(0)", "sys.exit('no')"])
@pytest.mark.parametrize("place", ["preflight(self)", "fit(self, train)", "score(self, batch)"])
def test_a_plugin_that_raises_or_exits_costs_its_own_row(
    small, scorer_file, undisturbed, cli, fault, place
):
    body = f"def score(self, batch): {fault}\ndef {place}: {fault}"
    rows = ["--set", "scorers=[msp, mine, energy]", "--seeds", "0"]
    result = cli("run", small, "--plugin", scorer_file(body, top="import sys"), *rows)
    assert result.exit_code == 1
    assert "error: mine failed: seed 0: " in result.stderr
    assert stored_figures("leaderboard") == undisturbed(seeds=[0])
