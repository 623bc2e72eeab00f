"""What is said of a report in words, by the command, by `print` and on both pages."""

from collections import defaultdict

from tabulate import tabulate

from oodbench import tables
from oodbench.board import selection
from oodbench.kinds import UNSEEN
from oodbench.labels import labelled, variant_lines
from oodbench.report import Report
from oodbench.tables import Table


def blocks(report: Report) -> list[Table | list[str]]:
    """The tables and the lines that the command prints, in order."""
    found: list[Table | list[str]] = []
    for part in report.by_protocol():
        title = "AUROC, as the mean over kinds and seeds"
        found += [tables.overview(part), *tables.by_family(part, "auroc", title, spread=False)]
        found += [*tables.tuning(part), [*about(part), *notes(part)]]
    return [*found, *selection.tables(selection.results_of([report]))]


def plain_text(report: Report) -> str:
    """What `print` and a notebook show."""
    texts = [
        f"{block.title}\n{tabulate(block.rows, block.header, disable_numparse=True)}"
        if isinstance(block, Table)
        else "\n".join(block)
        for block in blocks(report)
    ]
    return "\n\n".join([*texts, *(f"{m} failed: {why}" for m, why in report.failures.items())])


def about(report: Report) -> list[str]:
    """The units and the classes of a report of one protocol."""
    first = report.rows[0].results[0]
    counts = "{train} train, {validation} validation, {calibration} calibration, "
    if first.protocol.task == "oms":
        counts += f"{{test}} in-scope and {{unknown}} out-of-scope test units, at seed {first.seed}"
    else:
        counts += "{test} known test and {unknown} unknown units"
    more = f" and {len(first.classes) - 10} more" if len(first.classes) > 10 else ""
    return [
        f"Protocol {first.protocol.id}: {counts.format(**first.units)}.",
        f"Known classes: {', '.join(first.classes[:10])}{more}.",
    ]


def notes(report: Report) -> list[str]:
    """All that a reader of one protocol's figures must also know."""
    return [
        *_accuracy_lines(report),
        *variant_lines(report),
        *_exposure_lines(report),
        *_seed_lines(report),
        *report.notes,
    ]


def _accuracy_lines(report: Report) -> list[str]:
    alike: dict[str, list[str]] = defaultdict(list)
    for label, row in labelled(report):
        alike[tables.spread_cell(row, "accuracy")].append(label)
    if len(alike) == 1:
        return [f"Accuracy on known test units: {next(iter(alike))}."]
    return [
        f"Accuracy on known test units, for {', '.join(labels)}: {accuracy}."
        for accuracy, labels in alike.items()
    ]


def _exposure_lines(report: Report) -> list[str]:
    """Which rows trained on outliers, and what "seen" and "unseen" mean for each."""
    alike: dict[str, list[str]] = {}
    rows = labelled(report)
    exposed = [label for label, row in rows if row.results[0].trained_on]
    for label, row in rows:
        if unseen := row.results[0].averages.get(UNSEEN):
            alike.setdefault(", ".join(unseen), []).append(label)
    lines = [f"Trained on outliers: {', '.join(exposed)}."] if exposed else []
    for unseen_kinds, labels in alike.items():
        whose = f" for {', '.join(labels)}" if len(alike) > 1 else ""
        lines.append(f"Unseen kinds{whose}: {unseen_kinds}.")
    if alike and len(exposed) < len(report.rows):
        lines.append("Rows that train on no outliers are divided as the suite's pool divides them.")
    return lines


def _seed_lines(report: Report) -> list[str]:
    """What tiers mean when seeds are few."""
    seeds = max(len(row.seeds) for row in report.rows)
    if len(report.rows) == 1 or seeds > 3:
        return []
    if seeds == 1:
        return ["With one seed, tiers compare these fitted models, and say nothing of other seeds."]
    return [f"With {seeds} seeds, only a large lead sets tiers apart. Five seeds show far more."]
