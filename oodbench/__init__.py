"""Benchmark out-of-distribution detectors. Everything a plugin or a script needs is named here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oodbench.batch import Batch, TrainingSet
    from oodbench.components import (
        Calibrator,
        Dataset,
        Encoder,
        ImportPath,
        OutlierScorer,
        Part,
        Scorer,
        Scorers,
        Shift,
        Threshold,
    )
    from oodbench.errors import InputError
    from oodbench.exporting import export
    from oodbench.folders import data_folder
    from oodbench.hookspecs import hookimpl
    from oodbench.model import ExternalModel, Model
    from oodbench.monitor import Monitor, Verdict
    from oodbench.report import Report
    from oodbench.runner import run
    from oodbench.samples import Samples
    from oodbench.units import Split, Units

__all__ = [
    "Batch",
    "Calibrator",
    "Dataset",
    "Encoder",
    "ExternalModel",
    "ImportPath",
    "InputError",
    "Model",
    "Monitor",
    "OutlierScorer",
    "Part",
    "Report",
    "Samples",
    "Scorer",
    "Scorers",
    "Shift",
    "Split",
    "Threshold",
    "TrainingSet",
    "Units",
    "Verdict",
    "data_folder",
    "export",
    "hookimpl",
    "run",
]

# Names load on first use, so that `--help` and cached runs never wait for torch.
_HOMES = {
    "batch": ["Batch", "TrainingSet"],
    "components": [
        "Calibrator",
        "Dataset",
        "Encoder",
        "ImportPath",
        "OutlierScorer",
        "Part",
        "Scorer",
        "Scorers",
        "Shift",
        "Threshold",
    ],
    "errors": ["InputError"],
    "exporting": ["export"],
    "folders": ["data_folder"],
    "hookspecs": ["hookimpl"],
    "model": ["ExternalModel", "Model"],
    "monitor": ["Monitor", "Verdict"],
    "report": ["Report"],
    "runner": ["run"],
    "samples": ["Samples"],
    "units": ["Split", "Units"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"oodbench.{module}"), name)
    raise AttributeError(f"module 'oodbench' has no attribute {name!r}")
