"""A user's own tables: a file for each run, or one long table."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

import oodbench as ob
from oodbench.toolkit import arrays
from oodbench.toolkit.csv_dialect import plain, refuse_workbook
from oodbench.toolkit.files import visible_files
from oodbench_datasets.many_files import join_runs, read_ahead
from oodbench_datasets.own import PARTS, Horizon, Indices, OwnData, parts_of
from oodbench_datasets.subject_folders import FOLDER, NONE, subject_names, subjects_of

if TYPE_CHECKING:
    from oodbench_datasets.table_files import Table

Rows = NDArray[np.float64]
ENDING = re.compile(r"\.(parquet|pq|[ct]sv(\.gz)?)$", re.IGNORECASE)


class OwnTables(OwnData):
    channels: list[str] | None = Field(default=None, min_length=1)  # by default, all the others
    ignore: list[str] = []
    time: str | None = None  # a column to sort each run by
    horizon: Horizon = None
    step_seconds: float | None = Field(default=None, gt=0)  # for times to rejection
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    header_line: int = Field(default=1, ge=1)

    def how_to_leave_out(self, units: ob.Units, channels: Sequence[str | int]) -> str:
        if self.channels:
            return "take it out of `channels`"
        subject = f" (or `subject: {channels[0]}` if it names a person or a machine)"
        return f"write `ignore: {[*self.ignore, *channels]}`{'' if units.subjects else subject}"

    def _table(self, file: Path) -> Table:
        from oodbench_datasets.table_files import Format, Table

        return Table.read(file, Format(self.encoding, self.decimal, self.header_line))

    def _subject_column(self, table: Table, subject: str | int | None) -> str | None:
        """The one that the suite names, or by default one named `subject`."""
        if subject is None and "subject" in table.names:
            return "subject"
        if isinstance(subject, str) and subject != NONE:
            return _column(table, subject, "subject")
        return None

    def _measurements(
        self, table: Table, taken: Set[str], runs: Sequence[Indices]
    ) -> tuple[list[str], Rows, list[Indices]]:
        """The channels in alphabetical order, their rows, and the runs' rows in order of time."""
        from oodbench_datasets import clocks

        listed = {_column(table, name) for name in self.channels or []}
        others = sorted({*table.names} - {*taken, *listed, *map(plain, self.ignore)})
        times = [name for name in others if clocks.is_clock(table, name)]
        ordered = list(runs)
        if self.time and runs and len(table):
            ordered = clocks.ordered(table, [_column(table, self.time)], runs, sort=True)
        elif times and runs and len(table):
            clocks.ordered(table, times, runs, sort=False)
        names = sorted(listed or {*others} - {*times, plain(self.time or "")})
        if not names:
            raise ob.InputError(f"{table.file}: has no column of measurements")
        return names, table.numbers(names), ordered

    def _without_counters(
        self, names: list[str], rows: Rows, lengths: Sequence[int] | None
    ) -> tuple[list[str], Rows]:
        from oodbench_datasets.clocks import counters

        vouched_for = self.channels or (names if self.measured == "all" else self.measured)
        found = counters(rows, lengths, names, {*map(plain, vouched_for)})
        kept = [position for position, name in enumerate(names) if name not in found]
        if not kept:
            raise ob.InputError(f"{self.path}: has no column of measurements")
        if found:
            rows = arrays.joined(piece[:, kept] for piece in arrays.pieces(rows))
        return [names[position] for position in kept], rows

    def _account(self, columns: Set[str], channels: Sequence[str]) -> str:
        """A note on what was read, since a column that leaks the class looks like any other."""
        for name in self.ignore:
            if plain(name) not in columns:
                raise ob.InputError(f"ignore: {ob.InputError.unknown('column', name, columns)}")
        read, left = (
            textwrap.shorten(", ".join(names), 300)
            for names in (channels, sorted(columns - {*channels}))
        )
        return f"Channels: {read}." + (f" Other columns: {left}." if left else "")


@dataclass(frozen=True)
class _RunFile:
    path: Path
    group: str
    folders: Sequence[str]  # between its class's folder and the file


