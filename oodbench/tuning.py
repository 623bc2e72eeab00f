"""The stages behind `tune`. They are handed no calibration or test unit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oodbench.cache import Entry
from oodbench.isolation import isolated
from oodbench.stage import Facts, Stage
from oodbench.stages import Score, SplitUnits
from oodbench.toolkit.horizons import length_confound
from oodbench.toolkit.splits import channel_moments
from oodbench.units import Split, Units

if TYPE_CHECKING:
    from oodbench.batch import Batch

MAX_FOLDS = 4


def folds(classes: Sequence[str]) -> list[list[str]]:
    """The sets of known classes to withhold in turn. Each costs one more encoder."""
    count = min(len(classes), MAX_FOLDS)
    return [list(classes[start::count]) for start in range(count)]


@dataclass(frozen=True, eq=False)
class Withhold(SplitUnits):
    """A split of the training and validation units alone, with some classes as its pool."""

    kind = "withhold"
    whole: SplitUnits = field(kw_only=True)
    classes: Sequence[str] = field(kw_only=True)

    @property
    def inputs(self) -> tuple[Stage, ...]:
        return self.load, self.whole

    def identity(self) -> object:
        return self.whole.key, list(self.classes)

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        units, whole = Units.open(inputs[0].folder), Split.open(inputs[1].folder)
        withheld = np.isin(units.groups, list(self.classes))
        seen, nobody = np.sort(np.concatenate([whole.train, whole.validation])), np.arange(0)
        split = replace(
            whole,
            classes=[name for name in whole.classes if name not in self.classes],
            train=whole.train[~withheld[whole.train]],
            validation=whole.validation[~withheld[whole.validation]],
            calibration=nobody,
            test=nobody,
            pool=seen[withheld[seen]],
        )
        if units.subjects is not None:  # the pool must be as new as the validation units
            subjects = np.array(units.subjects)
            is_new = ~np.isin(subjects[split.pool], subjects[split.train])
            split = replace(split, pool=split.pool[is_new])
        if confound := length_confound(units, split):  # known classes may differ in length too
            split = replace(split, horizon=confound.fair_horizon)
        # A true unknown has no say in the standardisation either.
        if np.array_equal(whole.scale, channel_moments(units, whole.train)[1]):
            centre, scale = channel_moments(units, split.train)
            split = replace(split, centre=centre, scale=scale)
        split.save(folder)
        return {"training": split.training_digest(units), "classes": list(split.classes)}


@dataclass(frozen=True, eq=False)
class Trial(Score):
    """One candidate's AUROC on the validation units against the kinds in `trained_on`."""

    kind = "trial"

    def compute(self, folder: Path, /, *inputs: Entry) -> Facts:
        from oodbench.fitting import Pool
        from oodbench.metrics import auroc
        from oodbench.toolkit.scores import scores_of

        fitting = self.encode.fitting(inputs, folder, self.device)
        clean, needs = fitting.clean.private(), self.component.needs | {"history"}
        shifted = {n: clean.altered(entry.folder) for n, entry in self.shifts(inputs)[1].items()}
        pool = Pool.of(clean, shifted, self.task, self.trained_on, needs)

        def unit_scores(samples: "Batch") -> NDArray[np.float64]:
            starts = np.flatnonzero(samples.elapsed.cpu() == 0)
            return np.maximum.reduceat(scores_of(scorer, samples), starts)

        with isolated(self.encode.seed, Score.kind):
            scorer = self.component.create()
            scorer.fit(fitting.training_set(clean, needs))
            known = unit_scores(pool.inliers)
            return {"auroc": fmean(auroc(known, unit_scores(k)) for k in pool.outliers.values())}
