"""Finds the device that a run computes on."""

import os

from oodbench.errors import InputError, describe

AUTO = "auto"
BEST_FIRST = ("cuda", "mps", "cpu")


def kind_of(device: str) -> str:
    """`cuda` for `cuda:1`."""
    return device.partition(":")[0]


def find(device: str) -> str:
    """The device if it works in this process, or for `auto`, the best that does."""
    if device == "cpu":
        return device
    # MPS lacks some of torch's operations. This runs those on the CPU, if torch is yet to load.
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    if device == AUTO:
        return next(each for each in BEST_FIRST if not _fault(each))
    if fault := _fault(device):
        raise InputError(f"--device: cannot use {device!r}: {fault:.200}")
    return device


def _fault(device: str) -> str:
    """Trying it also rules out a GPU that is present, but too old for this build of torch."""
    import torch

    try:
        torch.ones(1, device=device).add(1).cpu()
    except Exception as error:  # torch's exception type differs from one backend to the next
        return describe(error)
    return ""
