"""How many of torch's threads a stage gets.

A sum that is shared among threads rounds differently for each number of them, and training makes
such differences grow. So a stage that trains keeps one number, however many jobs run beside it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from oodbench.components import ThreadPolicy

_all: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def sharing(everything: int, share: int) -> Iterator[None]:
    """For a worker: `everything` is the number that a serial run would have."""
    token = _all.set(everything)
    try:
        with _using(share):
            yield
    finally:
        _all.reset(token)


@contextmanager
def following(policy: ThreadPolicy) -> Iterator[None]:
    if policy == "share":
        yield
        return
    import torch

    everything = _all.get() or torch.get_num_threads()
    with sharing(everything, everything if policy == "all" else 1):
        yield


@contextmanager
def _using(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
