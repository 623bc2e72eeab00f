"""Keeps each stage from depending on what ran before it in the process."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from oodbench.digests import digest


@contextmanager
def isolated(*purpose: object) -> Iterator[None]:
    """Seed the global generators and reset torch's global modes, then put the caller's back."""
    import torch

    seed = int(digest(*purpose)[:8], 16)
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        restore.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        restore.enter_context(torch.inference_mode(False))  # which also turns gradients on
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        torch.manual_seed(seed)
        torch.set_default_dtype(torch.float32)
        yield
