"""Expands a suite's scorers and shifts into named rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from oodbench import grids
from oodbench.choice import Choice
from oodbench.choosing import Chooser
from oodbench.components import OutlierScorer, Scorer
from oodbench.parameters import is_label
from oodbench.suite_file import Section

TuneOn = Literal["pool", "classes"]


@dataclass(frozen=True)
class Method:
    """One row's scorer."""

    scorer: Choice[Scorer]  # of a tuned row, the first candidate
    section: Section = field(compare=False)  # where the suite lists it
    candidates: Mapping[str, Choice[Scorer]] = field(default_factory=dict)  # by their labels
    tuned: Sequence[str] = ()  # the parameters in which those differ
    tune_on: TuneOn | None = None
    # The scorers of all the rows that one fit serves, this one among them.
    swept: Sequence[Choice[Scorer]] = ()

    def settings(self) -> dict[str, Any]:
        if not self.candidates:
            return self.scorer.settings()
        each = [candidate.settings() for candidate in self.candidates.values()]
        fixed = {name: value for name, value in each[0].items() if name not in self.tuned}
        tune = [{name: settings[name] for name in self.tuned} for settings in each]
        return fixed | {"tune": tune, "tune_on": self.tune_on}


def outlier_scorers(scorer: Choice[Scorer]) -> list[Choice[Any]]:
    return [choice for choice in scorer.family() if issubclass(choice.cls, OutlierScorer)]


def key_of(kind: str, section: Section) -> str:
    """What messages call a section of a list."""
    return f"{kind}.{section.row}" if section.values.get("name") else kind


def count(section: Section) -> int:
    """How many scorers the section stands for, which is known before any is made."""
    key = key_of("scorers", section)
    return grids.size(grids.axes(section, "grid", key) | grids.axes(section, "tune", key))


def named(chooser: Chooser, kind: str, sections: Sequence[Section]) -> dict[str, Any]:
    """Each shift's Choice, or each scorer's Method, by the name of its row."""
    rows: dict[str, Any] = {}
    for position, section in enumerate(sections):
        if "as" in section.values and not is_label(section.values["as"]):
            source = section.source_of("as")
            raise source.error(f"{kind}[{position}].as", "should be a line of text")
        key = key_of(kind, section)
        made: Mapping[str, object]
        if kind == "scorers":
            made = _methods(chooser, key, section)
        else:
            made = {section.row: chooser.choose(kind, key, section.without("as"))}
        for name, row in made.items():
            if rows.setdefault(name, row) != row:
                raise section.source.error(
                    key, "two rows have this name; give one another with `as`"
                )
    return rows


def _methods(chooser: Chooser, key: str, section: Section) -> dict[str, Method]:
    grid, tune = (grids.axes(section, word, key) for word in ("grid", "tune"))
    tune_on = section.values.get("tune_on")
    if both := grid.keys() & tune.keys():
        raise section.source_of("tune").error(key, f"{min(both)} is in both `grid` and `tune`")
    if "name" in tune:
        raise section.source_of("tune").error(f"{key}.tune", "takes parameters, and not `name`")
    if tune_on is not None and not (tune and tune_on in get_args(TuneOn)):
        problem = "goes with `tune`, and should be 'pool' or 'classes'"
        raise section.source_of("tune_on").error(f"{key}.tune_on", problem)
    methods = {}
    for setting in grids.settings(grid):
        fixed = grids.applied(section.without("as", "tune_on"), "grid", setting)
        candidates = {
            grids.label(each): chooser.choose("scorers", key, grids.applied(fixed, "tune", each))
            for each in grids.settings(tune)
        }
        method = Method(next(iter(candidates.values())), section)
        if tune:
            if outlier_scorers(method.scorer):
                problem = "a scorer that trains on the pool has no outliers left to be tuned on"
                raise section.source_of("tune").error(f"{key}.tune", problem)
            tuned = list(dict.fromkeys(name.partition(".")[0] for name in tune))
            method = replace(method, candidates=candidates, tuned=tuned, tune_on=tune_on)
        row = section.row if "as" in section.values else fixed.row
        methods[grids.joined([row, grids.label(setting)])] = method
    return methods if tune else _with_sweeps(methods)


def _with_sweeps(methods: dict[str, Method]) -> dict[str, Method]:
    """Let the rows of one grid that differ only in their scorer's `sweep` share a fit."""
    groups: dict[str, list[str]] = {}
    for name, method in methods.items():
        if sweep := method.scorer.cls.sweep:
            groups.setdefault(method.scorer.key(ignoring={sweep}), []).append(name)
    for names in (names for names in groups.values() if len(names) > 1):
        swept = [methods[name].scorer for name in names]
        methods |= {name: replace(methods[name], swept=swept) for name in names}
    return methods
