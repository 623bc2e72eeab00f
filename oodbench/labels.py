"""Names the rows of a table, so that no two have the same name. No name holds a digest."""

import json
import re
from collections import defaultdict

from oodbench.report import Report, Row
from oodbench.results import Result

FILE_DIGEST = re.compile(r"#[0-9a-f]{8}\b")  # which follows a file's name in a result


def labelled(report: Report) -> list[tuple[str, Row]]:
    """Each row's name, with whatever sets it apart from the others."""
    labels = [""] * len(report.rows)
    for name, positions in _namesakes(report).items():
        for number, position in enumerate(positions, 1):
            labels[position] = name if number == 1 else f"{name} (variant {number})"
    return list(zip(labels, report.rows, strict=True))


def variant_lines(report: Report) -> list[str]:
    """Says how variants differ, and which rows stand on another model than their settings say."""
    rows, lines = labelled(report), []
    for earliest, *later in _namesakes(report).values():
        name, row = rows[earliest]
        for label, other in (rows[position] for position in later):
            apart = ", ".join(_differences(other.results[0], row.results[0]))
            lines.append(f"{label} differs from {name} in {apart or 'its scores alone'}.")
    usual: dict[str, tuple[str, Row]] = {}
    for label, row in sorted(rows, key=lambda pair: -len(pair[1].seeds)):
        encoder = row.results[0].settings["encoder"]
        name, other = usual.setdefault(json.dumps(encoder), (label, row))
        if _is_on_another_model(row, other):
            lines.append(f"{label} ran on another model than {name}, with the same settings.")
    return lines


def _namesakes(report: Report) -> dict[str, list[int]]:
    """The positions of the rows that would have each name. The earliest to be stored is first."""
    settings = [_settings(row) for row in report.rows]
    values: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for own in settings:
        for key, text in own.items():
            values[key].add(text)

    def arrival(position: int) -> tuple[int, int, str]:
        row = report.rows[position]
        return row.results[0].number, -len(row.seeds), row.results[0].variant

    found = defaultdict(list)
    for position in sorted(range(len(settings)), key=arrival):
        method = report.rows[position].method
        apart = [text for key, text in settings[position].items() if len(values[key]) > 1]
        # A grid has already put its settings in the name.
        texts = [text for text in apart if text[: text.index("=") + 1] not in method]
        found[f"{method} ({', '.join(texts)})" if texts else method].append(position)
    return found


def _settings(row: Row) -> dict[tuple[str, ...], str]:
    """Each setting as text, under a key shared by the rows that it should be compared with."""
    texts: dict[tuple[str, ...], str] = {}
    for kind, parameters in row.results[0].settings.items():
        # Scorers are compared among namesakes only, but another encoder must never go unseen.
        role = (kind, row.method if kind == "scorer" else "")
        component = (*role, parameters.get("name", ""))
        for name, value in parameters.items():
            shown = FILE_DIGEST.sub("", value if isinstance(value, str) else json.dumps(value))
            texts[role if name == "name" else (*component, name)] = f"{kind}.{name}={shown}"
    return texts


def _differences(result: Result, earlier: Result) -> list[str]:
    found = []
    for kind, settings in result.settings.items():
        home, earlier_home = (r.made_from.get("plugins", {}).get(kind) for r in (result, earlier))
        if home and home != earlier_home:
            found.append(f"its {kind}, which is from another file ({FILE_DIGEST.sub('', home)})")
        elif any(earlier.settings.get(kind, {}).get(n, v) != v for n, v in settings.items()):
            found.append(f"a file that its {kind} names")
        elif result.code.get(kind) != earlier.code.get(kind):
            found.append(f"its {kind}'s code")
    versions, earlier_versions = (r.environment.get("versions", {}) for r in (result, earlier))
    found += [
        f"{library} {version} against {earlier_versions[library]}"
        for library, version in versions.items()
        if earlier_versions.get(library, version) != version
    ]
    if not found and result.made_from != earlier.made_from:
        return ["the harness, a library, or a file or variable that it reads"]
    return found


def _is_on_another_model(row: Row, other: Row) -> bool:
    """Its encoder's code differs, and so does what that encoder gave on some seed."""
    theirs = {result.seed: result for result in other.results}
    return any(
        ours.code["encoder"] != theirs[ours.seed].code["encoder"]
        and ours.metrics.get("accuracy") != theirs[ours.seed].metrics.get("accuracy")
        for ours in row.results
        if ours.seed in theirs
    )
