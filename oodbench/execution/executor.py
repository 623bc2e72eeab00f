"""What every way of running stages offers, and the plainest of them."""

import logging
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

from oodbench import devices
from oodbench.cache import Cache
from oodbench.errors import PLUGIN_FAULTS, DiskFull, InputError, ParameterError, describe
from oodbench.stage import Stage
from oodbench.toolkit.checkpoints import log

Say = Callable[[str], None]


@dataclass(frozen=True)
class Failure:
    """Why a stage has no output. It is plain data, so that it can come from another process."""

    text: str
    refusal: InputError | None = None  # if the stage found fault with its input


def attempt(stage: Stage, cache: Cache, say: Say) -> Failure | None:
    """Put the stage's output in the cache. A full disk is no fault of its own, so that raises."""
    try:
        with _log_to(say):
            stage.run(cache)
    except DiskFull:
        raise
    except InputError as error:
        plain = InputError(str(error))
        if isinstance(error, ParameterError):
            plain = ParameterError(error.key, error.problem)
        return Failure(describe(error, stage.component.file), plain)
    except PLUGIN_FAULTS as error:
        return Failure(describe(error, stage.component.file))
    return None


class Executor:
    """Runs one stage at a time, in this process."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def find_device(self, device: str) -> str:
        """As `devices.find`, where the stages will run."""
        return devices.find(device)

    def has_room(self, running: Collection[Stage], stage: Stage | None) -> bool:
        """Whether this stage, or with None the least of stages, may start beside those."""
        return not running

    def start(self, stage: Stage, rank: int, say: Say) -> Future[Failure | None]:
        """Stages of lower rank are more urgent."""
        return finished(attempt(stage, self.cache, say))

    def close(self) -> None:
        """Stop what is still running."""


def finished(failure: Failure | None) -> Future[Failure | None]:
    future: Future[Failure | None] = Future()
    future.set_result(failure)
    return future


@contextmanager
def _log_to(say: Say) -> Iterator[None]:
    """Show the progress of long training loops."""

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage())

    printer = Printer()
    log.setLevel(logging.INFO)
    log.addHandler(printer)
    try:
        yield
    finally:
        log.removeHandler(printer)
