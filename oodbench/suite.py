"""Validates a suite against the installed components, before any work starts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from oodbench import grids, rows
from oodbench.choice import Choice
from oodbench.choosing import Chooser, check_packages, validated
from oodbench.commands import command
from oodbench.components import ALWAYS_PROVIDED, OUTPUTS, Calibrator, Dataset, Encoder, Shift
from oodbench.errors import PLUGIN_FAULTS, InputError, ParameterError, describe
from oodbench.parameters import STRICT, distinct, is_label
from oodbench.quoted import Quoted
from oodbench.registry import Registry
from oodbench.rows import Method
from oodbench.suite_file import COMPONENTS, Draft, Section, Source

MAX_SEEDS = 1000
MAX_SHIFTS = 200
MAX_RESULTS = 100_000  # rows and candidates, on all the seeds


class Header(BaseModel):
    model_config = STRICT

    name: str
    version: int = Field(default=1, ge=1)
    task: Literal["ood", "oms"] = "ood"
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, lt=2**32)]],
        Field(min_length=1, max_length=MAX_SEEDS),
        AfterValidator(distinct),
    ] = [0]
    quoted: Quoted | None = None


@dataclass(frozen=True)
class Suite:
    """A suite with one dataset, encoder and calibrator. A grid on those makes several."""

    name: str
    version: int
    task: str
    seeds: list[int]
    quoted: Quoted | None
    dataset: Choice[Dataset]
    encoder: Choice[Encoder]
    methods: dict[str, Method]  # by row name
    shifts: dict[str, Choice[Shift]]
    calibrator: Choice[Calibrator]
    broken_plugins: list[str]
    sections: dict[str, Section]
    commands: dict[str, str]  # by row name
    label: str  # its place in those grids, which ends the name of each row

    def blame(self, key: str, error: InputError) -> InputError:
        """Say where the suite chose the component that raised this error."""
        return _blame(self.sections[key], key, error)


def load_suites(
    suite: str | Path | Mapping[str, Any],
    *,
    seeds: Sequence[int] | None = None,
    only: Sequence[str] | None = None,
    plugins: Iterable[str | Path] = (),
    add: Iterable[Any] = (),
    overrides: Mapping[str, Any] | None = None,
    keywords: Mapping[str, Any] = {},
) -> list[Suite]:
    draft, plugins = Draft(suite), list(plugins)
    options_given, overrides = {**keywords, **(overrides or {})}, dict(overrides or {})
    for key, value in keywords.items():
        draft.set(key, value, Source("ob.run", Path()))
    if "scorers" in overrides:  # first, so that it does not replace what is added
        draft.set("scorers", overrides.pop("scorers"), Source("--set", Path()))
    added = [draft.add("scorers", scorer, Source("--add", Path())) for scorer in add]
    for key, value in overrides.items():
        draft.set(key, value, Source("--set", Path()))
    if seeds is not None:
        draft.set("seeds", list(seeds), Source("--seeds", Path()))
    draft.components.setdefault("calibrator", Section(draft.plain.source))
    draft.components["calibrator"].values.setdefault("name", "conformal")
    if "dataset" not in draft.components:
        raise draft.plain.source.error("dataset", "is required")
    values = {"name": draft.components["dataset"].row} | draft.plain.values
    header = validated(Header, draft.plain, values, "")
    if not is_label(header["name"]):
        raise draft.plain.source_of("name").error("name", "should be one line of text")

    chooser = Chooser(Registry([*draft.plugins, *map(Path, plugins)]))
    _take_default_encoder(draft, chooser)
    _check_size(draft, len(header["seeds"]))
    options = [_options(chooser, key, draft.components[key]) for key in COMPONENTS]
    methods = _selected(rows.named(chooser, "scorers", draft.lists["scorers"]), only, added)
    if not methods:
        raise draft.plain.source.error("scorers", "needs at least one scorer")
    # Sorted, so that the order in which a suite lists them changes no figure.
    shifts = dict(sorted(rows.named(chooser, "shifts", draft.lists["shifts"]).items()))
    if shifts and header["task"] != "oms":
        raise draft.lists["shifts"][0].source.error("shifts", "need `task: oms`")

    suites = []
    for combination in product(*options):
        labels, sections, choices = zip(*combination, strict=True)
        label = grids.joined(labels)
        own = {grids.joined([name, label]): method for name, method in methods.items()}
        where = dict(zip(COMPONENTS, sections, strict=True))
        where |= {f"scorers.{name}": method.section for name, method in own.items()}
        where |= {f"shifts.{section.row}": section for section in draft.lists["shifts"]}
        chosen: dict[str, Any] = dict(zip(COMPONENTS, choices, strict=True))
        chosen |= {"methods": own, "shifts": shifts, "sections": where, "label": label}
        chosen["commands"] = {
            name: command(suite, method.section, added, plugins, options_given)
            for name, method in own.items()
        }
        suites.append(Suite(**header | chosen, broken_plugins=chooser.registry.broken))
        _check(suites[-1])
    return suites


def _take_default_encoder(draft: Draft, chooser: Chooser) -> None:
    """Data that is already encoded brings its own, in place of one that was merely inherited."""
    section = draft.components["dataset"]
    if "encoder" in draft.components and not draft.inherits_encoder():
        return
    setting = {name: values[0] for name, values in grids.axes(section, "grid", "dataset").items()}
    dataset = chooser.choose("datasets", "dataset", grids.applied(section, "grid", setting))
    try:
        encoder = dataset.create().default_encoder()
    except InputError as error:
        raise _blame(section, "dataset", error) from error
    except PLUGIN_FAULTS as error:
        raise _blame(section, "dataset", InputError(describe(error, dataset.file))) from error
    if encoder:
        draft.set("encoder", encoder, section.source)
    elif "encoder" not in draft.components:
        raise draft.plain.source.error("encoder", "is required")


def _check_size(draft: Draft, seeds: int) -> None:
    total = sum(map(rows.count, draft.lists["scorers"])) or 1
    total *= prod(grids.size(grids.axes(s, "grid", key)) for key, s in draft.components.items())
    if total > grids.MAX_ROWS:
        problem = f"the grids make {total:,} rows and candidates; the limit is {grids.MAX_ROWS:,}"
        raise draft.plain.source.error("grid", problem)
    if total * seeds > MAX_RESULTS:
        problem = f"with its rows they make {total * seeds:,} results; the limit is {MAX_RESULTS:,}"
        raise draft.plain.source_of("seeds").error("seeds", problem)
    if len(draft.lists["shifts"]) > MAX_SHIFTS:
        raise draft.lists["shifts"][-1].source.error("shifts", f"the limit is {MAX_SHIFTS}")


def _options(
    chooser: Chooser, key: str, section: Section
) -> list[tuple[str, Section, Choice[Any]]]:
    """Each setting of the dataset, the encoder or the calibrator, with its label."""
    if "tune" in section.values:
        raise section.source_of("tune").error(f"{key}.tune", "is for scorers; use `grid` here")
    options = []
    for setting in grids.settings(grids.axes(section, "grid", key)):
        one = grids.applied(section, "grid", setting)
        options.append((grids.label(setting, f"{key}."), one, chooser.choose(f"{key}s", key, one)))
    return options


def _selected(
    methods: dict[str, Method], only: Sequence[str] | None, added: list[Section]
) -> dict[str, Method]:
    """`only` names rows, or whole grids."""
    if only is None:
        return methods
    names = {*methods, *(method.section.row for method in methods.values())}
    for row in only:
        if row not in names:
            raise InputError(f"--only: {InputError.unknown('row', row, names)}")
    wanted = {*only, *(section.row for section in added)}
    return {name: method for name, method in methods.items() if {name, method.section.row} & wanted}


def _check(suite: Suite) -> None:
    readers: dict[str, Choice[Any]] = {f"shifts.{n}": shift for n, shift in suite.shifts.items()}
    readers |= {f"scorers.{name}": method.scorer for name, method in suite.methods.items()}
    for key, choice in ({key: getattr(suite, key) for key in COMPONENTS} | readers).items():
        try:
            if key in readers:
                _check_needs(choice.needs, suite.encoder.cls)
            check_packages(choice)
        except InputError as error:
            raise suite.sections[key].source.error(key, error) from None


def _check_needs(needs: set[str], encoder: type[Encoder]) -> None:
    provided = {*encoder.provides, *ALWAYS_PROVIDED}
    for need in sorted(needs - provided):
        if need not in OUTPUTS:
            raise InputError.unknown("need", need, OUTPUTS)
        gives = ", ".join(sorted(provided))
        raise InputError(f"needs {need!r}, but encoder {encoder.name!r} gives only {gives}")


def _blame(section: Section, key: str, error: InputError) -> InputError:
    if isinstance(error, ParameterError):
        return section.source_of(error.key).error(f"{key}.{error.key}", error.problem)
    return section.source.error(key if "." in key else f"{key} {section.row}", error)