class CsvRuns(OwnTables):
    """Files PATH/CLASS/RUN.csv, with a header, and then a row for each time step."""

    name = "csv-runs"
    split_parameters = {*OwnData.split_parameters, "window"}
    window: int = Field(default=30, ge=1)
    # A column, "folder" or the number of a folder level under the class, or "none".
    subject: str | PositiveInt | None = None

    def read(self) -> ob.Units:
        found, notes = self._files()
        ids = sorted(found)
        files = {run: found[run].path for run in ids}
        columns: set[str] = set()
        named: dict[Path, str] = {}
        runs = read_ahead(lambda run: self._run(files[run], columns, named), ids)
        headers, lengths, rows = join_runs(runs)
        if not named:
            subjects = subjects_of([*files.values()], [found[r].folders for r in ids], self.subject)
        elif unnamed := [file for file in files.values() if file not in named]:
            raise ob.InputError(f"{unnamed[0]}: names no subject, unlike {min(named)}")
        else:
            subjects = subject_names([named[file] for file in files.values()])
        usual = Counter(headers).most_common(1)[0][0]
        for run, own in zip(ids, headers, strict=True):
            if odd := {*own} ^ {*usual}:
                name = min(odd, key=lambda name: (name in own, name))
                raise ob.InputError(
                    f"{files[run]}, line {self.header_line}: {'has' if name in own else 'lacks'} "
                    f"column {name!r:.40}, unlike {files[ids[headers.index(usual)]]}; to go on "
                    "without that column, list it under `ignore`"
                )
        channels, rows = self._without_counters(list(usual), rows, lengths)
        return ob.Units(
            rows=rows,
            ids=ids,
            groups=[found[run].group for run in ids],
            subjects=subjects,
            lengths=lengths,
            channels=channels,
            step_seconds=self.step_seconds,
            notes=[self._account(columns, channels), *notes],
        )

    def _run(
        self, file: Path, columns: set[str], subjects: dict[Path, str]
    ) -> tuple[tuple[str, ...], Rows]:
        """Its channels and its rows. Its columns and any subject are added to those given."""
        table = self._table(file)
        columns.update(table.names)
        # The folder gives the class, and a column that repeats it would give it away.
        taken = {"label", "class", "run", "run_id", "subject"}
        if self.subject != FOLDER and (column := self._subject_column(table, self.subject)):
            taken.add(column)
            if len(table):
                subjects[file] = _subject_of_run(
                    table, column, np.arange(len(table)), _spelt_one_way(table, column)
                )
        names, rows, (order,) = self._measurements(table, taken, [np.arange(len(table))])
        return tuple(names), rows[order]

    def _files(self) -> tuple[dict[str, _RunFile], list[str]]:
        """Each run's file by its id, and a note about any other files."""
        layout = (
            "runs should be at CLASS/RUN.csv in a folder; one long table is the dataset `table`"
        )
        found = [file.relative_to(self.path) for file in visible_files(self.path)]
        tables = [file for file in found if ENDING.search(file.name) and file.parent.parts]
        if not tables:
            for file in found:
                refuse_workbook(self.path / file)
            raise ob.InputError(f"{self.path}: holds no runs: {layout}")
        divided = all(plain(file.parts[0]) in PARTS for file in tables)
        files: dict[str, _RunFile] = {}
        spellings: dict[str, str] = {}
        for file in tables:
            part, *rest = file.parts if divided else ("", *file.parts)
            if len(rest) < 2:
                raise ob.InputError(f"{self.path / file}: is in no class's folder: {layout}")
            run = _id([PARTS.get(plain(part), ""), *rest[:-1], ENDING.sub("", rest[-1])])
            if run in files:
                raise ob.InputError(f"{files[run].path} and {self.path / file} name the same run")
            files[run] = _RunFile(self.path / file, rest[0], rest[1:-1])
            if (other := spellings.setdefault(plain(rest[0]), rest[0])) != rest[0]:
                raise ob.InputError(f"{self.path}: {other} and {rest[0]} differ only in spelling")
        others = sorted({*found} - {*tables})
        note = (
            f"Files left out as not runs: {len(others):,}, such as {others[0]}." if others else ""
        )
        return files, [note] if note else []


