"""Names subjects, and reads them from the folders under a class, as in CLASS/SUBJECT/RUN.csv."""

import re
from collections.abc import Sequence
from pathlib import Path

import oodbench as ob
from oodbench.toolkit.csv_dialect import plain

FOLDER, NONE = "folder", "none"  # as values of the option `subject`


def subject_names(written: Sequence[str]) -> list[str]:
    """P07 and p7 count as one subject: joining two costs little, but parting one is a leak."""
    names = {each: re.sub(r"(?<!\d)0+(?=\d)", "", plain(each)) for each in set(written)}
    return [names[each] for each in written]


def subjects_of(
    files: Sequence[Path], folders: Sequence[Sequence[str]], subject: str | int | None
) -> list[str] | None:
    """Each file's subject. `folders` are those between its class's folder and the file."""
    if subject == NONE:
        return None
    if subject is None:
        for file, own in zip(files, folders, strict=True):
            if own[1:]:
                levels = ", ".join(
                    f"`subject: {n}` for {name!r:.40}" for n, name in enumerate(own, 1)
                )
                raise ob.InputError(
                    f"{file}: is in {len(own)} levels of folders under its class. If one is a "
                    f"subject, such as a person or a machine, name it: {levels}. If they mean "
                    "nothing, write `subject: none`"
                )
            if own:
                raise ob.InputError(
                    f"{file}: is in a folder, {own[0]!r:.40}, under its class. If such a folder "
                    "is a subject, such as a person or a machine, write `subject: folder`, so "
                    "that none is both trained on and tested; if it means nothing, `subject: none`"
                )
        return None
    level = 1 if subject == FOLDER else int(subject)
    for file, own in zip(files, folders, strict=True):
        if len(own) < level:
            raise ob.InputError(f"{file}: is in no subject's folder, at level {level} of its class")
    return subject_names([own[level - 1] for own in folders])
