"""Packs one row of a suite, on one seed, into a bundle that a monitor can open."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic_core import to_jsonable_python
from torch import Tensor, nn

from oodbench import plugin_files
from oodbench.bundle import FILE, FORMAT, Bundle, Description
from oodbench.cache import Cache
from oodbench.choice import Choice, map_paths
from oodbench.choosing import users_sources
from oodbench.components import Part
from oodbench.errors import InputError
from oodbench.execution.jobs import execute
from oodbench.fitting import Encoded, Fitting
from oodbench.folders import cache_folder
from oodbench.isolation import isolated
from oodbench.job import Job
from oodbench.monitor import Monitor
from oodbench.progress import Progress
from oodbench.refitting import FITTED_ROLES, part_name
from oodbench.results import Result
from oodbench.rows import outlier_scorers
from oodbench.stages import Evaluate, Score
from oodbench.suite import Suite, load_suites

PROBE_WINDOWS = 16


def export(
    suite: str | Path | Mapping[str, Any],
    method: str,
    file: str | Path,
    *,
    seed: int | None = None,
    alpha: float = 0.05,
    plugins: str | Path | Iterable[str | Path] = (),
    set: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Description:
    """Write the row's encoder, scorer and threshold to `file`, as `oodbench export` does.

    `method` is a row of the suite, or any scorer's name. The seed is by default the suite's first.
    """
    file = Path(file)
    if not isinstance(method, str):
        raise InputError(
            "a bundle holds no code, so its scorer must be named, and come from a plugin"
        )
    if not 0 < alpha < 1:
        raise InputError(f"alpha should be between 0 and 1, not {alpha}")
    _check_target(file)
    plugins = [plugins] if isinstance(plugins, str | Path) else list(plugins)
    overrides = {**(set or {}), "calibrator.alpha": [alpha]}
    try:
        chosen = _one_row(suite, method, seed, plugins, overrides)
        job = Job(chosen, Cache(cache_folder()), Progress(progress))
        with job.cache.in_use():
            job.read_data()
            if not job.splits[0].run(job.cache).facts["window"]:
                raise InputError("a monitor reads runs, and this dataset has no `window`")
            (job,) = execute([chosen], job.cache, job.progress, "cpu")
            for name, problem in job.failures.items():
                raise InputError(f"{name} failed: {problem}")
            ((name, ((result, _),)),) = job.rows.items()
            stage = job.plans[0].last[name, result.tuning.picked if result.tuning else ""]
            bundle, sources = _bundle(chosen, result, stage, job.cache)
        # This fails if the bundle would not open.
        Monitor.of(bundle, [*plugins, *sources], file.parent, "the bundle")
    finally:
        plugin_files.release()
    bundle.write(file)
    return bundle.description


def _check_target(file: Path) -> None:
    if not file.parent.is_dir():
        raise InputError(f"{file.parent}: no such folder")
    if file.exists():
        try:
            Bundle.read(file)
        except InputError:
            raise InputError(
                f"{file}: is not a bundle, so it is kept; choose another name"
            ) from None


def _one_row(
    suite: Any, method: str, seed: int | None, plugins: list[Any], overrides: dict[str, Any]
) -> Suite:
    options: dict[str, Any] = {"plugins": plugins, "overrides": overrides}
    first = load_suites(suite, **options)[0]
    options["seeds"] = [first.seeds[0] if seed is None else seed]
    names = {n for row, m in first.methods.items() for n in (row, m.section.row)}
    only, add = ([method], []) if method in names else ([], [method])
    chosen, *others = load_suites(suite, only=only, add=add, **options)
    if others or len(chosen.methods) > 1:
        raise InputError("a bundle holds one row, and this is a grid; choose its values with --set")
    if chosen.calibrator.cls.by_class:
        raise InputError("a run's class is known only at its end, so no threshold by class will do")
    if chosen.task != "ood" or any(outlier_scorers(m.scorer) for m in chosen.methods.values()):
        raise InputError("a bundle holds no outliers, so it is for the task `ood` and no pool")
    return chosen


def _bundle(
    suite: Suite, result: Result, stage: Evaluate, cache: Cache
) -> tuple[Bundle, list[Path]]:
    """With the user's Python files that it needs, and does not hold."""
    ((alpha, threshold),) = result.thresholds.items()
    if threshold.value is None:
        raise InputError(f"at alpha {alpha}, {threshold.note or 'the threshold is infinite.'}")
    (method,) = suite.methods.values()
    scorer = method.candidates[result.tuning.picked] if result.tuning else method.scorer
    entries, scored = (
        [each.run(cache) for each in stage.score.inputs],
        stage.score.run(cache).folder,
    )
    plain = stage.score.encode.fitting(entries, scored)
    fitting, clean = _Recording(plain.clean, plain.folder, plain.run_part), plain.clean.private()
    with isolated(result.seed, Score.kind):
        scorer.create().fit(fitting.training_set(clean, scorer.needs))

    units, split, samples = clean.data.units, clean.data.split, clean.data.samples("calibration")
    scores = np.load(scored / "calibration.npy")
    scores = scores if stage.column is None else scores[:, stage.column]
    windows = min(PROBE_WINDOWS, samples.counts[0])
    arrays = _training_arrays(clean, scorer.needs) | {
        "scaling/centre": np.broadcast_to(split.centre, units.rows.shape[1:]).astype(np.float64),
        "scaling/scale": np.broadcast_to(split.scale, units.rows.shape[1:]).astype(np.float64),
        "calibration/scores": np.maximum.reduceat(
            scores, np.cumsum(samples.counts) - samples.counts
        ),
        "calibration/windows": samples.counts,
        "probe/rows": units.rows_of(split.calibration[0])[: windows + samples.shape[0] - 1],
        "probe/scores": scores[:windows],
    }
    tensors = {name: torch.tensor(np.ascontiguousarray(array)) for name, array in arrays.items()}
    tensors |= {f"model/{n}": tensor for n, tensor in plain.clean.model().state_dict().items()}
    tensors |= fitting.weights
    sources = users_sources([suite.encoder, scorer, suite.calibrator])
    description = Description(
        format=FORMAT,
        suite=result.suite,
        method=result.method,
        seed=result.seed,
        encoder=_written(suite.encoder, tensors),
        scorer=_written(scorer, tensors),
        calibrator=_written(suite.calibrator, tensors),
        classes=result.classes,
        channels=list(units.channels),
        window=samples.shape[0],
        step_seconds=units.step_seconds,
        alpha=float(alpha),
        threshold=threshold.value,
        versions=result.environment["versions"],
        sources=[source.name for source in sources],
    )
    return Bundle(description, tensors), sources


