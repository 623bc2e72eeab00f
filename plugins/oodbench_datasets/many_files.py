"""Reads many files at once, and holds few of them in memory."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

from numpy.typing import NDArray

from oodbench.toolkit import arrays

T = TypeVar("T")
R = TypeVar("R")
Names = TypeVar("Names", bound=Hashable)
THREADS = 4


def read_ahead(read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`, in threads that stay only a little ahead."""
    with ThreadPoolExecutor(THREADS) as pool:
        futures = (pool.submit(read, item) for item in items)
        begun: deque[Future[R]] = deque(islice(futures, 2 * THREADS))
        while begun:
            begun.extend(islice(futures, 1))
            yield begun.popleft().result()


def join_runs(
    runs: Iterable[tuple[Names, NDArray[Any]]],
) -> tuple[list[Names], list[int], NDArray[Any]]:
    """Each run's channels and length, and all their rows, if they agree on the channels."""
    channels: list[Names] = []
    lengths = []

    def alike() -> Iterator[NDArray[Any]]:
        for names, rows in runs:
            channels.append(names)
            lengths.append(len(rows))
            if names == channels[0]:
                yield rows

    return channels, lengths, arrays.joined(alike())
