"""One worker's process: the code that it runs, and its death."""

import errno
from concurrent.futures import Future
from pathlib import Path

import pytest

import oodbench as ob
from oodbench.cache import Cache
from oodbench.execution import processes, worker
from oodbench.execution.shipping import Shipment

SCORER = """
def score(self, batch):
    from loose.scale import SCALE
    from helpers.sign import SIGN
    assert Path(__file__) == Path("private/mine.py").absolute()
    assert Path(__file__).with_name("near.txt").read_text() == "near the plugin"
    assert resources.files("helpers").joinpath("near.txt").read_text() == "near the helper"
    return SIGN * SCALE * batch.logits.amax(1)
"""


def test_a_worker_runs_the_code_that_was_sent(small, write, scorer_file, monkeypatch):
    """The files change after the worker has started, and before it imports the helpers."""
    top = "from importlib import resources\nfrom pathlib import Path"
    plugin = scorer_file(SCORER, "private/mine.py", top)
    write("private/near.txt", "near the plugin")
    write("private/helpers/near.txt", "near the helper")
    write("private/helpers/__init__.py", "")
    write("private/helpers/sign.py", "SIGN = -1")
    write("private/loose/scale.py", "SCALE = 2")  # a package with no __init__.py
    send = processes.Processes.send

    def send_and_change(self, stage, *arguments):
        done = Future()
        done.set_result(send(self, stage, *arguments).result())  # so one worker does it all
        if stage.kind == "train":
            Path("private/loose").rename("hidden")
            write("private/helpers/sign.py", "SIGN = +1")
        return done

    monkeypatch.setattr(processes.Processes, "send", send_and_change)
    report = ob.run(small, seeds=[0], plugins=[plugin], scorers=["mine", "max-logit"], jobs=2)
    assert not report.failures
    assert report["mine"].metrics["auroc"].mean == report["max-logit"].metrics["auroc"].mean != 0.5


@pytest.mark.parametrize("number", [errno.EPIPE, errno.EINVAL], ids=["posix", "windows"])
def test_writing_to_a_dead_process_is_reported_as_its_death(monkeypatch, number):
    class Pipe:
        def __init__(self, real):
            real.close()

        def write(self, *_):
            raise OSError(number, "the other end has gone")

        close = write

    def start_dead(self, start=worker.Worker._start):
        process = start(self)
        process.kill()
        process.wait()
        process.stdin = Pipe(process.stdin)
        return process

    monkeypatch.setattr(worker.Worker, "_start", start_dead)
    cache = Cache(Path("cache").absolute())
    setting = worker.Setting(cache, Shipment.of([], cache), {}, ".", 1, 1)
    failure = worker.Worker(setting).run(b"", print)
    assert failure.text.startswith("its process ended")
    assert failure.text.endswith("each of 2 times that it was tried")
