"""Runs stages on a Dask cluster whose machines share the cache folder.

A task carries a stage's description. Its data goes through the cache, so a worker that dies loses
only the stage that it was in, which Dask then hands to another.
"""

import logging
import os
import threading
from collections.abc import Collection, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any
from uuid import uuid4

from oodbench.cache import Cache
from oodbench.choice import Choice
from oodbench.errors import DiskFull, InputError, describe
from oodbench.execution.executor import Failure, Say
from oodbench.execution.processes import Remote, cores
from oodbench.execution.worker import Setting, Worker
from oodbench.stage import Stage

SECONDS_TO_CONNECT = 15
MOST_IN_FLIGHT = 1024

# On a Dask worker: the process of each of its threads, with the run that it serves.
_workers: dict[int, tuple[str, Worker]] = {}
_all_cores = threading.Lock()


class Cluster(Remote):
    def __init__(
        self, cache: Cache, choices: Sequence[Choice[Any]], address: str, say: Say
    ) -> None:
        if not find_spec("distributed"):
            raise InputError(
                '--scheduler needs Dask, which comes with: pip install "oodbench[cluster]"'
            )
        super().__init__(cache, choices)
        self.address, self.say, self.run = address, say, uuid4().hex
        self.opened = ExitStack()
        self.tasks: set[Any] = set()  # Dask forgets a task that nobody holds

    def find_device(self, device: str) -> str:
        if device == "cpu":
            return device
        return str(self._submit("device", 0, _find_device, device).result())

    def has_room(self, running: Collection[Stage], stage: Stage | None) -> bool:
        return len(running) < MOST_IN_FLIGHT

    def send(self, stage: Stage, packed: bytes, rank: int, say: Say) -> Future[Failure | None]:
        return self._submit(stage.kind, rank, _run, packed, stage.thread_policy == "all")

    def close(self) -> None:
        self.opened.close()

    def _submit(self, name: str, rank: int, work: Any, *arguments: object) -> Future[Any]:
        # One callable, so that Dask does not look for tasks of its own among the arguments.
        call = partial(work, self.run, self.setting, *arguments)
        task = self._client.submit(call, key=f"{name}-{uuid4().hex}", priority=-rank)
        future: Future[Any] = Future()
        self.tasks.add(task)
        task.add_done_callback(partial(self._settle, future))
        return future

    def _settle(self, future: Future[Any], task: Any) -> None:
        from distributed import KilledWorker

        try:
            future.set_result(task.result())
        except (DiskFull, InputError) as error:
            future.set_exception(error)
        except (Exception, CancelledError) as error:
            cause = "its workers keep dying" if isinstance(error, KilledWorker) else describe(error)
            kept = "What was finished is kept, so run the same command again"
            future.set_exception(InputError(f"--scheduler: {self.address}: {cause:.300}. {kept}"))
        self.tasks.discard(task)

    @cached_property
    def _client(self) -> Any:
        from distributed import Client

        try:
            client = Client(self.address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"--scheduler: cannot reach {self.address}: {error}") from None
        self.opened.enter_context(client)
        self.opened.callback(self._stop_workers, client)
        if not client.nthreads():
            self.say(f"waiting for a worker to join {self.address}")
        return client

    def _stop_workers(self, client: Any) -> None:
        with suppress(Exception):  # the cluster may have gone
            if client.status == "running":
                client.cancel(list(self.tasks))
                client.run(_stop, self.run, on_error="ignore", callback_timeout=SECONDS_TO_CONNECT)


def _worker(run: str, setting: Setting) -> Worker:
    """A new process for each run, since the user's code may have changed in between."""
    served, worker = _workers.get(threading.get_ident(), ("", None))
    if worker and served == run:
        return worker
    if worker:
        worker.close()
    share = int(os.environ.get("OMP_NUM_THREADS", "1").partition(",")[0] or 1)
    # Dask does not count the threads of a stage that takes all, so idle ones must not spin.
    environment = setting.environment | {"OMP_WAIT_POLICY": "PASSIVE"}
    everything = min(setting.all_threads, cores())
    worker = Worker(replace(setting, environment=environment, all_threads=everything, share=share))
    _workers[threading.get_ident()] = run, worker
    return worker


def _run(run: str, setting: Setting, packed: bytes, takes_all: bool) -> Failure | None:
    worker = _worker(run, setting)
    with _all_cores if takes_all and 2 * worker.setting.all_threads > cores() else nullcontext():
        return worker.run(packed, logging.getLogger("distributed.worker").info)


def _find_device(run: str, setting: Setting, device: str) -> str:
    return _worker(run, setting).find_device(device)


def _stop(run: str) -> None:
    for served, worker in list(_workers.values()):
        if served == run:
            worker.close()
