"""Gives each stage its own random numbers, so that no stage depends on what ran before it."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from oodbench.fingerprint import digest


@contextmanager
def seeded(*purpose: object) -> Iterator[None]:
    """Seed the global generators, which plugins draw from, and give the caller's state back."""
    seed = int(digest(*purpose)[:8], 16)
    torch = sys.modules.get("torch")  # stages that need it import it first; the rest stay quick
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    torch_state = torch.get_rng_state() if torch else None
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch:
        torch.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        if torch:
            torch.set_rng_state(torch_state)
