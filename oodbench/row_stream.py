"""Reads a run from CSV text a line at a time, so that each row is judged as it arrives."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

from oodbench.errors import InputError
from oodbench.toolkit import csv_dialect as dialect

NUMBER = re.compile(dialect.NUMBER, re.ASCII)
DIGIT = re.compile(r"\d")
CLOCK_NAME = re.compile(r"(time|date|date.?time|time.?stamp)\b.*")
CLOCK_CELL = re.compile(r"\d:\d\d|\d[-/.]\w+[-/.]\d")
SUMMARY = re.compile(r"((grand|sub).?)?totals?|sum|mean|average|avg")


def rows_of(
    lines: Iterable[str], label: str, channels: Sequence[str], width: int, decimal: str | None
) -> Iterator[tuple[int, list[float]]]:
    """Each row's line number and values. With no `channels`, all `width` columns count."""
    # After the header, a line of separators alone is a time step with no values.
    filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip())
    number, header = next((each for each in filled if not dialect.is_blank(each[1])), (0, ""))
    if not header:
        raise InputError(f"{label}: holds no header and no rows")
    try:
        separator = dialect.separator_of([header])
        names = dialect.column_names(dialect.cells_of(header, separator), f"{label}, line {number}")
        places = _places(names, channels, width, f"{label}, line {number}")
        others = sorted(set(range(len(names))) - set(places))
        first: list[str] = []
        for number, line in filled:
            cells = dialect.cells_of(line, separator)
            if len(cells) != len(names):
                problem = f"has {len(cells)} cells, but the header has {len(names)}"
                raise InputError(f"{label}, line {number}: {problem}")
            texts = [cells[place].strip().replace("\N{MINUS SIGN}", "-") for place in places]
            decimal = decimal or _decimal_mark(texts, separator, f"{label}, line {number}")
            written = (
                [t.replace(".", "?").replace(",", ".") for t in texts] if decimal == "," else texts
            )
            for place, text, plain in zip(places, texts, written, strict=True):
                if not NUMBER.match(plain):
                    where = f"{label}, line {number}, column {names[place]!r:.40}"
                    raise InputError(f"{where}: {dialect.no_number(text)}")
            first = first or cells
            for place in others:
                if _ends_the_run(names[place], place, first[place], cells[place]):
                    where = f"{label}, line {number}, column {names[place]!r:.40}"
                    raise InputError(
                        f"{where}: {cells[place]!r:.40} is not a time, so this row is no step of "
                        "the run; remove it"
                    )
            yield number, list(map(float, written))
    except csv.Error as error:
        raise InputError(f"{label}, line {number}: {error}") from None


def _ends_the_run(name: str, place: int, first: str, cell: str) -> bool:
    """True if a cell outside the channels, such as "Total", marks a row that is no time step.

    `first` is the same column's cell in the first row.
    """
    if cell == first or DIGIT.search(cell):
        return False
    word = dialect.plain(cell).strip(":. ")
    if SUMMARY.fullmatch(word):
        return True
    if not DIGIT.search(first):
        return False
    # Other columns may be sensors that the bundle does not read, and those may have gaps.
    is_clock = bool(CLOCK_NAME.fullmatch(name) or CLOCK_CELL.search(first))
    return is_clock or (place == 0 and word not in dialect.MISSING)


def _places(names: list[str], channels: Sequence[str], width: int, where: str) -> list[int]:
    if not channels:
        if len(names) != width or all(map(NUMBER.match, names)):
            raise InputError(f"{where}: should be a header of {width} names, in the data's order")
        return list(range(width))
    wanted = list(map(dialect.plain, channels))
    if absent := [name for name in wanted if name not in names]:
        more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
        raise InputError(f"{where}: should be the header, but lacks column {absent[0]!r}{more}")
    return [names.index(name) for name in wanted]


def _decimal_mark(texts: list[str], separator: str, where: str) -> str | None:
    """None until a row has shown which it is."""
    marked = {mark: [text for text in texts if mark in text] for mark in ".,"}
    mark = max(marked, key=lambda mark: len(marked[mark]))
    if not marked[mark]:
        return None
    grouped = all(re.match(dialect.THOUSANDS, text) for text in marked[mark])
    if grouped and mark != dialect.usual_decimal_mark(separator):
        problem = f"the {mark!r} in {marked[mark][0]} could mark decimals or thousands"
        raise InputError(f"{where}: {problem}; say which marks decimals with --decimal")
    return mark
