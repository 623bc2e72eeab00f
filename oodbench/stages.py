"""The pipeline as a graph of stages.

    Load -> SplitUnits -> Train -> Encode -> Score -> Evaluate

Between Encode and Score stand an Alter for each shift, and a FitPart for each part of a scorer.
"""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oodbench import illustrations
from oodbench.cache import Entry
from oodbench.choice import Choice
from oodbench.components import Calibrator, Dataset, Encoder, Part, Scorer, Shift, ThreadPolicy
from oodbench.devices import kind_of
from oodbench.digests import digest
from oodbench.imports import top_level
from oodbench.isolation import isolated
from oodbench.kinds import Kinds
from oodbench.parameters import Marker, marked, schema_of
from oodbench.splitting import checked_split, is_divided
from oodbench.stage import Facts, Stage
from oodbench.toolkit import arrays
from oodbench.toolkit.duplicates import originals
from oodbench.units import POOL, ROLES, UNKNOWN, Split, Units

if TYPE_CHECKING:
    from oodbench.fitting import Encoded, Fitting

SCORED_ROLES = ("calibration", "test")
ORIGINALS = "originals.npy"  # for each unit, the one that stands for all its copies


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

    @property
    def covered_files(self) -> Sequence[Path]:
        return self.component.create().sources()

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        with isolated(self.kind):
            units = self.component.create().load()
        units.check()
        units.save(folder)
        names = digest(list(units.channels))
        return {"content": units.digest, "names": names, "notes": list(units.notes)}


@dataclass(frozen=True, eq=False)
class SplitUnits(Stage):
    kind = "split"
    component: Choice[Dataset]
    load: Load
    content: str  # stands in for the key of `load`, so that touching a file retrains nothing
    seed: int
    raw: bool = False  # true for a model trained elsewhere, whose channels stay unstandardised
    names: str = ""  # a digest of the channel names, which `content` leaves out

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return (self.load,)

    def identity(self) -> object:
        return self.content, self.names, self.component.key(), self.seed, self.raw

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        units = Units.open(inputs[0].folder)
        split = checked_split(self.component, units, self.seed)
        if self.raw and np.ndim(split.scale):
            split = replace(split, centre=0.0, scale=1.0)
        split.save(folder)
        arrays.save(folder / ORIGINALS, originals(units, split.window))
        labels = split.labels(units)
        sample_counts = zip(units.groups, split.sample_counts(units), strict=True)
        roles = [sorted(split.role(r).tolist()) for r in (*ROLES, POOL) if len(split.role(r))]
        horizon = [split.most_windows] if split.most_windows else []
        return {
            "digest": digest(list(split.classes), split.window, roles, *horizon),
            "training": split.training_digest(units),
            "classes": list(split.classes),
            "window": split.window,
            "units": {role: len(split.role(role)) for role in ("train", "validation")},
            "unknown": sorted({units.groups[i] for i in split.test if labels[i] == UNKNOWN}),
            "pooled": sorted({units.groups[i] for i in split.role(POOL)}),
            "families": dict(split.families),
            "too_short": dict(Counter(group for group, count in sample_counts if not count)),
            "notes": list(split.notes),
            # Only a model that was trained elsewhere may have seen the units held out here.
            "undivided": self.raw and not is_divided(self.component, units, split, self.seed),
        }


@dataclass(frozen=True, eq=False)
class Train(Stage):
    kind = "train"
    component: Choice[Encoder]
    split: SplitUnits
    training: str  # stands in for the key of `split`, so that other test data retrains nothing
    device: str

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return self.split.load, self.split

    def identity(self) -> object:
        return self.training, self.split.seed, self.component.key(), kind_of(self.device)

    def takes_over_reads_of(self, source: Stage) -> bool:
        return False

    @property
    def thread_policy(self) -> ThreadPolicy:
        return _thread_policy(self.component, self.device)

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench import encoding

        data = encoding.Data.open(inputs[0].folder, inputs[1].folder, self.device)
        with isolated(self.split.seed, self.kind):
            return {"report": encoding.train(self.component.create(), data, folder)}


