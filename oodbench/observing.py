"""Notes the files, variables and libraries that a user's code reads while it runs.

Python's audit events tell of every file that it opens. It raises none for reading a variable or
for asking about a file, so those calls are wrapped while something is observed.
"""

import math
import os
import sys
import sysconfig
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import source_from_cache
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

from oodbench import imports, libraries
from oodbench.digests import stamp_of
from oodbench.folders import cache_folder
from oodbench.listening import OUTSIDE_EVENTS, listening
from oodbench.reads import UNCHECKABLE, Reads, state_of

T = TypeVar("T")
# These only carry out what their caller asks, so a read is put down to that caller.
GO_BETWEENS = {"httpcore", "httpx", "requests", "urllib3", *sys.stdlib_module_names}
# These list the installed packages, or quote lines of source. Neither is an input.
BOOKKEEPERS = {"importlib.metadata", "inspect", "traceback", "warnings", "_py_warnings"}
SYSTEM_FOLDERS = ("/dev", "/proc", "/sys", sysconfig.get_path("stdlib"))
FILES_KEPT_BY_A_LIBRARY = 16  # past that, it is reading files for its callers, and not its settings
CLOCK_TICK = 10**7  # nanoseconds by which a file's times may lag behind the clock
# The harness sets these for its workers.
OWN_VARIABLES = ("OMP_", "MKL_", "OPENBLAS_", "OODBENCH_CACHE")

# By module: what was read while its code ran. It may keep that in memory for later stages.
_on_import: dict[str, Reads] = defaultdict(dict)
_since_import: dict[str, Reads] = defaultdict(dict)
_observers: list["Observer"] = []  # a part's stage runs inside a scorer's
_thread = threading.local()


@dataclass
class Observer:
    covered: Set[Path] = frozenset()  # files and folders that the cache key already stands for
    reads: Reads = field(default_factory=dict)
    memory: dict[str, Reads] = field(default_factory=lambda: _since_import)
    modules: set[str] = field(default_factory=set)  # the user's own, which were imported meanwhile
    thread: threading.Thread = field(default_factory=threading.current_thread)
    earlier_threads: list[threading.Thread] = field(default_factory=threading.enumerate)
    started: float = field(default_factory=lambda: time.time_ns() - CLOCK_TICK)
    _asked_about: set[str] = field(default_factory=set)
    _opened: set[str] = field(default_factory=set)
    _written: set[str] = field(default_factory=set)

    def run(self, work: Callable[[], T]) -> T:
        before = {*sys.modules}
        with ExitStack() as undo:
            if not _observers:
                undo.enter_context(listening(_tell))
            _observers.append(self)
            undo.callback(_observers.pop)
            undo.enter_context(_observed(True))
            try:
                return work()
            finally:
                self.modules |= {n for n in {*sys.modules} - before if imports.is_users(n)}

    def hear(self, event: str, target: Any, flags: int, callers: list[str]) -> None:
        if not BOOKKEEPERS.isdisjoint(_called(callers)):
            return
        asker = next((module for module in callers if not _is_go_between(module)), "")
        if event in OUTSIDE_EVENTS or event == "variables":
            if imports.is_users(asker):
                self._note("variables:" if event == "variables" else UNCHECKABLE, callers)
        elif event == "variable":
            if not (_for_a_foundation(callers) or target.startswith(OWN_VARIABLES)):
                self._note(f"variable:{target}", callers)
        elif isinstance(target, str | bytes | os.PathLike | None):  # and no file that is open
            self._hear_of_file(event, Path(os.fsdecode(target or ".")), flags, asker, callers)

    def _hear_of_file(
        self, event: str, path: Path, flags: int, asker: str, callers: list[str]
    ) -> None:
        if callers[0].startswith("importlib._bootstrap"):
            if event != "open" or flags & os.O_WRONLY:
                return  # Python is looking for a module, or storing its bytecode
            with suppress(ValueError):
                path = Path(source_from_cache(str(path)))
        place, name = path.absolute(), f"file:{path}"
        if imports.is_installed_path(str(place.parent)):
            library = libraries.owner_of(place)
            if event == "open" and not _for_a_foundation([library, *callers]):
                self._note(f"library:{library}", callers)
        elif not self._ignored.isdisjoint([place, *place.parents]):
            return
        elif event == "open":
            self._hear_of_opening(path, flags, callers)
        elif str(place) in self._written:
            return
        elif event == "listing":
            if not _for_a_foundation(callers):
                self._note(f"listing:{path}", callers)
        elif event == "exists":
            # A library often asks this before it hands a file to compiled code.
            if imports.is_users(asker) or os.path.isfile(path):  # noqa: PTH113 (it never raises)
                self._asked_about.add(str(place))
                self._note(name, callers)
        elif imports.is_users(callers[0] if event == "times" else asker):
            self._note(f"{event}:{path}", callers)

    def _hear_of_opening(self, path: Path, flags: int, callers: list[str]) -> None:
        place, name = str(path.absolute()), f"file:{path}"
        reading = not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
        if reading and place not in self._written:
            self._opened.add(name)
            self._note(name, callers)
            if self._is_new(path):  # compiled code wrote it, or somebody else has just done so
                self._note(UNCHECKABLE, callers)
        elif reading and place in self._asked_about:  # made because it was absent, to be reused
            self._note(f"memo:{path}", callers)
        if flags & (os.O_WRONLY | os.O_RDWR):
            # What the code writes is its own log or scratch file, unless it has read it first.
            self._written.add(place)
            for reads in (self.reads, *self.memory.values()):
                reads.pop(name, None)
            if name in self._opened:
                self._note(UNCHECKABLE, callers)

    @cached_property
    def _ignored(self) -> set[Path]:
        return {*self.covered, cache_folder(), *_harness_folders()}

    def _is_new(self, path: Path) -> bool:
        stamp = stamp_of(path)
        return bool(stamp) and stamp[-1] > self.started

    def _note(self, name: str, callers: list[str]) -> None:
        self.reads[name] = state_of(name)
        for module in filter(imports.is_users, callers):
            self.memory[module][name] = self.reads[name]
        # A library is imported only once, and may read its own settings only once.
        for library in _packages_called(callers) - libraries.FOUNDATIONS - GO_BETWEENS:
            kept = self.memory[library]
            has_room = sum(each.startswith("file:") for each in kept) < FILES_KEPT_BY_A_LIBRARY
            is_setting = name.startswith("file:") and (has_room or name in kept)
            if is_setting or name.startswith(("library:", "variable:")):
                kept[name] = self.reads[name]


