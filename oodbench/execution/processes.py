"""Runs stages in several processes of this machine, which share its cores."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from queue import LifoQueue
from typing import Any

from oodbench.cache import Cache
from oodbench.choice import Choice
from oodbench.errors import PLUGIN_FAULTS, describe
from oodbench.execution.executor import Executor, Failure, Say, finished
from oodbench.execution.shipping import Packer, Shipment
from oodbench.execution.worker import Setting, Worker
from oodbench.folders import data_folder
from oodbench.stage import Stage


class Remote(Executor, ABC):
    """An executor whose stages run elsewhere. It starts nothing until there is work."""

    def __init__(self, cache: Cache, choices: Sequence[Choice[Any]]) -> None:
        super().__init__(cache)
        self.choices = choices

    @abstractmethod
    def send(self, stage: Stage, packed: bytes, rank: int, say: Say) -> Future[Failure | None]: ...

    def start(self, stage: Stage, rank: int, say: Say) -> Future[Failure | None]:
        try:
            packed = self._packer.pack(stage)
        except PLUGIN_FAULTS as error:
            return finished(Failure(f"it cannot be sent to another process: {describe(error)}"))
        return self.send(stage, packed, rank, say)

    @cached_property
    def _packer(self) -> Packer:
        return Packer()

    @cached_property
    def setting(self) -> Setting:
        import torch

        folders = {"OODBENCH_CACHE": str(self.cache.root), "OODBENCH_DATA": str(data_folder())}
        shipment, threads = Shipment.of(self.choices, self.cache), torch.get_num_threads()
        return Setting(self.cache, shipment, folders, str(Path.cwd()), threads, 1)


class Processes(Remote):
    def __init__(self, cache: Cache, choices: Sequence[Choice[Any]], jobs: int) -> None:
        super().__init__(cache, choices)
        self.jobs, self.pool = jobs, ThreadPoolExecutor(jobs)
        self.workers: list[Worker] = []
        self.idle: LifoQueue[Worker] = LifoQueue()  # so that no more start than are needed

    def has_room(self, running: Collection[Stage], stage: Stage | None) -> bool:
        if not running:
            return True
        budget = max(self._cores, self.jobs * self._own_setting.share)
        return len(running) < self.jobs and sum(map(self._threads, [*running, stage])) <= budget

    def send(self, stage: Stage, packed: bytes, rank: int, say: Say) -> Future[Failure | None]:
        while len(self.workers) < self.jobs:
            self.workers.append(Worker(self._own_setting))
            self.idle.put(self.workers[-1])
        return self.pool.submit(self._run, packed, say)

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
        self.pool.shutdown(cancel_futures=True)

    def _run(self, packed: bytes, say: Say) -> Failure | None:
        worker = self.idle.get()
        try:
            return worker.run(packed, say)
        finally:
            self.idle.put(worker)

    def _threads(self, stage: Stage | None) -> int:
        counts = {"one": 1, "share": self._own_setting.share, "all": self.setting.all_threads}
        return counts[stage.thread_policy if stage else "one"]

    @cached_property
    def _cores(self) -> int:
        return max(cores(), self.setting.all_threads)

    @cached_property
    def _own_setting(self) -> Setting:
        share = max(min(self._cores // self.jobs, self.setting.all_threads), 1)
        environment = self.setting.environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
        return replace(self.setting, share=share, environment=environment)


def cores() -> int:
    """Those that this process may use, within a container's or a batch system's limits."""
    from joblib import cpu_count

    return int(cpu_count(only_physical_cores=True))