@dataclass(frozen=True, eq=False)
class Encode(Stage):
    kind = "encode"
    component: Choice[Encoder]
    train: Train

    @property
    def seed(self) -> int:
        return self.train.split.seed

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return *self.train.inputs, self.train

    def identity(self) -> object:
        return self.train.key, self.train.split.key

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench import encoding

        with isolated(self.seed, self.kind):
            clean, provides = self.open(inputs, folder), self.component.cls.provides
            roles = [role for role in (*ROLES, POOL) if len(clean.data.split.role(role))]
            encoding.write_outputs(clean.model(), provides, clean.data, roles, folder)
        if self.seed == illustrations.SEED:
            illustrations.write_map(clean.data.units, clean.data.split, folder)
        return {}

    def open(self, inputs: Sequence[Entry], outputs: Path, device: str = "") -> "Encoded":
        """From the entries of this stage's inputs. Each call of `model` gives a new copy."""
        from oodbench.encoding import Data, restore
        from oodbench.fitting import Encoded

        load, split, train = inputs[:3]
        data = Data.open(load.folder, split.folder, device or self.train.device)
        return Encoded(data, outputs, partial(restore, self.component.create(), data, train.folder))

    def fitting(self, inputs: Sequence[Entry], folder: Path, device: str = "") -> "Fitting":
        """From the entries of this stage's inputs, followed by its own."""
        from oodbench.fitting import Fitting

        return Fitting(
            self.open(inputs, inputs[3].folder, device),
            folder,
            lambda part: FitPart(Choice.of(part), self).run(inputs[3].cache),
        )


@dataclass(frozen=True, eq=False)
class Alter(Stage):
    kind = "shift"
    component: Choice[Shift]
    encode: Encode
    role: str  # "test", or "validation" for the training pool

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return *self.encode.inputs, self.encode

    def identity(self) -> object:
        other_share = "pool" if self.role == "test" else "test"
        return self.encode.key, self.component.key(ignoring={other_share}), self.role

    @property
    def thread_policy(self) -> ThreadPolicy:
        return _thread_policy(self.component, self.encode.train.device)

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench.shifting import alter

        clean, provides = (
            self.encode.open(inputs, inputs[3].folder),
            self.encode.component.cls.provides,
        )
        with isolated(self.encode.seed, self.kind, self.component.cls.name, self.role):
            return alter(self.component.create(), self.role, clean, provides, folder)


@dataclass(frozen=True, eq=False)
class FitPart(Stage):
    kind = "part"
    component: Choice[Part]
    encode: Encode

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return *self.encode.inputs, self.encode

    def identity(self) -> object:
        return self.encode.train.key, self.component.key()

    @property
    def thread_policy(self) -> ThreadPolicy:
        return _thread_policy(self.component, self.encode.train.device)

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        fitting = self.encode.fitting(inputs, folder)
        with isolated(self.encode.seed, self.kind):
            fitting.train(self.component.create())
        return fitting.facts()


@dataclass(frozen=True, eq=False)
class Score(Stage):
    kind = "score"
    component: Choice[Scorer]
    encode: Encode
    task: str
    tested: Mapping[str, Alter]  # by the shift's name in the suite
    pooled: Mapping[str, Alter]
    trained_on: Sequence[str]  # the kinds of outlier that the scorer is handed
    swept: Sequence[Any] = ()  # the values of its `sweep` that it is scored at

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return *self.encode.inputs, self.encode, *self.tested.values(), *self.pooled.values()

    def identity(self) -> object:
        shifts = [[name, s.key] for name, s in (*self.tested.items(), *self.pooled.items())]
        scorer = self.component.key(), list(self.swept)
        return self.encode.key, scorer, self.task, shifts, list(self.trained_on)

    @property
    def device(self) -> str:
        device = self.encode.train.device
        needs_float64 = any(choice.cls.needs_float64 for choice in self.component.family())
        return "cpu" if needs_float64 and kind_of(device) == "mps" else device

    @property
    def thread_policy(self) -> ThreadPolicy:
        return _thread_policy(self.component, self.device)

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench import scoring
        from oodbench.fitting import Pool

        fitting, needs = self.encode.fitting(inputs, folder, self.device), self.component.needs
        clean, (shifted, pooled) = fitting.clean.private(), self.shifts(inputs)
        if self.trained_on:
            pool = {name: clean.altered(entry.folder) for name, entry in pooled.items()}
            fitting.outlier_pool = Pool.of(clean, pool, self.task, self.trained_on, needs)
        tested = {role: clean.outputs(role, needs) for role in SCORED_ROLES}
        for number, entry in enumerate(shifted.values()):
            tested[f"shift-{number}"] = clean.altered(entry.folder).outputs("test", needs)
        with isolated(self.encode.seed, self.kind):
            scorer, train = self.component.create(), fitting.training_set(clean, needs)
            facts = scoring.score(scorer, train, tested, folder, self.swept, self._packages())
            # Under `oms` it is the encoder's own mistakes that every row must find.
            if self.task == "ood" and "model" in needs:
                scoring.predict_if_fine_tuned(scorer, clean, fitting.clean, SCORED_ROLES, folder)
        # A part's time counts in full for each row that uses it, whichever of them came first.
        facts["timings"]["fit"] += sum(fitting.part_seconds.values()) - fitting.waited
        handed = list(fitting.pool().outliers) if self.trained_on else []  # not the empty kinds
        return facts | fitting.facts() | {"trained_on": handed}

    def _packages(self) -> list[str]:
        """The optional libraries behind the scorer, whose versions its result should state."""
        names = []
        for choice in self.component.family():
            paths = marked(schema_of(choice.cls), Marker.IMPORT_PATH)
            names += [*choice.cls.needs_packages, *(choice.parameters[path] for path in paths)]
        return [top_level(name.partition(":")[0]) for name in names]

    def shifts(self, inputs: Sequence[Entry]) -> tuple[dict[str, Entry], ...]:
        """The entries of the tested and of the pooled shifts, leaving out the empty ones."""
        entries = iter(inputs[4:])
        found = [dict(zip(names, entries, strict=False)) for names in (self.tested, self.pooled)]
        return tuple({n: e for n, e in each.items() if e.facts["kept"]} for each in found)


