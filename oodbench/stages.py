"""The pipeline as a graph of stages.

    Load -> SplitUnits -> Train -> Encode -> Score -> Evaluate

A stage is a small picklable description. It reads its inputs from the cache and writes its
output there, so any process that shares the cache folder can run it.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from oodbench.cache import Cache, Entry
from oodbench.choice import Choice
from oodbench.components import Calibrator, Component, Dataset, Encoder, Scorer
from oodbench.fingerprint import Code, code_of, digest
from oodbench.isolation import isolated
from oodbench.units import ROLES, UNKNOWN, Split, Units

if TYPE_CHECKING:
    from oodbench.encoding import Data

Facts = Mapping[str, Any]


@cache
def harness_code() -> Code:
    return code_of(Stage)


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

    def __post_init__(self) -> None:
        # Fixed when the stage is planned, so that every process that runs it agrees on the key.
        key = f"{self.kind}/{digest(self.identity(), harness_code().key)[:32]}"
        object.__setattr__(self, "key", key)

    def run(self, cache: Cache) -> Entry:
        """This stage's output, after making whatever is missing from the cache."""
        if entry := cache.get(self.key):
            return entry
        inputs = [stage.run(cache) for stage in self.inputs]

        def compute(folder: Path) -> Facts:
            try:
                return self.compute(folder, *inputs)
            finally:  # even after a failure, since what was imported stays imported
                for code in (self.component.code, harness_code()):
                    code.check_unchanged()

        return cache.make(self.key, compute)


@dataclass(frozen=True, eq=False)
class Load(Stage):
    kind = "load"
    component: Choice[Dataset]
    files: str  # a digest of the files that the dataset reads

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return ()

    def identity(self) -> object:
        return self.component.key(ignoring=self.component.cls.split_parameters), self.files

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        with isolated(self.kind):
            units = self.component.create().load()
        units.check()
        units.save(folder)
        return {"content": units.digest, "notes": list(units.notes)}


@dataclass(frozen=True, eq=False)
class SplitUnits(Stage):
    kind = "split"
    component: Choice[Dataset]
    load: Load
    content: str  # stands in for the key of `load`, so that touching a file retrains nothing
    seed: int

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return (self.load,)

    def identity(self) -> object:
        return self.content, self.component.key(), self.seed

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        units = Units.open(inputs[0].folder)
        with isolated(self.seed, self.kind):
            split = self.component.create().split(units, self.seed).without_short_units(units)
        split.check(units)
        split.save(folder)
        labels = split.labels(units)
        groups = Counter(units.groups[i] for i in split.test if labels[i] == UNKNOWN)
        unknown = groups.total()
        counts = {role: len(split.role(role)) for role in ROLES}
        sample_counts = zip(units.groups, split.sample_counts(units), strict=True)
        roles = [sorted(split.role(role).tolist()) for role in ROLES]
        return {
            "digest": digest(list(split.classes), split.window, roles),
            "classes": list(split.classes),
            "units": counts | {"test": counts["test"] - unknown, "unknown": unknown},
            "groups": dict(sorted(groups.items())),
            "too_short": dict(Counter(group for group, count in sample_counts if not count)),
        }


@dataclass(frozen=True, eq=False)
class Train(Stage):
    kind = "train"
    component: Choice[Encoder]
    split: SplitUnits
    device: str

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return self.split.load, self.split

    def identity(self) -> object:
        return self.split.key, self.component.key(), self.device

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench import encoding

        with isolated(self.split.seed, self.kind):
            encoder = self.component.create()
            return {"report": encoding.train(encoder, self.data(inputs), folder)}

    def data(self, inputs: tuple[Entry, ...]) -> "Data":
        from oodbench.encoding import Data

        return Data(Units.open(inputs[0].folder), Split.open(inputs[1].folder), self.device)


@dataclass(frozen=True, eq=False)
class Encode(Stage):
    kind = "encode"
    component: Choice[Encoder]
    train: Train

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return *self.train.inputs, self.train

    def identity(self) -> object:
        return self.train.key

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench import encoding

        with isolated(self.train.split.seed, self.kind):
            encoder, data = self.component.create(), self.train.data(inputs)
            model = encoding.restore(encoder, data, inputs[2].folder)
            encoding.write_outputs(model, encoder.provides, data, folder)
        return {}


@dataclass(frozen=True, eq=False)
class Score(Stage):
    kind = "score"
    component: Choice[Scorer]
    encode: Encode

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return *self.encode.inputs, self.encode

    def identity(self) -> object:
        return self.encode.key, self.component.key()

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench import encoding, scoring

        train = self.encode.train
        data = train.data(inputs)
        model = cache(partial(encoding.restore, train.component.create(), data, inputs[2].folder))
        with isolated(train.split.seed, self.kind):
            return scoring.score(self.component.create(), data, inputs[3].folder, model, folder)


@dataclass(frozen=True, eq=False)
class Evaluate(Stage):
    kind = "evaluate"
    component: Choice[Calibrator]
    score: Score

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return *self.score.inputs, self.score

    def identity(self) -> object:
        return self.score.key, self.component.key()

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench import evaluation

        load, split, train, encode, score = inputs
        with isolated(self.score.encode.train.split.seed, self.kind):
            facts = evaluation.evaluate(
                self.component.create(),
                Units.open(load.folder),
                Split.open(split.folder),
                encode.folder,
                score.folder,
                folder,
            )
        seconds = {"train": train.facts["seconds"], "encode": encode.facts["seconds"]}
        return {
            **facts,
            "encoder_report": train.facts["report"],
            "environment": score.facts["environment"],
            "timings": seconds | score.facts["timings"],
        }
