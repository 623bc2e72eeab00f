"""How people write CSV files: the encoding, the separator, column names and decimal marks."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from oodbench.errors import InputError

# The comma is last because it may be a decimal mark.
SEPARATORS = ";\t|,"
BLANK = SEPARATORS + ' "\r\n\x1a'
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 or 1.234
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
WORKBOOKS = {".xls", ".xlsb", ".xlsm", ".xlsx", ".ods", ".numbers"}

# Tried with the wrong separator, a whole line of a wide table is one cell.
csv.field_size_limit(2**31 - 1)


def as_text(stream: io.BufferedReader, encoding: str | None) -> io.TextIOWrapper:
    """Unless an encoding is named, it is the kind of Unicode that the first bytes show."""
    return io.TextIOWrapper(
        stream, encoding or json.detect_encoding(stream.peek(4)[:4]), newline=""
    )


def not_text(label: object) -> InputError:
    return InputError(
        f"{label}: not UTF-8 text; save it as a CSV file in UTF-8, or name its encoding, "
        "such as cp1252, with the option `encoding`"
    )


def refuse_workbook(file: Path) -> None:
    if file.suffix.lower() in WORKBOOKS:
        raise InputError(
            f"{file}: is a spreadsheet workbook; save its sheet as a CSV file in UTF-8"
        )


def is_blank(line: str) -> bool:
    return not line.strip(BLANK)


def cells_of(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def separator_of(lines: Sequence[str]) -> str:
    """From the header and any rows: the separator that cuts them alike, or else the most."""

    def merit(separator: str) -> tuple[bool, int]:
        header, *rows = (len(cells_of(line, separator)) for line in lines)
        alike = header > 1 and all(row == header for row in rows)
        return alike, 0 if alike and rows else header

    return max(SEPARATORS, key=merit)


def usual_decimal_mark(separator: str) -> str:
    return "," if separator == ";" else "."


def no_number(cell: object) -> str:
    return "a value is missing" if plain(cell) in MISSING else f"{cell!r:.40} is not a number"


def plain(name: object) -> str:
    """The form in which names are compared: no outer spaces, and one letter case."""
    return unicodedata.normalize("NFC", " ".join(str(name).split())).casefold()


def column_names(header: Iterable[Any], where: str) -> list[str]:
    names = [plain(name) for name in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]!r:.40}")
    return names


def as_cell(value: object) -> object:
    """For writing: text that a spreadsheet would run as a formula gets an apostrophe in front."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula and not re.match(NUMBER, str(value)) else value