def _training_arrays(clean: Encoded, needs: set[str]) -> dict[str, Any]:
    """Only what the scorer may read."""
    units = clean.data.units
    arrays: dict[str, Any] = {}
    for role in FITTED_ROLES:
        members = clean.data.split.role(role)
        stored = clean.outputs(role, needs).arrays
        arrays |= {f"{role}/{name}": stored[name] for name in {"predictions", *needs} & {*stored}}
        arrays[f"{role}/lengths"] = np.diff(units.bounds)[members]
        arrays[f"{role}/labels"] = clean.data.samples(role).unit_labels
        if needs & {"inputs", "history", "layers"}:
            arrays[f"{role}/rows"] = np.concatenate([units.rows_of(unit) for unit in members])
    return arrays


def _written(choice: Choice[Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    """The component as a suite would give it. Any file that it names joins the tensors."""

    def bundled(path: Path) -> str:
        if not path.is_file():
            raise InputError(f"{choice.cls.name} names {path}, and only a file can be bundled")
        name = f"{len(tensors)}{path.suffix}"
        tensors[f"files/{name}"] = torch.from_numpy(np.fromfile(path, np.uint8))
        return FILE + name

    parameters = choice.with_members(lambda member: _written(member, tensors))
    return {"name": choice.cls.name, **to_jsonable_python(map_paths(parameters, bundled))}


@dataclass
class _Recording(Fitting):
    weights: dict[str, Tensor] = field(default_factory=dict)

    def fitted(self, part: Part) -> nn.Module:
        network = super().fitted(part)
        self.weights |= {f"{part_name(part)}/{n}": t for n, t in network.state_dict().items()}
        return network

    def attach(self, name: str, png: bytes) -> None:
        """The folder is a finished cache entry, which already has its pictures."""
