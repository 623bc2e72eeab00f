"""The base classes that plugins extend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, dataclass_transform

from pydantic import AfterValidator, BeforeValidator, Field

from oodbench.parameters import Marker, distinct, schema_of, validate

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from torch import Tensor, nn

    from oodbench.batch import Batch, TrainingSet
    from oodbench.model import Model
    from oodbench.samples import Samples
    from oodbench.units import Split, Units

# What a scorer may list in `needs`. The first three come with every encoder.
ALWAYS_PROVIDED = frozenset({"history", "inputs", "predictions"})
OUTPUTS = ALWAYS_PROVIDED | {"features", "logits", "layers", "model"}

Level = Annotated[float, Field(gt=0, lt=1)]
Alphas = Annotated[
    list[Level],
    Field(min_length=1),
    BeforeValidator(
        lambda alpha: alpha if isinstance(alpha, list) else [alpha],
        json_schema_input_type=Level | list[Level],
    ),
    AfterValidator(lambda alphas: sorted(distinct(alphas))),
]
# A parameter such as "package.module:Name" or "file.py:Name". That code is part of the cache key.
ImportPath = Annotated[str, Marker.IMPORT_PATH]
# Torch's threads beside other jobs: a share of the cores, always one, or all as in a serial run.
ThreadPolicy = Literal["share", "one", "all"]


@dataclass_transform(kw_only_default=True, eq_default=False)
class Component:
    """A named part of the pipeline. Its public typed fields are its parameters."""

    name: ClassVar[str]
    paper: ClassVar[str] = ""
    # Optional modules that it imports, each with what to install. Checked before any work.
    needs_packages: ClassVar[Mapping[str, str]] = {}
    # Parameters for `oodbench check`, where the defaults are slow or one is required.
    check_with: ClassVar[Mapping[str, Any]] = {}
    # A fit that trains a network needs "one" or "all" to give the same weights under `--jobs`.
    thread_policy: ClassVar[ThreadPolicy] = "share"

    def __init__(self, **parameters: Any) -> None:
        vars(self).update(validate(schema_of(type(self)), parameters))

    def preflight(self) -> None:
        """Raise an InputError for parameters that cannot work. It runs before any training."""


class Dataset(Component, ABC):
    """Reads units once, then splits them for each seed."""

    # Parameters that only `split` reads. Changing one does not read the data again.
    split_parameters: ClassVar[Set[str]] = frozenset()

    def sources(self) -> list[Path]:
        """The files or folders that `load` reads, fetched first if they are absent."""
        return []

    def default_encoder(self) -> Mapping[str, Any] | None:
        """The `encoder` of a suite that names none, for data that is already encoded."""
        return None

    @abstractmethod
    def load(self) -> Units:
        """Every unit, known or not."""

    @abstractmethod
    def split(self, units: Units, seed: int) -> Split:
        """Which units serve which role under this seed."""


class Encoder(Component, ABC):
    """Builds and trains the model whose outputs the scorers read."""

    provides: ClassVar[Set[str]] = frozenset({"features", "logits", "model"})
    pretrained = False  # true if it learnt from other data, which the leaderboard then says
    # True if it was trained elsewhere. It then gets unstandardised inputs, and cannot be tuned
    # by withholding classes.
    external: ClassVar[bool] = False
    thread_policy: ClassVar[ThreadPolicy] = "all"

    @abstractmethod
    def build(self, shape: tuple[int, ...], classes: int) -> Model:
        """An untrained model for samples of this shape."""

    @abstractmethod
    def fit(self, model: Model, train: Samples, validation: Samples) -> Mapping[str, float] | None:
        """Train the model in place. Any figures returned are stored with each result."""


class Scorer(Component, ABC):
    """Gives each sample one number. Higher always means more out of distribution."""

    needs: ClassVar[Set[str]] = frozenset({"features", "logits"})
    # Small enough that comparing a batch with every training sample fits in memory.
    samples_per_batch: ClassVar[int] = 1024
    # A batch is smaller still if the features and logits that it needs would be more than these.
    numbers_per_batch: ClassVar[int] = 2**26
    # A parameter whose values in a grid `score_sweep` serves from one fit, at the largest of them.
    sweep: ClassVar[str] = ""
    # False lets it run on Apple's GPUs, which lack that type. If true, it gets their CPU.
    needs_float64: ClassVar[bool] = True

    def fit(self, train: TrainingSet) -> None:
        """Learn from the training samples, if the method needs to."""

    @abstractmethod
    def score(self, batch: Batch) -> Tensor | ArrayLike:
        """One score for each sample, which must not depend on the rest of the batch."""

    def score_sweep(self, batch: Batch, values: Sequence[Any]) -> Tensor | ArrayLike:
        """(samples, values): what `score` would give at each value of the parameter `sweep`."""
        raise NotImplementedError(f"{type(self).__name__} sets `sweep`, so it needs score_sweep()")


# A parameter that lists other scorers. The harness hands them over as unfitted objects.
Scorers = Annotated[list[Scorer], Marker.SCORERS]


class OutlierScorer(Scorer, ABC):
    """A scorer whose `fit` also reads `train.inliers` and `train.outliers`. Its row says so."""

    thread_policy: ClassVar[ThreadPolicy] = "all"
    # The kinds or families of outlier that it is handed. By default, all that the pool has.
    trains_on: list[str] | None = Field(default=None, min_length=1)


class Part(Component, ABC):
    """A costly step of a scorer's fit, such as a generator. `train.fitted(part)` caches it.

    It sees the training and validation samples alone, so rows and suites can share it.
    """

    needs: ClassVar[Set[str]] = frozenset({"features", "logits"})
    thread_policy: ClassVar[ThreadPolicy] = "all"

    @abstractmethod
    def build(self, train: TrainingSet) -> nn.Module:
        """An untrained network. Only its state dict is stored."""

    @abstractmethod
    def fit(self, network: Any, train: TrainingSet) -> None:
        """Train the network in place."""


class Shift(Component, ABC):
    """Alters units that the model gets right. Those that it then gets wrong are out of scope."""

    family: ClassVar[str] = "covariate"
    needs: ClassVar[Set[str]] = frozenset({"model"})
    samples_per_batch: ClassVar[int] = 256
    test: float = Field(default=1.0, gt=0, le=1)  # the share of the test units to alter
    # The share of the validation units to alter for the training pool. At 0, the kind is unseen.
    pool: float = Field(default=0.0, ge=0, le=1)

    @abstractmethod
    def apply(self, inputs: Tensor, labels: Tensor, model: Model) -> Tensor:
        """An altered copy of each input, in the same shape and units."""


@dataclass(frozen=True)
class Threshold:
    """A unit is rejected when its score is greater than `value`."""

    value: float
    _: KW_ONLY
    note: str = ""  # shown beside the results, such as why the value is infinite
    details: Mapping[str, float] = field(default_factory=dict)


class Calibrator(Component, ABC):
    """Turns the scores of held-out known units into a threshold for each level in `alpha`."""

    # True to be called for each predicted class apart, with that class's scores alone.
    by_class: ClassVar[bool] = False
    # False if it does not promise a false-alarm rate of at most alpha, on average.
    guaranteed: ClassVar[bool] = True
    alpha: Alphas = Field(default=[0.05])

    @abstractmethod
    def threshold(self, calibration: NDArray[Any], alpha: float) -> Threshold:
        """The threshold that aims at a false-alarm rate of at most `alpha`."""

    def p_values(self, calibration: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any] | None:
        """A p-value for each of `scores`, where the method has them."""
        return None


KINDS: dict[str, type[Component]] = {
    "datasets": Dataset,
    "encoders": Encoder,
    "scorers": Scorer,
    "calibrators": Calibrator,
    "shifts": Shift,
}
