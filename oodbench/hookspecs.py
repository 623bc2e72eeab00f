"""The hooks through which every component, built-in or not, reaches the harness."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from oodbench.components import Calibrator, Dataset, Encoder, Scorer, Shift

hookspec = pluggy.HookspecMarker("oodbench")
hookimpl = pluggy.HookimplMarker("oodbench")


@hookspec
def oodbench_datasets() -> list[type[Dataset]] | None:
    """Return this plugin's dataset classes."""


@hookspec
def oodbench_encoders() -> list[type[Encoder]] | None:
    """Return this plugin's encoder classes."""


@hookspec
def oodbench_scorers() -> list[type[Scorer]] | None:
    """Return this plugin's scorer classes."""


@hookspec
def oodbench_calibrators() -> list[type[Calibrator]] | None:
    """Return this plugin's calibrator classes."""


@hookspec
def oodbench_shifts() -> list[type[Shift]] | None:
    """Return this plugin's shift classes."""
