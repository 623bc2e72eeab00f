"""`oodbench monitor`: from lines of a run to lines of verdicts."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from oodbench.errors import InputError
from oodbench.monitor import Monitor
from oodbench.row_stream import rows_of
from oodbench.toolkit import csv_dialect as dialect

COLUMNS = ("row", "score", "p_value", "class", "verdict")


def watch(
    bundle: Path,
    run: Any,
    out: TextIO,
    plugins: Iterable[str],
    encoding: str | None,
    decimal: str | None,
    as_json: bool,
) -> None:
    monitor, label = Monitor(bundle, plugins), getattr(run, "name", "<stdin>")
    about, verdict = monitor.description, None
    monitor.expect(about.channels)
    writer = csv.writer(out, lineterminator="\n")
    if not as_json:
        writer.writerow(COLUMNS)
        out.flush()
    try:
        lines = dialect.as_text(run if hasattr(run, "peek") else io.BufferedReader(run), encoding)
        for line, row in rows_of(lines, label, about.channels, monitor.width, decimal):
            try:
                verdict = monitor.step(row)
            except InputError as error:
                raise InputError(f"{label}, line {line}: {error}") from None
            cells = [verdict.row, verdict.score, verdict.p_value, verdict.label, verdict.verdict]
            if as_json:
                out.write(json.dumps(dict(zip(COLUMNS, cells, strict=True))) + "\n")
            else:
                writer.writerow(map(dialect.as_cell, cells))
            out.flush()
    except UnicodeError:
        raise dialect.not_text(label) from None
    except LookupError as error:
        raise InputError(f"--encoding: {error}") from None
    if verdict is None or verdict.verdict == "waiting":
        rows = verdict.row if verdict else 0
        raise InputError(
            f"{label}: no verdict: it ended at row {rows}, and a window has {about.window}"
        )
