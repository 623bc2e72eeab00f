"""Names the rows of a table, so that no two have the same name."""

import json
from collections import Counter, defaultdict

from oodbench.report import Report, Row


def labelled(report: Report) -> list[tuple[str, Row]]:
    """Each row's name, with whatever sets it apart from the others."""
    settings = [_settings(row) for row in report.rows]
    versions: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for own in settings:
        for key, text in own.items():
            versions[key][text] += 1
    labels = []
    for row, own in zip(report.rows, settings, strict=True):
        apart = {key: text for key, text in own.items() if len(versions[key]) > 1}
        # Code changes with most releases, so only the rows that differ from most others say so.
        code = [k for k, text in apart.items() if text.startswith(f"{k[0]} code=")]
        rare = [apart[k] for k in code if 2 * versions[k][apart[k]] <= versions[k].total()]
        # A grid has already put its settings in the name.
        texts = [
            t for k, t in apart.items() if k not in code and t[: t.index("=") + 1] not in row.method
        ]
        texts += rare[:2] + ["and more code"] * (len(rare) > 2)
        labels.append(f"{row.method} ({', '.join(texts)})" if texts else row.method)
    uses = Counter(labels)
    return [
        (f"{label} (variant {row.results[0].variant})" if uses[label] > 1 else label, row)
        for label, row in zip(labels, report.rows, strict=True)
    ]


def _settings(row: Row) -> dict[tuple[str, ...], str]:
    """Each setting as text, under a key shared by the rows that it should be compared with."""
    first = row.results[0]
    texts: dict[tuple[str, ...], str] = {}
    for kind, parameters in first.settings.items():
        # Scorers are compared among namesakes only, but another encoder must never go unseen.
        role = (kind, row.method if kind == "scorer" else "")
        component = (*role, parameters.get("name", ""))
        for name, value in parameters.items():
            shown = value if isinstance(value, str) else json.dumps(value)
            texts[role if name == "name" else (*component, name)] = f"{kind}.{name}={shown}"
        texts[component] = f"{kind} code={first.code.get(kind, '')[:6]}"
    return texts


def other_encoder_lines(report: Report) -> list[str]:
    """Names the rows whose encoder has the usual settings, but other code and another accuracy."""
    lines, usual = [], dict[str, Row]()
    for label, row in sorted(labelled(report), key=lambda pair: -len(pair[1].seeds)):
        first = row.results[0]
        other = usual.setdefault(json.dumps(first.settings["encoder"]), row)
        accuracy = {result.seed: result.metrics.get("accuracy") for result in other.results}
        differs = any(
            r.seed in accuracy and r.metrics.get("accuracy") != accuracy[r.seed]
            for r in row.results
        )
        if differs and first.code["encoder"] != other.results[0].code["encoder"]:
            lines.append(f"{label} ran on other encoder code than {other.method}.")
    return lines