class LongTable(OwnTables):
    """One CSV or Parquet table with a `label` column: of runs if it has a `run` column too."""

    name = "table"
    label: str = "label"
    run: str | list[str] = Field(default="run", min_length=1)  # the columns that identify a run
    window: int | None = Field(default=None, ge=1)  # without it, each row is a unit
    subject: str | None = None  # a column, or "none"

    def read(self) -> ob.Units:
        if self.path.is_dir():
            raise ob.InputError(f"{self.path}: is a folder; for a file a run, use `csv-runs`")
        table = self._table(self.path)
        if not len(table):
            raise ob.InputError(f"{self.path}: holds no rows")
        label = _column(table, self.label, "label")
        self._account({*table.names}, [])  # a slip in `ignore` would otherwise show as a bad cell
        keys = [self.run] if isinstance(self.run, str) else self.run
        if self.window is None and (keys != ["run"] or "run" in table.names):
            raise ob.InputError(f"{self.path}: holds runs, so the dataset needs a `window`")
        keys = [_column(table, key, "run") for key in keys] if self.window else []
        labels, parts = _spelt_one_way(table, label), np.full(len(table), "")
        if "split" in table.names and "split" not in map(plain, self.ignore):
            parts = parts_of(table.texts("split"))
            if (odd := np.flatnonzero(parts == "")).size:
                raise table.fault(int(odd[0]), "split", "should be train, validation or test")
        runs = self._runs(table, keys, labels, parts) if keys else {}
        taken, subjects = {label, "split", "subject", *keys}, None
        if column := self._subject_column(table, self.subject):
            taken.add(column)
            by_row = _spelt_one_way(table, column)
            by_run = [_subject_of_run(table, column, run, by_row, keys) for run in runs.values()]
            subjects = subject_names(by_run or by_row.tolist())
        names, rows, ordered = self._measurements(table, taken, [*runs.values()])
        if not runs:
            names, rows = self._without_counters(names, rows, None)
            ids = [_id([part, str(n)]) for n, part in enumerate(parts)]
            notes = [self._account({*table.names}, names)]
            return ob.Units(
                rows=rows,
                ids=ids,
                groups=labels.tolist(),
                subjects=subjects,
                channels=names,
                notes=notes,
            )
        lengths = [len(run) for run in ordered]
        names, rows = self._without_counters(names, rows[np.concatenate(ordered)], lengths)
        return ob.Units(
            rows=rows,
            ids=list(runs),
            groups=[str(labels[run[0]]) for run in ordered],
            subjects=subjects,
            lengths=lengths,
            channels=names,
            step_seconds=self.step_seconds,
            notes=[self._account({*table.names}, names)],
        )

    def _runs(
        self, table: Table, keys: list[str], labels: NDArray[np.str_], parts: NDArray[np.str_]
    ) -> dict[str, Indices]:
        """The rows of each run by its id, which is the one that `csv-runs` would give it."""
        from pandas import DataFrame

        runs = {}
        columns = DataFrame({key: _spelt_one_way(table, key) for key in keys})
        own = [key for key in keys if key not in (plain(self.label), "split")]
        for rows in columns.groupby(keys).indices.values():
            for name, values in ((plain(self.label), labels), ("split", parts)):
                if (odd := rows[values[rows] != values[rows[0]]]).size:
                    raise table.fault(
                        int(odd[0]),
                        name,
                        f"this run began as {str(values[rows[0]])!r:.40}; if runs are numbered "
                        f"afresh for each {name}, write `run: [{', '.join([name, *keys])}]`",
                    )
            run = _id([parts[rows[0]], labels[rows[0]], *columns.loc[rows[0], own]])
            if run in runs:
                raise table.fault(int(rows[0]), keys[-1], f"two runs would be named {run!r:.60}")
            runs[run] = rows
        return dict(sorted(runs.items()))


def _id(parts: Iterable[str]) -> str:
    """In one letter case, because the id decides the unit's role."""
    return "/".join(plain(part) for part in parts if part)


def _column(table: Table, name: str, option: str = "") -> str:
    if plain(name) not in table.names:
        problem = ob.InputError.unknown("column", name, table.names)
        hint = f" (the option `{option}` names it)" if option else ""
        raise ob.InputError(f"{table.file}, line {table.format.header_line}: {problem}{hint}")
    return plain(name)


def _subject_of_run(
    table: Table, column: str, rows: Indices, subjects: NDArray[np.str_], keys: Sequence[str] = ()
) -> str:
    first = str(subjects[rows[0]])
    if (odd := rows[subjects[rows] != first]).size:
        problem = f"a run has one subject, and this one began with {first!r:.40}"
        if keys:
            columns = ", ".join([column, *keys])
            problem += f"; if runs are numbered afresh for each subject, write `run: [{columns}]`"
        raise table.fault(int(odd[0]), column, problem)
    return first


def _spelt_one_way(table: Table, name: str) -> NDArray[np.str_]:
    """A column of names. `Leak` beside `leak` may be one class or two, so it is refused."""
    words, first, place = np.unique(table.texts(name), return_index=True, return_inverse=True)
    # A data frame writes the labels 0 and 1 as 0.0 and 1.0 if they were ever floats.
    words = np.array([re.sub(r"^(-?\d+)[.,]0+$", r"\1", normalize("NFC", word)) for word in words])
    spellings: dict[str, str] = {}
    for position in first.argsort():
        word = str(words[position])
        if (other := spellings.setdefault(plain(word), word)) != word:
            problem = f"{word!r:.40} and {other!r:.40} differ only in spelling; make them agree"
            raise table.fault(int(first[position]), name, problem)
    return words[place]
