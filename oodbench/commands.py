"""The command that makes one row again. It is published, so it names no folder."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from oodbench.suite_file import Section


def command(
    suite: object,
    row: Section,
    added: Sequence[Section],
    plugins: Iterable[str | Path],
    overrides: Mapping[str, Any],
) -> str:
    """Empty if the row was made of Python objects."""
    if not isinstance(suite, str | Path):
        return ""
    words = ["oodbench", "run", Path(suite).name]
    words += [word for file in plugins for word in ("--plugin", Path(file).name)]
    try:
        if any(row is section for section in added):
            words += ["--add", _text(row.values["name"] if len(row.values) == 1 else row.values)]
        for key, value in overrides.items():
            if not key.startswith("scorers.") or key.startswith(f"scorers.{row.row}."):
                words += ["--set", f"{key}={_text(value)}"]
    except TypeError:
        return ""
    return shlex.join([*words, *([] if "," in row.row else ["--only", row.row])])


def _text(value: Any) -> str:
    value = _portable(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _portable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _portable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    if isinstance(value, str | PurePath):
        return Path(value).name if Path(value).is_absolute() else str(value)
    return value
