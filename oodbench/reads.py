"""What a plugin read beside its inputs and parameters, and whether that is still the same.

A read has a name, such as `file:config.json` or `variable:SIGN`, and the state that it found.
"""

import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

from oodbench import libraries
from oodbench.digests import content_digest, digest, files_digest, stamp_of

Reads = dict[str, str]
ABSENT = "absent"
# Something that cannot be checked later, such as a program's output.
UNCHECKABLE = "uncheckable:"
WORKING_FOLDER = "working folder:"
HASHED_BYTES = 2**24  # a larger file goes by its size and its times


def state_of(name: str) -> str:
    """Empty for the read that cannot be checked."""
    kind, _, target = name.partition(":")
    try:
        match kind:
            case "file" | "memo":
                return _file(Path(target).absolute(), stamp_of(target))
            case "listing":
                return digest(sorted(each.name for each in Path(target).iterdir()))
            case "folder":
                return files_digest([Path(target)])
            case "variable":
                return digest(os.environ[target])
            case "variables":
                return digest(sorted(os.environ))
            case "times":
                return digest(stamp_of(target))
            case "link":
                return digest(str(Path(target).readlink()))
            case "library":
                return libraries.stamp(target)
            case "working folder":
                return str(Path.cwd())
    except (OSError, KeyError, ValueError):
        return ABSENT
    return ""


def portable(reads: Mapping[str, str]) -> list[tuple[str, str]]:
    """The reads as another machine would find them, with no folder in their names."""
    found = []
    for name, state in reads.items():
        kind, _, target = name.partition(":")
        if kind == "library":
            found.append((name, libraries.source(target)))
        elif kind == "variable":  # It may be a password, which so few digits cannot give away.
            found.append((name, state[:4]))
        elif name == UNCHECKABLE:  # no other run is known to have found the same
            found.append((name, uuid4().hex))
        elif name != WORKING_FOLDER:
            found.append((Path(target).name, state))
    return sorted(found)


def changed_between(one: Mapping[str, str], other: Mapping[str, str], since: int) -> list[str]:
    """The files that both read, and which were given other contents after that time."""
    if UNCHECKABLE in one and UNCHECKABLE in other:  # the code may have written them itself
        return []
    differing = (n for n in one.keys() & other.keys() if len({one[n], other[n]} - {ABSENT}) == 2)
    files = sorted(name.partition(":")[2] for name in differing if name.startswith("file:"))
    return [file for file in files if stamp_of(file)[-1:] > (since,)]


@lru_cache(maxsize=2**16)
def _file(path: Path, stamp: tuple[int, ...]) -> str:
    if not path.is_file():
        return "not a file" if stamp else ABSENT
    return content_digest(path) if stamp[0] <= HASHED_BYTES else digest(stamp)
