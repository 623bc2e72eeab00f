"""One step of the pipeline, whose output is cached.

A stage is a small picklable description. It reads its inputs from the cache and writes its
output there, so any process that shares the cache folder can run it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

from oodbench import observing, threads
from oodbench.cache import Cache, Entry
from oodbench.choice import Choice
from oodbench.components import Component, ThreadPolicy
from oodbench.digests import digest
from oodbench.errors import InputError
from oodbench.fingerprint import Code, code_of
from oodbench.noting import with_reads_noted
from oodbench.reads import Reads
from oodbench.toolkit import checkpoints

Facts = Mapping[str, Any]


@cache
def harness_code() -> Code:
    from oodbench.stages import Evaluate

    return code_of(Evaluate, also=["oodbench.audit", "oodbench.tuning"])


@dataclass(frozen=True, eq=False)
class Stage(ABC):
    kind: ClassVar[str]
    key: str = field(init=False)
    component: Choice[Component]

    @property
    @abstractmethod
    def inputs(self) -> tuple["Stage", ...]:
        """Every stage whose output `compute` reads, in the order that it takes them."""

    @abstractmethod
    def identity(self) -> object:
        """All that decides the output."""

    @abstractmethod
    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        """Write the output to `folder`, and return a few facts about it."""

    @property
    def thread_policy(self) -> ThreadPolicy:
        return "share"

    @property
    def covered_files(self) -> Sequence[Path]:
        """The files and folders that its key stands for, beside those in its parameters."""
        return ()

    def takes_over_reads_of(self, source: "Stage") -> bool:
        """False for an input whose content is in this stage's key, and so speaks for itself."""
        return source.kind != "load"

    def __post_init__(self) -> None:
        # Fixed when the stage is planned, so that every process that runs it agrees on the key.
        key = f"{self.kind}/{digest(self.identity(), harness_code().key)[:32]}"
        object.__setattr__(self, "key", key)

    def run(self, cache: Cache) -> Entry:
        """This stage's output, after making whatever is missing from the cache."""
        with observing.unobserved():
            entry = cache.get(self.key) or self._make(cache)
        observing.pass_on(entry.reads)  # to a scorer whose fit asked for this part
        return entry

    def _make(self, cache: Cache) -> Entry:
        inputs = [stage.run(cache) for stage in self.inputs]
        reads: Reads = {}
        for stage, entry in zip(self.inputs, inputs, strict=True):
            if self.takes_over_reads_of(stage):
                reads |= entry.reads

        def compute(folder: Path) -> Facts:
            try:
                with threads.following(self.thread_policy):
                    work = partial(self.compute, folder, *inputs)
                    return with_reads_noted(work, self.component, reads, self.covered_files)
            finally:  # even after a failure, since what was imported stays imported
                try:
                    for code in (*(c.code for c in self.component.family()), harness_code()):
                        code.check_unchanged()
                except InputError:
                    checkpoints.discard()  # other code made them
                    raise

        return cache.make(self.key, compute, reads)
