"""Errors that users can act on, each worded as one line."""

import errno
import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from oodbench.imports import is_installed_path

# A plugin that calls sys.exit must not end the whole run. Ctrl-C must.
PLUGIN_FAULTS = (Exception, SystemExit)


class InputError(Exception):
    """A suite, an option or a data file is wrong. The message says where and why."""

    @classmethod
    def unknown(cls, what: str, name: object, valid: Iterable[str]) -> "InputError":
        """The error for a misspelt name, with the nearest valid one."""
        by_lower_case = {choice.lower(): choice for choice in sorted(valid)}
        nearest = get_close_matches(str(name).lower(), by_lower_case, n=1)
        if nearest:
            hint = f"did you mean {by_lower_case[nearest[0]]!r}?"
        elif by_lower_case:
            hint = "choose from " + ", ".join(by_lower_case.values())
        else:
            hint = "there are none"
        return cls(f"unknown {what} {name!r}; {hint}")


class ParameterError(InputError):
    """A bad value. It carries its key, so that the harness can say which file set it."""

    def __init__(self, key: str, problem: object) -> None:
        super().__init__(key, str(problem))
        self.key, self.problem = key, str(problem)

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class DiskFull(OSError):
    """It ends the whole run, since it is no fault of the method that happened to meet it."""


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFull(
            f"cannot write in {folder}: {os.strerror(error.errno)}. What was finished is kept: "
            "make room, as with `oodbench cache prune`, and run the same command again"
        ) from None


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def describe(error: BaseException, file: str | None = None) -> str:
    """One line for an exception, pointing at the last line of the plugin's own that ran.

    That is a line of `file`, or of any code that is not installed, such as a notebook's.
    """
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == file or _is_users(frame.filename)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    if isinstance(error, InputError):
        return one_line(f"{error}{place}")
    line = f": {own[-1].line}" if own and own[-1].line else ""
    return one_line(f"{type(error).__name__}: {error}{place}{line}")


def _is_users(file: str) -> bool:
    if not file.endswith(".py"):
        return file.startswith(("<ipython", "<stdin"))
    libraries = [Path(__file__).parent, Path(traceback.__file__).parent]
    return not (is_installed_path(file) or any(map(Path(file).is_relative_to, libraries)))
