"""The file that `oodbench export` writes: tensors and one JSON description, in safetensors form.

A scorer's private state would not outlive a change to its code. So a bundle holds what the scorer
was fitted on, opening it repeats the fit, and a stored probe proves that the scores are the same.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from oodbench.errors import InputError
from oodbench.results import write_atomically

FORMAT: Literal[2] = 2
KEY = "oodbench"  # of the description, in the file's metadata
FILE = "bundled file "  # starts a parameter that names a file in the bundle


class Description(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal[1, 2]
    suite: str
    method: str
    seed: int
    encoder: dict[str, Any]  # each as a suite would give it
    scorer: dict[str, Any]
    calibrator: dict[str, Any]
    classes: list[str]
    channels: list[str]  # empty if the data does not name them
    window: int = Field(ge=1)
    step_seconds: float | None
    alpha: float
    threshold: float
    versions: dict[str, str]
    sources: list[str] = []  # the user's Python files that a parameter names; not in format 1


@dataclass(frozen=True)
class Bundle:
    description: Description
    tensors: Mapping[str, Tensor]  # named GROUP/NAME

    def group(self, name: str) -> dict[str, Tensor]:
        prefix = f"{name}/"
        return {n.removeprefix(prefix): t for n, t in self.tensors.items() if n.startswith(prefix)}

    def stretches(self) -> tuple[int, int]:
        """The windows in a stream's first stretch, and in each later one.

        The threshold is for the highest score of a run, and the chance of a false alarm grows with
        the length: at the mean length it is about alpha. The first stretch is longer, so that runs
        like the calibration runs are judged whole, but never so long that the chance doubles.
        """
        if self.description.format == 1:  # the training runs stand in for the calibration runs
            counts = self.tensors["train/lengths"] - self.description.window + 1
        else:
            counts = self.tensors["calibration/windows"]
        mean = max(int(counts.double().mean()), 1)
        return max(min(int(counts.max()), 2 * mean), 1), mean

    def write(self, file: Path) -> None:
        # Copies, since tied weights may not share their memory in the file.
        tensors = {
            name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in self.tensors.items()
        }
        write_atomically(file, save(tensors, {KEY: self.description.model_dump_json()}))

    @classmethod
    def read(cls, file: Path) -> "Bundle":
        if not file.is_file():
            raise InputError(f"{file}: no such file; `oodbench export` writes a bundle")
        try:
            with safe_open(file, "pt") as stored:
                description = Description.model_validate_json((stored.metadata() or {})[KEY])
                # Copies, so that a monitor outlives a new export to the same file.
                return cls(description, {n: stored.get_tensor(n).clone() for n in stored.keys()})  # noqa: SIM118
        except (SafetensorError, KeyError):
            raise InputError(f"{file}: not a bundle, or one that was cut short") from None
        except ValidationError as error:
            if any(fault["loc"] == ("format",) for fault in error.errors()):
                problem = f"not in bundle format 1 or {FORMAT}; is oodbench up to date?"
                raise InputError(f"{file}: {problem}") from None
            raise InputError(f"{file}: damaged: {error.errors()[0]['msg']}") from None
