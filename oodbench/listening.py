"""Tells a listener of each file and variable that Python code touches."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import Any

# It gets an event, the file or variable, and for the event "open", the flags of os.open.
Listener = Callable[[str, Any, int], None]
# What happens in another process or over a connection cannot be followed.
OUTSIDE_EVENTS = {"os.fork", "os.posix_spawn", "os.system", "subprocess.Popen"}
OUTSIDE_EVENTS |= {"socket.connect", "sqlite3.connect"}


@contextmanager
def listening(tell: Listener) -> Iterator[None]:
    _add_audit_hook(tell)
    with ExitStack() as undo:
        for owner, name, event, position in _unaudited():
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, _telling(tell, event, getattr(owner, name), position))
        yield


def _unaudited() -> Iterator[tuple[Any, str, str, int | None]]:
    """Each function's owner and name, its event, and the argument that names its target."""
    yield type(os.environ), "__getitem__", "variable", 1
    yield type(os.environ), "__iter__", "variables", None
    yield os, "readlink", "link", 0
    yield from ((os.path, name, "exists", 0) for name in ("exists", "lexists", "isfile", "isdir"))
    yield from ((Path, name, "exists", 0) for name in ("exists", "is_file", "is_dir"))
    yield from ((os.path, name, "times", 0) for name in ("getmtime", "getctime", "getsize"))
    yield Path, "stat", "times", 0
    if torch := sys.modules.get("torch"):
        yield torch, "save", "open", 1  # which writes in compiled code


def _telling(tell: Listener, event: str, function: Any, position: int | None) -> Any:
    @wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if position is None:
            tell(event, None, 0)
        elif arguments[position:] and isinstance(arguments[position], str | os.PathLike):
            tell(event, arguments[position], os.O_WRONLY)
        return function(*arguments, **options)

    return wrapper


@cache  # since a hook cannot be removed
def _add_audit_hook(tell: Listener) -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            tell(event, arguments[0], arguments[2])
        elif event == "os.rename":
            tell("open", arguments[1], os.O_WRONLY)
        elif event in ("os.listdir", "os.scandir"):
            tell("listing", arguments[0], 0)
        elif event in OUTSIDE_EVENTS:
            tell(event, None, 0)

    sys.addaudithook(hook)
