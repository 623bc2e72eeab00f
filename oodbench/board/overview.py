"""Ranks methods across suites."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from oodbench.tables import Table

FEWEST_SCORERS = 5  # a table with fewer is an ablation, and no field to be ranked in
TITLE = "Place by AUROC on each board of five or more methods (* in the top tier)"


def overview(boards: Sequence[dict[str, Any]]) -> Table | None:
    """A method is a row's name, up to any grid's settings. Of several rows, the best counts."""
    fields = {}
    for board in boards:
        best: dict[str, dict[str, Any]] = {}
        for row in board["rows"]:
            best.setdefault(_name(row["method"]), row)
        if len({row["settings"]["scorer"]["name"] for row in best.values()}) >= FEWEST_SCORERS:
            fields[board["title"]] = best
    if len(fields) < 2:
        return None
    beaten: dict[str, list[float]] = defaultdict(list)
    places: dict[tuple[str, str], str] = {}
    for title, rows in fields.items():
        aurocs = [row["metrics"]["auroc"] for row in rows.values()]
        for (name, row), auroc in zip(rows.items(), aurocs, strict=True):
            above, below = (
                sum(other > auroc for other in aurocs),
                sum(other < auroc for other in aurocs),
            )
            beaten[name].append(0.5 + (below - above) / (2 * (len(aurocs) - 1)))
            places[name, title] = f"{above + 1} of {len(aurocs)}{'*' * (row['tier'] == 1)}"
    cells = [
        [
            name,
            f"{fmean(shares):.2f}",
            str(len(shares)),
            *(places.get((name, t), "") for t in fields),
        ]
        for name, shares in sorted(beaten.items(), key=lambda item: (-fmean(item[1]), item[0]))
    ]
    return Table(TITLE, ["Method", "Mean share of rivals beaten", "Boards", *fields], cells)


def _name(method: str) -> str:
    before, equals, _ = method.partition("=")
    return before.rpartition(" ")[0] or method if equals else method
