"""A real Dask scheduler and two workers, on loopback."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import oodbench as ob
from oodbench.cache import Cache
from oodbench.execution import cluster as clustering
from oodbench.execution.shipping import Shipment
from oodbench.execution.worker import Setting, Worker
from support import cached, stored_figures, wait_for

PLUGIN = """
import os, time, oodbench as ob
from oodbench_baselines.mlp import Mlp

FOLDER = {folder!r}

def log(what):
    with open(f"{{FOLDER}}/{{what}}", "a") as file:
        print(os.getppid(), file=file)

class Counted(Mlp):
    name = "counted"
    def fit(self, *arguments):
        log("trained")
        return super().fit(*arguments)

class Mine(ob.Scorer):
    name = "mine"
    def preflight(self):  # it runs in the client, once the plugin has been read
        if os.path.exists(f"{{FOLDER}}/hide"):
            os.rename(f"{{FOLDER}}/private", f"{{FOLDER}}/hidden")
    def fit(self, train):
        log("scoring")
        while os.path.exists(f"{{FOLDER}}/hang"):
            time.sleep(0.01)
    def score(self, batch):
        from helpers.sign import SIGN
        return SIGN * batch.logits.amax(1)

@ob.hookimpl
def oodbench_encoders(): return [Counted]
@ob.hookimpl
def oodbench_scorers(): return [Mine]
"""


@pytest.fixture
def cluster(tmp_path):
    """The workers know nothing of the run's folders."""
    home = tmp_path / "node"
    home.mkdir()
    environment = {n: v for n, v in os.environ.items() if not n.startswith("OODBENCH")}
    options = ["--scheduler-file", "scheduler.json", "--host", "127.0.0.1", "--no-dashboard"]
    options += ["--dashboard-address", "127.0.0.1:0"]
    roles = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2]
    scheduler, *workers = started = [
        subprocess.Popen([sys.executable, "-m", "dask", *r, *options], cwd=home, env=environment)
        for r in roles
    ]
    try:
        file = home / "scheduler.json"
        text = wait_for(
            lambda: file.exists() and file.read_text().endswith("}") and file.read_text()
        )
        yield SimpleNamespace(
            address=json.loads(text)["address"], scheduler=scheduler, workers=workers
        )
    finally:
        for process in started:
            process.kill()
            process.wait()


def lines(name):
    return Path(name).read_text().split() if Path(name).exists() else []


def test_a_worker_is_killed_in_mid_run(small, write, cluster, monkeypatch):
    plugin = write("private/plugin.py", PLUGIN.format(folder=str(Path.cwd())))
    write("private/helpers/__init__.py", "")
    write("private/helpers/sign.py", "SIGN = -1")
    options = {"plugins": [plugin], "add": ["mine"], "encoder": {"name": "counted", "steps": 30}}
    for flag in ("hang", "hide"):  # once hidden, the plugin's files are not there for the workers
        Path(flag).touch()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(ob.run, small, scheduler=cluster.address, **options)
        try:
            wait_for(lambda: run.done() or len(lines("scoring")) == 2)
            assert {*map(int, lines("scoring"))} == {worker.pid for worker in cluster.workers}
            cluster.workers[0].kill()
            cluster.workers[0].wait()
        finally:
            Path("hang").unlink()
        assert not run.result().failures
    assert not plugin.exists()
    assert (len(lines("trained")), len(lines("scoring"))) == (2, 3)
    wait_for(lambda: not psutil.Process(cluster.workers[1].pid).children())

    # The same worker then runs an edited helper, and not the one that it has seen.
    Path("hide").unlink()
    Path("hidden").rename("private")
    write("private/helpers/sign.py", "SIGN = +1")
    edited = ob.run(small, scheduler=cluster.address, out="edited", **options)
    assert len(lines("trained")) == 2

    write("private/helpers/sign.py", "SIGN = -1")
    monkeypatch.setenv("OODBENCH_CACHE", "another")
    serial = ob.run(small, out="serial", **options)
    assert stored_figures("leaderboard") == stored_figures("serial")
    aurocs = [report["mine"].metrics["auroc"].mean for report in (serial, edited)]
    assert sum(aurocs) == pytest.approx(1)


def test_a_scheduler_that_dies_loses_no_finished_work(small, write, cluster):
    plugin = write("plugin.py", PLUGIN.format(folder=str(Path.cwd())))
    Path("hang").touch()
    options = {"plugins": [plugin], "add": ["mine"], "seeds": [0]}
    with ThreadPoolExecutor() as pool:
        run = pool.submit(ob.run, small, scheduler=cluster.address, **options)
        wait_for(lambda: run.done() or lines("scoring"))
        cluster.scheduler.terminate()
        with pytest.raises(ob.InputError, match="What was finished is kept"):
            run.result()
    assert len(cached("train")) == len(cached("encode")) == 1


def test_a_scheduler_that_is_not_there(small, cli, cluster, monkeypatch):
    monkeypatch.setattr(clustering, "SECONDS_TO_CONNECT", 0.3)
    cluster.scheduler.kill()
    cluster.scheduler.wait()
    result = cli("run", small, "--scheduler", cluster.address)
    assert result.exit_code == 2
    assert f"--scheduler: cannot reach {cluster.address}" in result.stderr


@pytest.mark.parametrize("fault", ["cannot see", "oodbench.stages is absent, or is not the one"])
def test_a_worker_with_another_cache_or_other_code_is_refused(fault):
    cache = Cache(Path("cache").absolute())
    shipment = Shipment.of([], cache)
    if fault == "cannot see":
        shutil.rmtree(cache.root)
    else:
        shipment = replace(shipment, installed=shipment.installed | {"oodbench.stages": "edited"})
    with pytest.raises(ob.InputError, match=fault):
        Worker(Setting(cache, shipment, {}, ".", 1, 1)).find_device("cpu")
