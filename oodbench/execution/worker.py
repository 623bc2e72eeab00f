"""A process that runs stages one after another, for `--jobs` and for each thread of a Dask worker.

Stages seed global generators, so two may never share a process. And in one of its own, a plugin
that crashes takes nothing else with it. Pickles pass only between it and its parent.
"""

import errno
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import IO, Any

from oodbench import devices, threads
from oodbench.cache import Cache
from oodbench.errors import PLUGIN_FAULTS, DiskFull, InputError, describe
from oodbench.execution.executor import Failure, Say, attempt
from oodbench.execution.shipping import Shipment, unpack_stage

THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS")
TRIES = 2  # a process may be killed for no fault of its stage


@dataclass(frozen=True)
class Setting:
    """What a worker needs to know for a whole run."""

    cache: Cache
    shipment: Shipment
    environment: dict[str, str]
    folder: str  # the run's working directory, which is used if the worker has it
    all_threads: int
    share: int


class Worker:
    """The parent's end. The process starts on first use, and ends when the parent does."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self.closed = setting, False
        self.process: subprocess.Popen[bytes] | None = None

    def run(self, packed: bytes, say: Say) -> Failure | None:
        for _ in range(TRIES):
            try:
                failure: Failure | None = self._ask("stage", packed, say)
                return failure
            except _Died as death:
                how = str(death)
        return Failure(f"its process ended {how}, each of {TRIES} times that it was tried")

    def find_device(self, device: str) -> str:
        try:
            return str(self._ask("device", device, print))
        except _Died as death:
            raise InputError(f"a worker's process ended {death}; see its log") from None

    def close(self) -> None:
        self.closed = True
        if process := self.process:
            _kill(process)
            process.wait()

    def _ask(self, question: str, about: object, say: Say) -> Any:
        messages: list[object] = [(question, about)]
        if self.process is None:
            self.process, messages = self._start(), [self.setting, *messages]
        process = self.process
        assert process.stdin and process.stdout
        try:
            with _ignoring_a_closed_pipe():  # reading from the process then finds that it died
                for message in [] if self.closed else messages:
                    _send(process.stdin, message)
            while not self.closed:
                match pickle.load(process.stdout):
                    case "say", text:
                        say(text)
                    case "answer", answer:
                        return answer
                    case "stop", error:
                        break
            else:
                error = InputError("the run was stopped")
        except (EOFError, pickle.UnpicklingError):
            status = process.wait()
            error = _Died(f"by signal {-status}" if status < 0 else f"with status {status}")
        self.process = None
        with _ignoring_a_closed_pipe(), process:
            _kill(process)
        raise error

    def _start(self) -> subprocess.Popen[bytes]:
        limits = {f"{name}_NUM_THREADS": str(self.setting.share) for name in THREAD_VARIABLES}
        return subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | self.setting.environment | limits,
            start_new_session=True,  # Ctrl-C is for the parent, which then ends this process
        )


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Along with any processes that a plugin started, which would keep the run's output open."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


class _Died(Exception):
    pass


@contextmanager
def _ignoring_a_closed_pipe() -> Iterator[None]:
    """Writing to a process that has died gives a broken pipe, or on Windows, EINVAL."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):
            raise


def serve() -> None:
    """The worker's own end."""
    # A plugin may print or read, so the standard streams are taken out of the conversation.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    messages: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, messages.put), daemon=True).start()
    setting: Setting = messages.get()
    try:
        with suppress(OSError):
            os.chdir(setting.folder)
        setting.shipment.unpack()
        with setting.cache.in_use():
            while True:
                question, about = messages.get()
                if question == "device":
                    answer: object = devices.find(about)
                else:
                    answer = _run(about, setting, lambda text: _send(outgoing, ("say", text)))
                _send(outgoing, ("answer", answer))
    except (DiskFull, InputError) as error:
        _send(outgoing, ("stop", error))
    except PLUGIN_FAULTS as error:
        _send(outgoing, ("stop", InputError(f"a worker could not start: {describe(error)}")))


def _listen(incoming: IO[bytes], put: Callable[[object], None]) -> None:
    try:
        while True:
            put(pickle.load(incoming))
    finally:  # the parent has gone, however it ended
        os._exit(0)


def _run(packed: bytes, setting: Setting, say: Say) -> Failure | None:
    try:
        stage = unpack_stage(packed)
    except PLUGIN_FAULTS as error:
        return Failure(f"a worker cannot load it: {describe(error)}")
    with threads.sharing(setting.all_threads, setting.share):
        return attempt(stage, setting.cache, say)


def _send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()