def _is_go_between(module: str) -> bool:
    return imports.top_level(module) in GO_BETWEENS and not imports.is_users(module)


def _for_a_foundation(callers: list[str]) -> bool:
    """True unless the user's code asked, by itself or through a library of its own choice."""
    asked = any(map(imports.is_users, callers))
    return not (asked and libraries.FOUNDATIONS.isdisjoint(_packages_called(callers)))


def _called(callers: list[str]) -> Iterator[str]:
    """The modules on the stack between the read and the user's nearest code."""
    return takewhile(lambda module: not imports.is_users(module), callers)


def _packages_called(callers: list[str]) -> set[str]:
    return set(map(imports.top_level, _called(callers)))


def importing(work: Callable[[], T]) -> tuple[T, set[str]]:
    """Import a plugin. Returns what `work` does, and the user's modules that it imported."""
    observer = Observer(memory=_on_import, started=math.inf)
    return observer.run(work), observer.modules


def read_on_import(modules: Iterable[str]) -> Reads:
    return _recalled(_on_import, modules)


def read_since_import(modules: Iterable[str]) -> Reads:
    return _recalled(_since_import, modules)


def _recalled(memory: Mapping[str, Reads], modules: Iterable[str]) -> Reads:
    return {name: state for m in sorted(modules) for name, state in memory.get(m, {}).items()}


def forget() -> None:
    """For a run's end. The next imports the user's files again, but no installed plugin."""
    for memory in (_on_import, _since_import):
        for module in [*memory]:
            installed = imports.top_level(module) in imports.installed_plugins()
            if imports.is_users(module) and not installed:
                del memory[module]


def pass_on(reads: Mapping[str, str]) -> None:
    """The code that is being observed now stands on these too."""
    if _observers:
        _observers[-1].reads |= reads


def unobserved() -> AbstractContextManager[None]:
    """For the harness's own reading."""
    return _observed(False)


@contextmanager
def _observed(observed: bool) -> Iterator[None]:
    before, _thread.observed = getattr(_thread, "observed", True), observed
    try:
        yield
    finally:
        _thread.observed = before


def _tell(event: str, target: Any = None, flags: int = 0) -> None:
    if not _observers or not getattr(_thread, "observed", True):
        return
    observer, thread = _observers[-1], threading.current_thread()
    with unobserved():
        callers = _callers(sys._getframe())
        # A thread that was started meanwhile works for the user's code, whatever its stack shows.
        if thread not in observer.earlier_threads or (
            thread is observer.thread and any(map(imports.is_users, callers))
        ):
            observer.hear(event, target, flags, callers)


def _callers(frame: FrameType | None) -> list[str]:
    """The modules on the stack, from the innermost out to where the observing began."""
    names = []
    while frame and frame.f_code is not Observer.run.__code__:
        names.append(str(frame.f_globals.get("__name__", "")))
        frame = frame.f_back
    return [name for name in names if name not in (__name__, listening.__module__)] or [__name__]


@cache
def _harness_folders() -> list[Path]:
    packages = filter(None, map(imports.find, ["oodbench", *imports.built_in_plugins()]))
    own = [folder for spec in packages for folder in spec.submodule_search_locations or []]
    return [Path(folder) for folder in (*SYSTEM_FOLDERS, *own)]
