"""Runs many rows at once, and each stage that they share only once.

A row is a generator. It yields the steps that it needs next, and gets their outcomes back. So it
reads as if it ran alone, and may decide its next steps by what the last ones gave.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import TypeVar

from oodbench.cache import Entry
from oodbench.execution.executor import Executor, Failure, Say
from oodbench.stage import Stage

T = TypeVar("T")
Outcome = Entry | Failure
SECONDS_BETWEEN_LOOKS = 1.0  # Windows delivers Ctrl-C only between waits


@dataclass(frozen=True)
class Step:
    stage: Stage
    description: str = ""  # for the progress lines


Task = Generator[Sequence[Step], list[Outcome], T]


@dataclass(eq=False)
class _Row:
    rank: int
    task: Task[None]
    needs: Sequence[Step] | None = None  # None until it has started
    awaited: set[str] = field(default_factory=set)


class Scheduler:
    """Earlier rows go first, so one process works through them in order."""

    def __init__(self, executor: Executor, say: Say, show: Callable[[list[str]], None]) -> None:
        """`say` takes each line of progress, and `show` the descriptions of the running steps."""
        self.executor, self.say, self.show = executor, say, show
        self.outcomes: dict[str, Outcome] = {}
        self.waiting: dict[str, list[_Row]] = {}  # for each stage that is ready or running
        self.ready: list[tuple[int, int, _Row | Step]] = []
        self.running: dict[Future[Failure | None], Step] = {}
        self.arrivals = count()

    def run(self, tasks: Iterable[Task[None]]) -> None:
        for rank, task in enumerate(tasks):
            self._push(rank, _Row(rank, task))
        while self.ready or self.running:
            while self.ready and self._has_room(self.ready[0][2]):
                rank, _, item = heappop(self.ready)
                if isinstance(item, Step):
                    self._start(item, rank)
                else:
                    self._advance(item)
            for future in wait(self.running, SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                self._finish(self.running.pop(future), future.result())

    def _push(self, rank: int, item: _Row | Step) -> None:
        heappush(self.ready, (rank, next(self.arrivals), item))

    def _has_room(self, item: _Row | Step) -> bool:
        running = [step.stage for step in self.running.values()]
        return self.executor.has_room(running, item.stage if isinstance(item, Step) else None)

    def _advance(self, row: _Row) -> None:
        try:
            if row.needs is None:
                row.needs = next(row.task)
            else:
                row.needs = row.task.send([self.outcomes[step.stage.key] for step in row.needs])
        except StopIteration:
            return
        for step in row.needs:
            key = step.stage.key
            if key in self.outcomes or key in row.awaited:
                continue
            if key not in self.waiting:
                if entry := self.executor.cache.get(key):
                    self.outcomes[key] = entry
                    continue
                self._push(row.rank, step)
            self.waiting.setdefault(key, []).append(row)
            row.awaited.add(key)
        if not row.awaited:
            self._push(row.rank, row)

    def _start(self, step: Step, rank: int) -> None:
        self.show([each.description for each in (*self.running.values(), step)])
        self.running[self.executor.start(step.stage, rank, partial(self._report, step))] = step

    def _report(self, step: Step, text: str) -> None:
        self.say(f"{step.description}: {text}")

    def _finish(self, step: Step, failure: Failure | None) -> None:
        key = step.stage.key
        # Should a network file system be slow to show the entry, its lock brings it up to date.
        outcome = self.outcomes[key] = failure or step.stage.run(self.executor.cache)
        if step.description and isinstance(outcome, Entry):
            self.say(f"{step.description} ({outcome.facts['seconds']:.1f} s)")
        for row in self.waiting.pop(key):
            row.awaited.remove(key)
            if not row.awaited:
                self._push(row.rank, row)
