"""Reads suite files and overrides into one draft that remembers where each value came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oodbench.choice import parameters_of
from oodbench.components import Component
from oodbench.errors import InputError
from oodbench.folders import shipped_suites
from oodbench.suite_yaml import parse_yaml

COMPONENTS = ("dataset", "encoder", "calibrator")
PLAIN_KEYS = ("name", "version", "task", "seeds", "quoted")
LISTS = ("scorers", "shifts")
KEYS = (*PLAIN_KEYS, *COMPONENTS, *LISTS, "add", "plugins", "extends")
MAX_BYTES = 250_000
MAX_EXTENDS = 32


@dataclass(frozen=True)
class Source:
    """A suite file or a command-line option, and the folder that its paths start from."""

    label: str
    folder: Path

    def error(self, key: str, problem: object) -> InputError:
        return InputError(f"{self.label}: {key}: {problem}")


@dataclass
class Section:
    """A mapping of a suite. `source` is where it began; `sources` is where each key was set."""

    source: Source
    values: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)

    @classmethod
    def of(cls, component: Any, key: str, source: Source) -> "Section":
        section = cls(source)
        section.update(_mapping(component, key, source), source)
        return section

    def update(self, values: dict[str, Any], source: Source) -> None:
        for word in ("grid", "tune"):  # a later value replaces the list of them
            if isinstance(listed := self.values.get(word), dict):
                self.values[word] = {n: each for n, each in listed.items() if n not in values}
        self.values |= values
        self.sources |= dict.fromkeys(values, source)

    def source_of(self, key: str) -> Source:
        return self.sources.get(key, self.source)

    def without(self, *keys: str) -> "Section":
        return replace(self, values={k: v for k, v in self.values.items() if k not in keys})

    @property
    def row(self) -> str:
        name = self.values.get("as", self.values.get("name"))
        return str(getattr(name, "name", name))


class Draft:
    """A suite before validation. Later files and options override earlier ones."""

    def __init__(self, suite: str | Path | Mapping[str, Any]) -> None:
        self.components: dict[str, Section] = {}
        self.lists: dict[str, list[Section]] = {key: [] for key in LISTS}
        self.plugins: list[Path] = []
        if isinstance(suite, Mapping):
            self.plain = Section(Source("the suite", Path()))
            self._take(dict(suite), self.plain.source, ())
            return
        file = _locate(str(suite), Path())
        self.plain = Section(Source(str(file), file.parent))
        self._read(file, ())
        if "name" not in self.plain.values:
            self.plain.update({"name": file.stem}, self.plain.source)

    def set(self, key: str, value: Any, source: Source) -> None:
        """Override one value by its dotted key, such as `encoder.dim` or `scorers.scope.k`."""
        top, _, rest = key.partition(".")
        if top in LISTS and rest:
            row, _, parameter = rest.rpartition(".")
            rows = {section.row: section for section in self.lists[top]}
            if not row:
                raise source.error(key, f"write {top}.ROW.PARAMETER=VALUE")
            if row not in rows:
                raise source.error(key, InputError.unknown("row", row, rows))
            rows[row].update({parameter: value}, source)
        else:
            self._apply(top, {rest: value} if rest else value, source)

    def add(self, key: str, component: Any, source: Source) -> Section:
        self.lists[key].append(Section.of(component, key, source))
        return self.lists[key][-1]

    def inherits_encoder(self) -> bool:
        """True if the dataset was named in a later file or option than the encoder."""
        order = list(self.components)
        encoder, dataset = self.components["encoder"], self.components["dataset"]
        return order.index("encoder") < order.index("dataset") and encoder.source != dataset.source

    def _read(self, file: Path, children: tuple[Path, ...]) -> None:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file}: a suite may be at most {MAX_BYTES:,} bytes")
        document = parse_yaml(file.read_bytes(), str(file))
        if not isinstance(document, dict):
            raise InputError(f"{file}: a suite is a mapping with dataset, encoder and scorers")
        self._take(document, Source(str(file), file.parent), (*children, file.resolve()))

    def _take(self, document: dict[str, Any], source: Source, lineage: tuple[Path, ...]) -> None:
        if "extends" in document:
            try:
                parent = _locate(str(document.pop("extends")), source.folder)
            except InputError as error:
                raise source.error("extends", error) from None
            if parent.resolve() in lineage:
                raise source.error("extends", f"{parent} would extend itself")
            if len(lineage) > MAX_EXTENDS:
                raise source.error("extends", f"at most {MAX_EXTENDS} files may be chained")
            self._read(parent, lineage)
            if "name" in document:  # a paper's figures are for the parent's own table
                self.plain.values.pop("quoted", None)
        for key, value in sorted(document.items(), key=lambda item: item[0] == "add"):
            self._apply(str(key), value, source)

    def _apply(self, key: str, value: Any, source: Source) -> None:
        if key in PLAIN_KEYS:
            self.plain.update({key: value}, source)
        elif key in COMPONENTS:
            values = _mapping(value, key, source)
            section = self.components.setdefault(key, Section(source))
            if "name" in values and values["name"] != section.values.get("name"):
                # Another component has other parameters, but any calibrator takes the same alphas.
                section.values = {
                    k: v for k, v in section.values.items() if k == "alpha" and key == "calibrator"
                }
                section.source = source
                self.components[key] = self.components.pop(key)  # in the order that they were named
            section.update(values, source)
        elif key not in KEYS:
            raise source.error(key, InputError.unknown("key", key, KEYS))
        elif key == "extends":
            raise source.error(key, "can be set only in a suite file")
        elif not isinstance(value, list | tuple):
            raise source.error(key, f"should be a list, got {value!r:.80}")
        elif key == "plugins":
            self.plugins += [source.folder / Path(str(file)).expanduser() for file in value]
        else:
            if key != "add":
                self.lists[key] = []
            for component in value:
                self.add("scorers" if key == "add" else key, component, source)


def _locate(suite: str, folder: Path) -> Path:
    file = folder / Path(suite).expanduser()
    if file.is_file():
        return file
    shipped = shipped_suites()
    if suite in shipped:
        return shipped[suite]
    nearby = [
        str(Path(suite).with_name(path.name)) for path in file.parent.glob("*.y*ml") if file.name
    ]
    raise InputError.unknown("suite", suite, [*shipped, *nearby])


def _mapping(value: Any, key: str, source: Source) -> dict[str, Any]:
    """From Python, a component's class or an object of it may stand wherever its name does."""
    if isinstance(value, str | type | Component):
        value = {"name": value}
    if not isinstance(value, Mapping):
        raise source.error(key, f"should be a name or a mapping with a name, got {value!r:.80}")
    values = {str(name): item for name, item in value.items()}
    if isinstance(component := values.get("name"), Component):
        listed = [*(values.get("grid") or ()), *(values.get("tune") or ())]
        try:
            own = {n: v for n, v in parameters_of(component).items() if n not in listed}
        except InputError as error:
            raise source.error(key, error) from None
        return own | values | {"name": type(component)}
    return values