@dataclass(frozen=True, eq=False)
class Evaluate(Stage):
    kind = "evaluate"
    component: Choice[Calibrator]
    score: Score
    kinds: Kinds
    column: int | None = None  # which of the swept values is this row's

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return *self.score.inputs, self.score

    def identity(self) -> object:
        return self.score.key, self.component.key(), vars(self.kinds), self.column

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench.evaluation import Scored, evaluate

        load, split, train, encode, *shifts, score = inputs
        clean = Units.open(load.folder), Split.open(split.folder)

        def scores(name: str) -> NDArray[np.float64]:
            stored = np.load(score.folder / f"{name}.npy", mmap_mode="r")
            return np.array(stored if self.column is None else stored[:, self.column])

        fine_tuned = score.folder if (score.folder / "test.predictions.npy").exists() else None
        pieces = [
            Scored(*clean, role, encode.folder, scores(role), predicted=fine_tuned)
            for role in SCORED_ROLES
        ]
        for number, (name, entry) in enumerate(self.score.shifts(inputs)[0].items()):
            altered = Units.open(entry.folder), Split.open(entry.folder)
            pieces.append(Scored(*altered, "test", entry.folder, scores(f"shift-{number}"), name))
        averages = self.kinds.averages(score.facts["trained_on"])
        ids = clean[0].ids
        stands_for = enumerate(np.load(split.folder / ORIGINALS).tolist())
        copies = {ids[unit]: ids[original] for unit, original in stands_for if unit != original}
        with isolated(self.score.encode.seed, self.kind):
            calibrator = self.component.create()
            facts = evaluate(calibrator, self.score.task, pieces, averages, copies, folder)
        if clean[1].window and self.score.encode.seed == illustrations.SEED:
            facts["traces"] = illustrations.traces(*clean, pieces[1].scores)
        for file in score.facts["pictures"].values():
            shutil.copy(score.folder / file, folder)
        seconds = {"train": train.facts["seconds"], "encode": encode.facts["seconds"]}
        if shifts:
            seconds["shift"] = sum(entry.facts["seconds"] for entry in shifts)
        return {
            **facts,
            "units": split.facts["units"] | facts["units"],
            "shifts": {
                name: {count: entry.facts[count] for count in ("tried", "kept")}
                for name, entry in zip(self.score.tested, shifts, strict=False)
            },
            "trained_on": score.facts["trained_on"],
            "averages": {
                name: present
                for name, kinds in averages.items()
                if (present := [kind for kind in kinds if kind in facts["groups"]])
            },
            "encoder_report": train.facts["report"],
            "scorer_report": score.facts["figures"],
            "pictures": score.facts["pictures"],
            "environment": score.facts["environment"],
            "timings": seconds | score.facts["timings"],
        }


def _thread_policy(choice: Choice[Any], device: str) -> ThreadPolicy:
    """The widest that any member asks for. On a GPU, threads have no bearing on the result."""
    asked = {member.cls.thread_policy for member in choice.family()} if device == "cpu" else ()
    return "all" if "all" in asked else "one" if "one" in asked else "share"
