"""Runs one stage's work, and notes all that its component reads beside the stage's inputs."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from oodbench import observing, plugin_files
from oodbench.choice import Choice
from oodbench.components import Component, Dataset
from oodbench.reads import UNCHECKABLE, WORKING_FOLDER, Reads, state_of
from oodbench.toolkit.checkpoints import log

T = TypeVar("T")
C = TypeVar("C", bound=Component)


def with_reads_noted(
    work: Callable[[], T], component: Choice[Any], reads: Reads, covered: Iterable[Path] = ()
) -> T:
    """Add to `reads`. The stage's key already stands for the files and folders in `covered`."""
    family, inherited = list(component.family()), {*reads}
    reads |= {name: state_of(name) for each in family for name in _named_by(each.parameters)}
    users = {module for each in family for module in each.users_modules}
    if not users:  # the built-in components read only what their parameters name
        return work()
    imported = {library for each in family for library in each.code.libraries}
    reads |= observing.read_since_import(users | imported)
    if any(map(_is_uncheckable, family)):
        reads[UNCHECKABLE] = ""
    known = [path for each in family for path in (*each.paths, *each.code.users_files.values())]
    observer = observing.Observer({*covered, *known}, reads)
    try:
        return observer.run(work)
    finally:
        plugin_files.adopt_imported(observer.modules)
        if UNCHECKABLE in reads.keys() - inherited:
            log.info("what it reads cannot be checked, so every run computes it again")
        if any(
            name.startswith(("file:", "memo:", "listing:", "times:", "link:")) for name in reads
        ):
            reads[WORKING_FOLDER] = state_of(WORKING_FOLDER)  # a path may have been made from it


def ask(component: Choice[C], question: Callable[[C], T]) -> T:
    """Call a component outside its stages. What it reads now, it may remember for them."""
    return with_reads_noted(lambda: question(component.create()), component, {})


def _is_uncheckable(choice: Choice[Any]) -> bool:
    """Code that declares its files is trusted to hand those alone to an unseen reader."""
    declares = choice.paths or getattr(choice.cls, "sources", Dataset.sources) != Dataset.sources
    code, here = choice.code, observing.read_on_import(choice.code.users_files)
    # The key has what the client read on import. A worker may have found something else.
    if any(here.get(name, state) != state for name, state in code.reads.items()):
        return True
    return UNCHECKABLE in code.reads or code.imports_by_name or (code.reads_unseen and not declares)


def _named_by(value: object) -> Iterator[str]:
    """Text in a parameter may name a file, or a folder as in `local-dir:FOLDER`.

    Compiled code may open that unobserved, so it counts as read.
    """
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _named_by(item)
    elif isinstance(value, str):
        if os.path.isfile(value):  # noqa: PTH113 (Path's own raises for text that is too long)
            yield f"file:{value}"
        elif os.path.isdir(folder := value.partition(":")[2]):  # noqa: PTH112
            yield f"folder:{folder}"
