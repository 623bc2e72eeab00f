"""Draws a figure's data with matplotlib, for a paper."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, each with its own dashes and marker, so colour is never the only cue.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
DASHES: list[Any] = ["-", "--", "-.", ":", (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 3))]
MARKERS = "osD^vPX"
STYLE = {"font.size": 8, "pdf.fonttype": 42, "svg.hashsalt": "oodbench"}
STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}


def draw(figure: dict[str, Any], rows: Mapping[int, str], format: str) -> bytes:
    """`rows` are the chosen rows' labels, by position."""
    series = [
        each | {"label": rows.get(each["row"])} if "row" in each else each
        for each in figure["series"]
    ]
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        sheet, file = Figure((3.6, 2.8)), io.BytesIO()
        (_heat if figure["kind"] == "heat" else _plot)(sheet.add_subplot(), figure, series)
        undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(format)
        sheet.savefig(file, format=format, bbox_inches="tight", dpi=200, metadata=undated)
    return file.getvalue()


def _plot(axes: Axes, figure: dict[str, Any], series: list[dict[str, Any]]) -> None:
    kind, legend, coloured = figure["kind"], {}, 0
    for each in series:
        if each["label"] is None and not figure.get("others"):
            continue
        muted, style = each["label"] is None or each.get("muted"), coloured % len(COLOURS)
        x = each.get("x") or each["step"] * np.arange(len(each["y"]))
        (line,) = axes.plot(
            x,
            each["y"],
            color="0.7" if muted else COLOURS[style],
            linestyle="" if kind == "points" else "-" if muted else DASHES[style],
            marker=("." if muted else MARKERS[style]) if kind in ("points", "dots") else "",
            markersize=3.5,
            linewidth=1.2,
            drawstyle="steps-post" if kind == "step" else "default",
            zorder=2 if muted else 3,
        )
        if each.get("filled"):
            axes.fill_between(
                x, each["y"], step="post", color=line.get_color(), alpha=0.2, linewidth=0
            )
        if each["label"] is not None:
            legend[each["label"]] = line
        coloured += not muted
    for key, rule in {"x_marks": axes.axvline, "y_marks": axes.axhline}.items():
        legend |= {
            n: rule(value, color="0.2", linewidth=0.8) for n, value in figure.get(key, {}).items()
        }
    axes.set(xlabel=figure["x"], ylabel=figure["y"])
    axes.set(**{f"{axis}scale": "log" for axis in "xy" if figure.get(f"log_{axis}")})
    if figure.get("diagonal"):
        axes.axline((0, 0), slope=1, color="0.8", linewidth=0.8, zorder=1)
    if figure.get("zero"):
        axes.set_ylim(bottom=0)
    if figure.get("bare"):
        axes.set_axis_off()
    box = axes.legend(
        legend.values(), [""] * len(legend), loc="center left", bbox_to_anchor=(1, 0.5)
    )
    for text, label in zip(box.get_texts(), legend, strict=True):
        text.set(text=label, parse_math=False)  # names are users' text, even with $ or a leading _


def _heat(axes: Axes, figure: dict[str, Any], series: list[dict[str, Any]]) -> None:
    series = [each for each in series if each["label"] is not None]
    values = np.array([each["y"] for each in series], float)
    sheet: Any = axes.figure
    sheet.set_size_inches(0.4 * values.shape[1] + 0.3, 0.22 * len(values) + 0.2)
    axes.pcolormesh(values, cmap="Blues", vmin=0.5, vmax=1.05, edgecolors="white", linewidth=0.5)
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            partial = series[row]["partial"][column] if "partial" in series[row] else ""
            colour = "white" if value > 0.83 else "black"
            axes.text(
                column + 0.5,
                row + 0.5,
                f"{value:.2f}\n{partial}".strip(),
                ha="center",
                va="center",
                color=colour,
                size=4 if partial else 6.5,
            )
    axes.set_xticks(
        np.arange(values.shape[1]) + 0.5,
        figure["columns"],
        rotation=45,
        ha="right",
        parse_math=False,
    )
    axes.set_yticks(
        np.arange(len(values)) + 0.5, [each["label"] for each in series], parse_math=False
    )
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
