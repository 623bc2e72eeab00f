"""`--jobs`, and the scheduler behind it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import oodbench as ob
from oodbench.execution import processes
from support import cached, metrics_of, stored_figures

LOGGING = """
import json, os, time, torch, oodbench as ob
from pathlib import Path
from oodbench_baselines.mlp import Mlp

def log(what, seconds):
    start = time.time()
    time.sleep(seconds)
    line = json.dumps([what, os.getpid(), torch.get_num_threads(), start, time.time()])
    with open("log", "a") as file:
        file.write(line + "\\n")

class Wide(Mlp):
    name, thread_policy = "wide", "all"
    def fit(self, *arguments):
        log("train", 0.1)
        return super().fit(*arguments)

class Meets(ob.Scorer):
    name = "meets"
    turn: int
    def fit(self, train):
        Path(f"arrived.{os.getpid()}").touch()
        deadline = time.time() + 60
        while len(list(Path().glob("arrived.*"))) < 2 and time.time() < deadline:
            time.sleep(0.01)
        log("score", 0.2)
    def score(self, batch):
        print("what a plugin prints is no part of the conversation")
        return -batch.logits.amax(1)

@ob.hookimpl
def oodbench_encoders(): return [Wide]
@ob.hookimpl
def oodbench_scorers(): return [Meets]
"""
SCRIPT = """
from __future__ import annotations
from typing import Literal
import oodbench as ob
from own import Imported

class Live(ob.Scorer):
    name = "live"
    sign: Literal[1, -1] = -1
    def score(self, batch):
        return self.sign * SCALE * batch.logits.amax(1)

SCALE = 2
open("own.py", "w").write("raise ImportError('edited since it was imported')")
report = ob.run("small.yaml", seeds=[0], scorers=[Live, Imported, "max-logit"], jobs=2)
assert not report.failures, report.failures
assert len({row.metrics["auroc"].mean for row in report.rows}) == 1
"""


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(processes, "cores", lambda: 2)
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def test_results_equal_the_serial_ones(pictures, two_threads, monkeypatch):
    scorers = ["msp", "odin", {"name": "knn", "grid": {"k": [1, 3]}}, "mahalanobis"]
    scorers += [{"name": "energy", "tune": {"temperature": [1, 2]}}]
    scorers += [{"name": "classifier", "steps": 20}]
    options = {"scorers": scorers, "seeds": [0, 1]}
    parallel = ob.run(pictures, jobs=2, **options)
    assert len(cached("train")) == 2
    monkeypatch.setenv("OODBENCH_CACHE", "another")
    serial = ob.run(pictures, out="serial", **options)
    assert not serial.failures
    assert metrics_of(parallel) == metrics_of(serial)
    assert stored_figures("leaderboard") == stored_figures("serial")


def test_stages_overlap_within_the_cores_and_each_runs_once(small, write, two_threads):
    options = {
        "encoder": {"name": "wide", "steps": 5},
        "scorers": [{"name": "meets", "grid": {"turn": [1, 2]}}],
    }
    assert not ob.run(small, plugins=[write("p.py", LOGGING)], jobs=2, **options).failures
    log = [json.loads(line) for line in Path("log").read_text().splitlines()]
    assert sorted((what, threads) for what, _, threads, *_ in log) == [
        *[("score", 1)] * 4,
        *[("train", 2)] * 2,
    ]
    assert len({pid for _, pid, *_ in log} - {os.getpid()}) == 2
    busy = [[e[2] for e in log if e[3] <= start < e[4]] for *_, start, _ in log]
    assert max(map(len, busy)) == max(map(sum, busy)) == 2


def test_a_plugin_that_takes_its_process_down_costs_its_own_row(small, scorer_file):
    body = """
    how: str = "always"
    def score(self, batch):
        if self.how == "raises":
            return 1 / 0
        if self.how == "always" or not os.path.exists("died"):
            open("died" if self.how == "once" else "dying", "w")
            os.kill(os.getpid(), 9)
        return -batch.logits.amax(1)
    """
    added = [{"name": "mine", "how": how, "as": how} for how in ("always", "once", "raises")]
    plugin = scorer_file(body, top="import os")
    report = ob.run(small, seeds=[0], plugins=[plugin], add=added, jobs=2)
    assert {row.method for row in report.rows} == {"msp", "energy", "once"}
    assert report.failures["always"].startswith("seed 0: its process ended by signal 9")
    assert "ZeroDivisionError: division by zero (mine.py, line 8)" in report.failures["raises"]


def test_classes_from_a_script_reach_the_workers_as_they_are_in_memory(small, write, scorer_file):
    scorer_file("def score(self, batch): return -batch.logits.amax(1)", "own.py")
    write("own.py", Path("own.py").read_text() + "Imported = Mine")
    subprocess.run([sys.executable, write("script.py", SCRIPT)], check=True)


def test_an_encoders_refusal_in_a_worker_is_bad_input(small, cli):
    result = cli("run", small, "--set", "encoder=supcon-tcn", "--seeds", "0", "--jobs", "2")
    assert result.exit_code == 2
    assert "encoder supcon-tcn: it takes windows" in result.stderr


def test_a_cached_run_starts_no_process(small, monkeypatch):
    expected = metrics_of(ob.run(small))
    monkeypatch.setattr(subprocess, "Popen", None)
    assert metrics_of(ob.run(small, jobs=2)) == expected
