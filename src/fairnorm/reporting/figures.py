"""Figures as inline SVG."""

import io
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.figure import Figure as Canvas
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from fairnorm.reporting.blocks import Bars, Boxes, Figure, Panel

_COLOURS = ["#1f6096", "#d1651b", "#2a8a68", "#a8467f", "#8a7a1a", "#6a5acd", "#4aa3c7", "#8c564b"]
_STYLE: dict[Any, object] = {
    "axes.edgecolor": "#8a939c",
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 8.5,
    "grid.color": "#e8ebee",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,  # users' labels stay text
}


def svg(figure: Figure | Boxes | Bars, salt: str) -> str:
    """Draw a figure; `salt` keeps the ids of one page's figures apart."""
    with mpl.rc_context({**_STYLE, "svg.hashsalt": salt}):
        canvas = Canvas(layout=ConstrainedLayoutEngine(hspace=0.08, wspace=0.05))
        if isinstance(figure, Figure):
            _grid(canvas, figure)
        elif isinstance(figure, Boxes):
            _boxes(canvas, figure)
        else:
            _bars(canvas, figure)
        out = io.StringIO()
        canvas.savefig(
            out, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return "<svg" + out.getvalue().partition("<svg")[2]


def _grid(canvas: Canvas, figure: Figure) -> None:
    count = len(figure.panels)
    across = 2 if count in (1, 2, 4) else 3
    down = -(-count // across)
    keyed = any(len(panel.series) > 1 and not panel.fan for panel in figure.panels)
    canvas.set_size_inches(9.6 if count > 1 else 6.0, down * (3.6 if keyed else 2.7))
    for place, panel in enumerate(figure.panels, 1):
        _draw(canvas.add_subplot(down, min(across, count), place), panel)


def _boxes(canvas: Canvas, figure: Boxes) -> None:
    canvas.set_size_inches(8, 0.9 + 0.45 * len(figure.values))
    axes, boxes = (
        canvas.add_subplot(),
        boxplot_stats(list(figure.values.values()), labels=list(figure.values)),
    )
    for box in boxes:  # points that would overlap are drawn once
        box["fliers"] = np.unique(np.round(box["fliers"], 1))
    line = {"color": _COLOURS[0]}
    axes.bxp(
        boxes,
        orientation="horizontal",
        widths=0.55,
        patch_artist=True,
        boxprops={"facecolor": "#dce8f2", "edgecolor": _COLOURS[0]},
        medianprops=line | {"linewidth": 2},
        whiskerprops=line,
        capprops=line,
        flierprops={"marker": ".", "markersize": 3, "markeredgecolor": _COLOURS[0]},
    )
    for mark in figure.marks:
        axes.axvline(mark, color=_COLOURS[1], linestyle="--", linewidth=0.9)
    axes.set(xlabel=figure.axis, axisbelow=True)
    axes.invert_yaxis()


def _bars(canvas: Canvas, figure: Bars) -> None:
    frame = figure.frame
    canvas.set_size_inches(8, 1.2 + 0.28 * frame.size)
    axes, height, places = canvas.add_subplot(), 0.8 / frame.shape[1], np.arange(len(frame))
    bars = [
        axes.barh(places + k * height, frame[name], height, color=_COLOURS[k])
        for k, name in enumerate(frame)
    ]
    axes.set_yticks(places + 0.4 - height / 2, frame.index)
    axes.set(xlabel=figure.axis, axisbelow=True)
    axes.invert_yaxis()
    axes.legend(bars, list(frame), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _draw(axes: Axes, panel: Panel) -> None:
    axes.set(
        title=fill(panel.title, 36), xlabel=panel.x_label, ylabel=panel.y_label, axisbelow=True
    )
    axes.margins(x=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if panel.fan:
        middle = len(panel.series) // 2
        for low, high in zip(panel.series[:middle], panel.series[:middle:-1], strict=True):
            axes.fill_between(low.x, low.y, high.y, color=_COLOURS[0], alpha=0.13, linewidth=0)
        for place, series in enumerate(panel.series):
            axes.plot(
                series.x, series.y, color=_COLOURS[0], linewidth=1.9 if place == middle else 0.7
            )
    else:
        lines = []
        for place, series in enumerate(panel.series):
            lines += axes.plot(series.x, series.y, color=_COLOURS[place % len(_COLOURS)])
        if 1 < len(lines) <= len(_COLOURS):
            labels = [fill(series.label, 30) for series in panel.series]
            axes.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    if panel.y_limits:
        axes.set_ylim(panel.y_limits)
