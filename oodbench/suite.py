"""Validates a suite against the installed components, before any work starts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from oodbench.choice import Choice, map_paths
from oodbench.components import (
    ALWAYS_PROVIDED,
    OUTPUTS,
    Calibrator,
    Component,
    Dataset,
    Encoder,
    Scorer,
    Shift,
)
from oodbench.errors import InputError, ParameterError
from oodbench.fingerprint import code_of
from oodbench.parameters import STRICT, distinct, is_label, schema_of, validate
from oodbench.registry import Registry
from oodbench.suite_file import LISTS, Draft, Section, Source


class Header(BaseModel):
    model_config = STRICT

    name: str
    version: int = Field(default=1, ge=1)
    task: Literal["ood", "oms"] = "ood"
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1), AfterValidator(distinct)
    ] = [0]


@dataclass(frozen=True)
class Suite:
    name: str
    version: int
    task: str
    seeds: list[int]
    dataset: Choice[Dataset]
    encoder: Choice[Encoder]
    scorers: dict[str, Choice[Scorer]]  # by row name
    shifts: dict[str, Choice[Shift]]
    calibrator: Choice[Calibrator]
    broken_plugins: list[str]
    sections: dict[str, Section]

    def blame(self, key: str, error: InputError) -> InputError:
        """Say where the suite chose the component that raised this error."""
        section = self.sections[key]
        if isinstance(error, ParameterError):
            return section.source_of(error.key).error(f"{key}.{error.key}", error.problem)
        return section.source.error(key if "." in key else f"{key} {section.values['name']}", error)


def load_suite(
    suite: str | Path,
    *,
    seeds: Sequence[int] | None = None,
    only: Sequence[str] | None = None,
    plugins: Iterable[str | Path] = (),
    add: Iterable[str | Mapping[str, Any]] = (),
    overrides: Mapping[str, Any] | None = None,
) -> Suite:
    draft = Draft(suite)
    overrides = dict(overrides or {})
    if "scorers" in overrides:  # first, so that it does not replace what is added
        draft.set("scorers", overrides.pop("scorers"), Source("--set", Path()))
    added = [draft.add("scorers", scorer, Source("--add", Path())) for scorer in add]
    for key, value in overrides.items():
        draft.set(key, value, Source("--set", Path()))
    if seeds is not None:
        draft.set("seeds", list(seeds), Source("--seeds", Path()))
    if "calibrator" not in draft.components:
        draft.set("calibrator", "conformal", draft.plain.source)
    for key in ("dataset", "encoder"):
        if key not in draft.components:
            raise draft.plain.source.error(key, "is required")
    header = _validated(Header, draft.plain, draft.plain.values, "")
    if not is_label(header["name"]):
        raise draft.plain.source_of("name").error("name", "should be one line of text")

    registry = Registry([*draft.plugins, *map(Path, plugins)])
    chosen: dict[str, Any] = {
        key: _choose(registry, f"{key}s", key, s) for key, s in draft.components.items()
    }
    scorers = _rows(registry, draft, "scorers")
    if only is not None:
        for row in only:
            if row not in scorers:
                raise InputError(f"--only: {InputError.unknown('row', row, scorers)}")
        wanted = {*only, *(section.row for section in added)}
        scorers = {row: scorer for row, scorer in scorers.items() if row in wanted}
    if not scorers:
        raise draft.plain.source.error("scorers", "needs at least one scorer")
    # Sorted, so that the order in which a suite lists them changes no figure.
    shifts = dict(sorted(_rows(registry, draft, "shifts").items()))
    if shifts and header["task"] != "oms":
        raise draft.lists["shifts"][0].source.error("shifts", "need `task: oms`")
    sections = dict(draft.components)
    for key, choice in chosen.items():
        _check_packages(sections[key], key, choice.cls)
    for kind, rows in {"scorers": scorers, "shifts": shifts}.items():
        for section in draft.lists[kind]:
            if section.row in rows:
                key, cls = f"{kind}.{section.row}", rows[section.row].cls
                sections[key] = section
                _check_needs(section, key, cls.needs, chosen["encoder"].cls)
                _check_packages(section, key, cls)
    return Suite(
        **header | chosen,
        scorers=scorers,
        shifts=shifts,
        broken_plugins=registry.broken,
        sections=sections,
    )


def _rows(registry: Registry, draft: Draft, kind: str) -> dict[str, Choice[Any]]:
    rows: dict[str, Choice[Any]] = {}
    for position, section in enumerate(draft.lists[kind]):
        key = f"{kind}.{section.row}" if is_label(section.values.get("name")) else kind
        if "as" in section.values and not is_label(section.values["as"]):
            raise section.source_of("as").error(
                f"{kind}[{position}].as", "should be a line of text"
            )
        choice = _choose(registry, kind, key, section)
        if rows.setdefault(section.row, choice) != choice:
            raise section.source.error(key, "two rows have this name; give one another with `as`")
    return rows


def _choose(registry: Registry, kind: str, key: str, section: Section) -> Choice[Any]:
    values = dict(section.values)
    if kind in LISTS:
        values.pop("as", None)
    name = values.pop("name", None)
    if not isinstance(name, str):
        raise section.source_of("name").error(key, f"needs a `name`, got {section.values!r:.80}")
    try:
        found = registry.find(kind, name)
    except InputError as error:
        problem = "; ".join([str(error), *registry.broken])
        raise section.source_of("name").error(key, problem) from None
    parameters = {
        name: map_paths(value, partial(_absolute, section.source_of(name).folder))
        for name, value in _validated(schema_of(found.cls), section, values, f"{key}.").items()
    }
    return Choice(found.cls, parameters, code_of(found.cls, found.module))


def _absolute(folder: Path, path: Path) -> Path:
    return (folder / path.expanduser()).resolve()


def _validated(
    schema: type[BaseModel], section: Section, values: dict[str, Any], prefix: str
) -> dict[str, Any]:
    try:
        return validate(schema, values)
    except ParameterError as error:
        raise section.source_of(error.key).error(prefix + error.key, error.problem) from None


def _check_needs(section: Section, key: str, needs: Iterable[str], encoder: type[Encoder]) -> None:
    provided = {*encoder.provides, *ALWAYS_PROVIDED}
    for need in sorted(set(needs) - provided):
        problem: object = InputError.unknown("need", need, OUTPUTS)
        if need in OUTPUTS:
            problem = f"needs {need!r}, but encoder {encoder.name!r} gives only " + ", ".join(
                sorted(provided)
            )
        raise section.source.error(key, problem)


def _check_packages(section: Section, key: str, cls: type[Component]) -> None:
    for module, package in cls.needs_packages.items():
        if not find_spec(module):
            problem = f'{cls.name} needs {module}, which comes with: pip install "{package}"'
            raise section.source.error(key, problem)
