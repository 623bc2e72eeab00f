"""Lets a long training loop go on from where a killed run left it."""

from __future__ import annotations

import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from oodbench.digests import digest

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

SECONDS_BETWEEN = 60.0
log = logging.getLogger(__name__)
log.propagate = False  # the harness shows it, unless it was told to be quiet


@dataclass
class Progress:
    """The checkpoints of the stage that is running."""

    folder: Path
    reads: Mapping[str, str]  # what the stage has read so far, beside its inputs
    loops: int = 0
    seconds_before: float = 0.0  # the training time that earlier runs left in them


_current: ContextVar[Progress | None] = ContextVar("checkpoints", default=None)


def resumable(steps: int, network: nn.Module, *optimisers: Optimizer) -> Iterator[int]:
    """Count from 0 to `steps`, skipping those that an interrupted run of this stage finished.

    The result equals an undisturbed run's if a step depends only on its number, the network, the
    optimisers and torch's global generator. So set the learning rate from the step number.
    """
    import torch

    # Seeding each step covers every device, and leaves no generator state to store.
    seed = int(torch.randint(2**62, ()))
    file, first, seconds = None, 0, 0.0
    if progress := _current.get():
        progress.loops += 1
        # A checkpoint that was trained on another version of a file must not be taken up.
        made_from = f"-{digest(dict(progress.reads))[:12]}" if progress.reads else ""
        file = progress.folder / f"{progress.loops}{made_from}.safetensors"
        first, seconds = _load(file, network, optimisers)
        progress.seconds_before += seconds
    if first:
        log.info(f"resuming at step {first:,} of {steps:,}")
    saved = time.monotonic()
    for step in range(first, steps):
        torch.manual_seed(seed + step)
        yield step
        if file and (elapsed := time.monotonic() - saved) >= SECONDS_BETWEEN:
            seconds += elapsed
            _save(file, network, optimisers, {"steps": str(step + 1), "seconds": str(seconds)})
            log.info(f"step {step + 1:,} of {steps:,}")
            saved = time.monotonic()
    torch.manual_seed(seed + steps)


@contextmanager
def kept_in(folder: Path, reads: Mapping[str, str] = {}) -> Iterator[Progress]:
    """The harness wraps each stage in this. Outside a stage, nothing is saved."""
    progress = Progress(folder, reads)
    token = _current.set(progress)
    try:
        yield progress
    finally:
        _current.reset(token)


def discard() -> None:
    if progress := _current.get():
        shutil.rmtree(progress.folder, ignore_errors=True)


def seconds_before() -> float:
    return progress.seconds_before if (progress := _current.get()) else 0.0


def _save(
    file: Path, network: nn.Module, optimisers: Sequence[Optimizer], facts: dict[str, str]
) -> None:
    import torch

    from oodbench.toolkit.weights import save_tensors

    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}.{name}": value for name, value in state.items()}
    if not all(map(torch.is_tensor, tensors.values())):
        log.info("no checkpoint, since the optimiser keeps more than tensors")
        return
    file.parent.mkdir(exist_ok=True)
    draft = file.with_suffix(".draft")
    save_tensors(tensors, draft, facts)
    draft.replace(file)


def _load(file: Path, network: nn.Module, optimisers: Sequence[Optimizer]) -> tuple[int, float]:
    """Restore the checkpoint, if there is a whole one. Returns its steps and seconds."""
    import torch
    from safetensors import SafetensorError, safe_open

    owned: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(file, "pt") as stored:
            facts = stored.metadata()
            for key in stored.keys():  # noqa: SIM118 (not a dict)
                owner, _, name = key.partition("/")
                owned[owner][name] = stored.get_tensor(key).clone()
    except (FileNotFoundError, SafetensorError):
        return 0, 0.0
    network.load_state_dict(owned["network"])
    for number, optimiser in enumerate(optimisers):
        parameters = [p for group in optimiser.param_groups for p in group["params"]]
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in owned[str(number)].items():
            position, _, name = key.partition(".")
            if value.shape == (parameter := parameters[int(position)]).shape:
                # A fused optimiser assumes that its state is laid out like the parameter.
                value = torch.empty_like(parameter, dtype=value.dtype).copy_(value)
            state[int(position)][name] = value
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return int(facts["steps"]), float(facts["seconds"])
