"""`oodbench monitor`: from lines of a run to lines of verdicts."""

import csv
import io
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from oodbench.errors import InputError
from oodbench.monitor import Monitor
from oodbench.row_stream import rows_of
from oodbench.toolkit import csv_dialect as dialect

COLUMNS = ("row", "score", "p_value", "class", "verdict", "stretch")


def watch(
    bundle: Path,
    run: Any,
    out: TextIO,
    plugins: Iterable[str],
    encoding: str | None,
    decimal: str | None,
    as_json: bool,
    stretch_column: bool = False,
) -> None:
    monitor, label = Monitor(bundle, plugins), getattr(run, "name", "<stdin>")
    about, verdict = monitor.description, None
    monitor.expect(about.channels)
    # A script may unpack the five columns of CSV, so the sixth comes only on request.
    columns = COLUMNS if as_json or stretch_column else COLUMNS[:-1]
    rejected = last_rejected = 0  # the number of such stretches, and the latest
    writer = csv.writer(out, lineterminator="\n")
    if not as_json:
        writer.writerow(columns)
        out.flush()
    try:
        lines = dialect.as_text(run if hasattr(run, "peek") else io.BufferedReader(run), encoding)
        for line, row in rows_of(lines, label, about.channels, monitor.width, decimal):
            try:
                verdict = monitor.step(row)
            except InputError as error:
                raise InputError(f"{label}, line {line}: {error}") from None
            if verdict.row == monitor.first_stretch + 1:
                _say(
                    f"calibration covers {monitor.first_stretch} rows. From here on, each stretch "
                    f"of {monitor.later_stretches} rows is judged afresh, and has about a "
                    f"{about.alpha:g} chance of a false alarm."
                )
            if verdict.verdict == "unknown" and verdict.stretch > last_rejected:
                rejected, last_rejected = rejected + 1, verdict.stretch
            cells = [verdict.row, verdict.score, verdict.p_value, verdict.label, verdict.verdict]
            cells = [*cells, verdict.stretch][: len(columns)]
            if as_json:
                out.write(json.dumps(dict(zip(columns, cells, strict=True))) + "\n")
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
    if verdict.stretch > 1:
        _say(
            f"{rejected} of {verdict.stretch} stretches were unknown. False alarms alone would "
            f"give about {about.alpha * verdict.stretch:.1f}."
        )


def _say(note: str) -> None:
    print(f"note: {note}", file=sys.stderr, flush=True)
