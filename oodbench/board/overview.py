"""Ranks methods across suites."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from oodbench.tables import Cell, Table

FEWEST_SCORERS = 5  # a table with fewer is an ablation, and no field to be ranked in
TITLE = "Place by AUROC on each board of five or more methods (* in the top tier)"


def overview(boards: Sequence[dict[str, Any]]) -> Table | None:
    """A method is a row's name, up to any grid's settings.

    One with several rows has their mean AUROC, since its best row would be picked by a test result.
    """
    fields = {}
    for board in boards:
        methods: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for row in board["rows"]:
            methods[row["method"]].append(row)
        scorers = {row["settings"]["scorer"]["name"] for row in board["rows"]}
        if min(len(scorers), len(methods)) >= FEWEST_SCORERS:
            fields[board["title"]] = methods
    if len(fields) < 2:
        return None
    beaten: dict[str, list[float]] = defaultdict(list)
    places: dict[tuple[str, str], str] = {}
    for title, methods in fields.items():
        aurocs = [fmean(row["metrics"]["auroc"] for row in rows) for rows in methods.values()]
        for (name, rows), auroc in zip(methods.items(), aurocs, strict=True):
            above, below = (
                sum(other > auroc for other in aurocs),
                sum(other < auroc for other in aurocs),
            )
            beaten[name].append(0.5 + (below - above) / (2 * (len(aurocs) - 1)))
            places[name, title] = _place(above + 1, len(aurocs), rows)
    cells = [
        [
            name,
            Cell.of(f"{fmean(shares):.2f}", {"": fmean(shares)}),
            str(len(shares)),
            *(places.get((name, t), "") for t in fields),
        ]
        for name, shares in sorted(beaten.items(), key=lambda item: (-fmean(item[1]), item[0]))
    ]
    return Table(TITLE, ["Method", "Mean share of rivals beaten", "Boards", *fields], cells)


def _place(place: int, methods: int, rows: Sequence[dict[str, Any]]) -> Cell:
    top = all(row["tier"] == 1 for row in rows)
    several = f" (mean of {len(rows)} rows)" if len(rows) > 1 else ""
    return Cell.of(
        f"{place} of {methods}{'*' * top}{several}",
        {"place": place, "methods": methods, "top tier": int(top), "rows": len(rows)},
    )
