"""Turns a bundle back into a model, a fitted scorer and a calibrator."""

import re
import tempfile
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from torch import nn

from oodbench.batch import Outputs
from oodbench.bundle import FILE, Bundle, Description
from oodbench.choice import Choice
from oodbench.choosing import Chooser, check_packages
from oodbench.components import Calibrator, Part, Scorer
from oodbench.digests import digest
from oodbench.encoding import Data
from oodbench.errors import InputError
from oodbench.fitting import Encoded, Fitting
from oodbench.isolation import isolated
from oodbench.model import Model
from oodbench.registry import Registry
from oodbench.stages import Score
from oodbench.suite_file import Section, Source
from oodbench.units import Split, Units

FITTED_ROLES = ("train", "validation")


@dataclass(frozen=True)
class Rule:
    model: Model
    scorer: Scorer
    scorers_model: Model  # its own copy
    needs: Set[str]
    calibrator: Calibrator


def part_name(part: Part) -> str:
    return f"part-{digest(Choice.of(part).settings())[:12]}"


def refit(bundle: Bundle, plugins: Iterable[str | Path], source: Source) -> Rule:
    about, named = bundle.description, list(map(Path, plugins))
    registry = Registry(file for file in named if not _is_plain_source(file, about))
    chooser = Chooser(registry, only_files=[file.resolve() for file in named])
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for number, (name, content) in enumerate(bundle.group("files").items()):
            files[FILE + name] = str(Path(folder, f"{number}{Path(name).suffix}"))
            content.numpy().tofile(files[FILE + name])

        def choose(kind: str) -> Choice[Any]:
            section = Section.of(_with_files(getattr(about, kind), files), kind, source)
            choice = chooser.choose(f"{kind}s", kind, section)
            check_packages(choice)
            return choice

        encoder, scorer, calibrator = map(choose, ("encoder", "scorer", "calibrator"))
        shape = (about.window, *bundle.tensors["scaling/centre"].shape)

        def restore() -> Model:
            with isolated("restore"):
                model: Model = encoder.create().build(shape, len(about.classes))
            model.load_state_dict(bundle.group("model"))
            return model.eval().requires_grad_(False)

        stored = _Stored(_data(bundle), Path(), restore, bundle)
        own, fitted = stored.private(), scorer.create()
        with isolated(about.seed, Score.kind):
            fitted.fit(_Restoring(stored, Path(), _no_training).training_set(own, scorer.needs))
        return Rule(restore(), fitted, own.model(), scorer.needs, calibrator.create())


def _is_plain_source(file: Path, about: Description) -> bool:
    """True for a file that one of the bundle's import paths leads into, and that has no hooks."""
    module = file.resolve().parent.name if file.name == "__init__.py" else file.stem
    settings = about.model_dump_json(include={"encoder", "scorer", "calibrator"})
    mentioned = re.search(rf"\b{re.escape(module)}[.:]", settings)
    return bool(mentioned and file.is_file() and b"hookimpl" not in file.read_bytes())


def _with_files(value: Any, files: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: _with_files(item, files) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_files(item, files) for item in value]
    return files.get(value, value) if isinstance(value, str) else value


def _data(bundle: Bundle) -> Data:
    def joined(name: str) -> Any:
        return np.concatenate([bundle.tensors[f"{role}/{name}"].numpy() for role in FITTED_ROLES])

    about, lengths = bundle.description, joined("lengths")
    centre, scale = (bundle.tensors[f"scaling/{name}"].numpy() for name in ("centre", "scale"))
    unread = np.broadcast_to(centre, (lengths.sum(), *centre.shape))  # which takes no memory
    units = Units(
        rows=joined("rows") if "train/rows" in bundle.tensors else unread,
        ids=[str(unit) for unit in range(len(lengths))],
        groups=[about.classes[label] for label in joined("labels")],
        lengths=lengths.tolist(),
        channels=about.channels,
    )
    ends = [len(bundle.tensors["train/lengths"]), len(lengths)]
    train, validation, nobody = np.split(np.arange(len(lengths)), ends)
    split = Split(
        classes=about.classes,
        train=train,
        validation=validation,
        calibration=nobody,
        test=nobody,
        window=about.window,
        centre=centre,
        scale=scale,
    )
    return Data(units, split, "cpu")


@dataclass(frozen=True)
class _Stored(Encoded):
    bundle: Bundle

    def outputs(self, role: str, needs: Set[str]) -> Outputs:
        arrays = {name: tensor.numpy() for name, tensor in self.bundle.group(role).items()}
        return Outputs(arrays, self.data.samples(role), self.model, needs, "cpu")


class _Restoring(Fitting):
    """Parts come from the bundle, and are not trained again."""

    clean: _Stored

    def fitted(self, part: Part) -> nn.Module:
        with isolated("restore"):
            network = self._build(part)
        network.load_state_dict(self.clean.bundle.group(part_name(part)))
        return network.eval().requires_grad_(False)

    def attach(self, name: str, png: bytes) -> None:
        """A monitor has no use for pictures."""


def _no_training(part: Part) -> NoReturn:
    raise InputError(f"the bundle lacks the part {part.name}")
