"""Expands `grid` and `tune`, which each list values for some parameters, into every setting."""

import json
import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import Any

from oodbench.suite_file import Section

MAX_ROWS = 2000
Setting = dict[str, Any]


def axes(section: Section, word: str, key: str) -> dict[str, list[Any]]:
    """The values that the section's `grid` or `tune` lists for each parameter."""
    if section.values.get(word) is None:
        return {}
    given, source = section.values[word], section.source_of(word)
    if not isinstance(given, dict):
        raise source.error(f"{key}.{word}", "should map parameters to lists, as in {k: [1, 5]}")
    found = {}
    for name, values in given.items():
        where = f"{key}.{word}.{name}"
        values = values.tolist() if hasattr(values, "tolist") else values
        if not (isinstance(values, list | tuple | range) and values):
            raise source.error(where, f"should be a list of values, got {values!r:.80}")
        if len(values) > MAX_ROWS:
            raise source.error(where, f"may list at most {MAX_ROWS:,} values")
        if len({_text(value) for value in values}) < len(values):
            raise source.error(where, "should not repeat a value")
        if name in section.values and section.sources.get(name) is source:
            raise source.error(where, f"{name} also has a value of its own; remove one")
        found[str(name)] = list(values)
    return found


def size(grid: dict[str, list[Any]]) -> int:
    return math.prod(map(len, grid.values()))


def settings(grid: dict[str, list[Any]]) -> list[Setting]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def applied(section: Section, word: str, setting: Setting) -> Section:
    """The section with one setting in place of its `grid` or `tune`."""
    values = {name: value for name, value in section.values.items() if name != word}
    sources = dict(section.sources)
    for dotted, value in setting.items():
        name, _, inner = dotted.partition(".")  # such as options.n_neighbors
        held = values.get(name)
        values[name] = (
            {**(held if isinstance(held, dict) else {}), inner: value} if inner else value
        )
        sources[name] = section.source_of(word)
    return replace(section, values=values, sources=sources)


def label(setting: Setting, prefix: str = "") -> str:
    return joined(f"{prefix}{name}={_text(value)}" for name, value in setting.items())


def joined(labels: Iterable[str]) -> str:
    return " ".join(filter(None, labels))


def _text(value: object) -> str:
    if isinstance(value, str | type):
        return str(getattr(value, "name", value))
    return json.dumps(value, default=str, ensure_ascii=False).replace('"', "")
