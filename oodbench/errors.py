"""Errors that users can act on, each worded as one line."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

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


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def describe(error: BaseException, file: str | None = None) -> str:
    """One line for an exception, pointing at the last line that ran in the plugin's `file`."""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return one_line(f"{kind}{error}{place}")
