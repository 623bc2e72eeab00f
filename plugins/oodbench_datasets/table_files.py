"""Reads CSV and Parquet files with pyarrow, and says where any unusable cell is."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

import oodbench as ob
from oodbench.toolkit import csv_dialect as dialect
from oodbench.toolkit.csv_dialect import NUMBER, THOUSANDS

TITLE = "if it is a title, name the header's line with the option `header_line`"


@dataclass(frozen=True)
class Format:
    encoding: str | None = None
    decimal: str | None = None
    header_line: int = 1


@dataclass(frozen=True)
class Table:
    """Its columns are named in `dialect.plain` form. A CSV file's cells are all text."""

    file: Path
    cells: pa.Table
    format: Format
    separator: str = ""  # none for Parquet

    @classmethod
    def read(cls, file: Path, format: Format) -> "Table":
        dialect.refuse_workbook(file)
        try:
            if file.suffix.lower() in (".parquet", ".pq"):
                cells = pq.read_table(file)
                names = dialect.column_names(cells.column_names, str(file))
                return _without_index(cls(file, cells.rename_columns(names), format))
            return _read_csv(file, format)
        except UnicodeError:
            raise dialect.not_text(file) from None
        except (pa.ArrowException, csv.Error, LookupError) as error:
            if "invalid UTF8" in str(error):
                raise dialect.not_text(file) from None
            raise ob.InputError(f"{file}: cannot be read as a table: {error!s:.150}") from None

    @property
    def names(self) -> list[str]:
        return list(self.cells.column_names)

    def __len__(self) -> int:
        return int(self.cells.num_rows)

    def fault(self, row: int, column: str, problem: str) -> ob.InputError:
        place = f"row {row + 1}"
        if self.separator:
            records = _records(self.file, self.format, self.separator)
            place = f"line {next(islice(records, row + 1, None))[0]}"
        return ob.InputError(f"{self.file}, {place}, column {column!r:.40}: {problem}")

    def texts(self, name: str) -> NDArray[np.str_]:
        try:
            cells = _trimmed(self.cells[name].cast(pa.string())).fill_null("")
        except pa.ArrowException:
            raise self.fault(0, name, "should hold text or numbers") from None
        if (row := pc.index(cells, "").as_py()) >= 0:
            raise self.fault(row, name, "a value is missing")
        coded = cells.combine_chunks().dictionary_encode()
        return np.array(coded.dictionary.to_pylist(), dtype=str).take(np.asarray(coded.indices))

    def numbers(self, names: Sequence[str]) -> NDArray[np.float64]:
        """(rows, names), every one of them finite."""
        values = self._written_numbers(names) if self.separator else self._typed_numbers(names)
        if not (finite := np.isfinite(values)).all():
            row, position = map(int, np.argwhere(~finite.T)[0])
            cell = self.cells[names[position]][row].as_py()
            problem = dialect.no_number(cell)
            if not finite[:, row].any() and finite[:, -1].all() and row < 3:
                problem += "; if the header is further down, name its line with `header_line`"
            elif re.fullmatch(r"[-+\d.,' \xa0\u202f]*\d", str(cell).strip()):
                problem += "; save the file with one decimal mark, and no thousands separators"
            elif not finite[position].any():
                problem += "; if the column is no measurement, list it under `ignore`, or if it "
                problem += f"names a person or a machine, write `subject: {names[position]}`"
            raise self.fault(row, names[position], problem)
        return values.T

    def _typed_numbers(self, names: Sequence[str]) -> NDArray[np.float64]:
        values = np.empty((len(names), len(self)))
        for position, name in enumerate(names):
            try:
                values[position] = self.cells[name].cast(pa.float64(), safe=False).to_numpy()
            except pa.ArrowException:
                values[position] = np.nan
                with suppress(pa.ArrowException):
                    values[position] = _parsed(self.cells[name].cast(pa.string()))
        return values

    def _written_numbers(self, names: Sequence[str]) -> NDArray[np.float64]:
        # End to end, so that a wide file costs a few calls and not a few for each column.
        chunks = [chunk for name in names for chunk in self.cells[name].chunks]
        cells, shape = pa.chunked_array(chunks, pa.string()), (len(names), len(self))
        if self.separator != ";" and self.format.decimal != ",":
            with suppress(pa.ArrowInvalid):  # the usual file needs nothing more
                return np.asarray(cells.cast(pa.float64()).to_numpy()).reshape(shape)
        cells = _trimmed(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"))
        if (self.format.decimal or self._decimal_mark(cells, names)) == ",":
            # A full stop beside decimal commas groups thousands or is a slip, so it is refused.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        values = _parsed(cells).reshape(shape).copy()
        for position in np.flatnonzero(np.isnan(values[:, :1])):  # perhaps a column of truths
            words = pc.utf8_lower(cells.slice(position * len(self), len(self)))
            truths = pc.index_in(words, pa.array(["false", "true"]))
            values[position] = values[position] if truths.null_count else truths.to_numpy()
        return values

    def _decimal_mark(self, cells: pa.ChunkedArray, names: Sequence[str]) -> str:
        marked = {mark: pc.match_substring(cells, mark) for mark in ".,"}
        mark = max(marked, key=lambda mark: pc.sum(marked[mark], min_count=0).as_py())
        grouped = pc.match_substring_regex(cells.filter(marked[mark]), THOUSANDS)
        if mark != dialect.usual_decimal_mark(self.separator) and pc.all(grouped).as_py():
            first = pc.index(marked[mark], True).as_py()
            raise self.fault(
                first % len(self),
                names[first // len(self)],
                f"the {mark!r} in {cells[first]} could mark decimals or thousands; "
                f'write `decimal: "{mark}"`, or save the file without thousands separators',
            )
        return mark


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """After a space, a quotation mark has stayed in its cell."""
    return pc.utf8_trim_whitespace(pc.utf8_trim(pc.utf8_trim_whitespace(cells), '"'))


def _parsed(cells: pa.ChunkedArray) -> NDArray[np.float64]:
    """With NaN for each cell that is no number."""
    numbers = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, None)
    return np.asarray(numbers.cast(pa.float64()).to_numpy())


@contextmanager
def _opened(file: Path, format: Format) -> Iterator[io.TextIOWrapper]:
    with dialect.as_text(io.BufferedReader(pa.input_stream(file)), format.encoding) as text:
        yield text


def _records(file: Path, format: Format, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The header and each row with its line number, for messages: pyarrow does not count lines."""
    with _opened(file, format) as text:
        reader = csv.reader(islice(text, format.header_line - 1, None), delimiter=separator)
        for cells in reader:
            if not dialect.is_blank("".join(cells)):
                yield format.header_line - 1 + reader.line_num, cells


def _read_csv(file: Path, format: Format) -> Table:
    with _opened(file, format) as text:
        lines = islice(enumerate(text, 1), format.header_line - 1, None)
        top = dict(islice(((n, line) for n, line in lines if not dialect.is_blank(line)), 2))
        encoding = text.encoding.removesuffix("-sig")  # pyarrow drops the mark itself
    if not top:
        raise ob.InputError(f"{file}: holds no header and no rows")
    number, separator = min(top), dialect.separator_of(list(top.values()))
    names = dialect.column_names(dialect.cells_of(top[number], separator), f"{file}, line {number}")
    if len(names) == 1 < len(top) and not re.match(NUMBER, top[max(top)].strip().replace(",", ".")):
        raise ob.InputError(f"{file}, line {number}, column 1: is no header; {TITLE}")
    counting = any(names == [str(n + first) for n in range(len(names))] for first in (0, 1))
    numeric = [bool(re.match(NUMBER, name.replace(",", "."))) for name in names]
    if all(numeric[1:] or numeric) and not (counting or names[1:3] == ["0", "1"]):
        raise ob.InputError(
            f"{file}, line {number}: holds numbers, where a header should name them"
        )
    places = [str(position) for position in range(len(names))]
    if len(top) == 1:
        cells = pa.table(dict.fromkeys(places, pa.array([], pa.string())))
    else:
        block_size = min(max(2**20, 256 * len(top[max(top)])), 2**30)  # a row must fit in a block
        try:
            cells = arrow_csv.read_csv(
                file,
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=block_size,
                    column_names=places,
                    skip_rows=number,
                    encoding=encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: (
                        "skip" if dialect.is_blank(row.text) else "error"
                    ),
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
            )
        except pa.ArrowInvalid:
            _refuse_ragged_rows(file, format, separator)
            raise
    table = Table(file, _without_blank_rows(cells).rename_columns(names), format, separator)
    return _without_index(_without_unnamed_columns(table, number))


def _refuse_ragged_rows(file: Path, format: Format, separator: str) -> None:
    records = _records(file, format, separator)
    first, header = next(records)
    for position, (number, cells) in enumerate(records):
        if len(cells) != len(header):
            hint = f"; {TITLE}"
            raise ob.InputError(
                f"{file}, line {number}, column {min(len(cells), len(header)) + 1}: the line has "
                f"{len(cells)} cells, but the header in line {first} has {len(header)}"
                + (hint if position < 3 else "")
            )


def _is_empty(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(pc.equal(pc.utf8_trim(cells, dialect.BLANK), "").to_numpy())


def _without_blank_rows(cells: pa.Table) -> pa.Table:
    """A spreadsheet saves an empty row as a line of separators."""
    blank = np.ones(cells.num_rows, dtype=bool)
    for column in cells.columns:
        if not (blank := blank & _is_empty(column)).any():
            return cells
    return cells.filter(~blank)


def _without_unnamed_columns(table: Table, header_line: int) -> Table:
    """An empty column comes from a closing separator, and a first one is a data frame's index."""
    kept = []
    for position, name in enumerate(table.names):
        cells = table.cells.column(position)
        if name:
            kept.append(position)
        elif not (_is_empty(cells).all() or (position == 0 and all(table.names[1:2]))):
            raise ob.InputError(
                f"{table.file}, line {header_line}, column {position + 1}: has no name, so this "
                f"is no header; {TITLE}"
            )
    return replace(table, cells=table.cells.select(kept))


def _without_index(table: Table) -> Table:
    """These are pandas' names for a data frame's index."""
    index = [
        name for name in table.names if re.fullmatch(r"unnamed: 0.*|__index_level_\d+__", name)
    ]
    return replace(table, cells=table.cells.drop_columns(index))
