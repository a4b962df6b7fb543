"""Draws a report's figures: curves, aggregates, profiles and probabilities of improvement.

A figure has the width at which it is printed. Its height follows from its panels and names.
"""

import io
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from runner.comparison.curves import Curve
from runner.comparison.groups import group_by
from runner.comparison.statistics import Estimate
from runner.comparison.study import AGGREGATES, MAX_TASKS, Study
from runner.comparison.styles import (
    FONT_SIZE,
    LINE_HEIGHT,
    STYLE,
    line_style,
    text_height,
    text_width,
    wrapped,
)
from runner.core.trees import Array

FORMATS = ("png", "pdf")
DPI = 300
MIN_SEEDS_FOR_BAND = 3  # the band of two seeds would fill the plot
MARKERS_PER_LINE = 5
MAX_LINES_BESIDE_BAR = 2  # longer names go into a legend
TICK_STEPS = [1, 2, 2.5, 5, 10]  # distances between an axis's ticks
# In inches:
MIN_PANEL_WIDTH = 1.6
MAX_PANEL_HEIGHT = 2.2
Y_AXIS_WIDTH = 0.55  # with its numbers and its label
MIN_WIDTH_FOR_ONE_ROW = 5.4  # of the aggregates

BANDS = "the mean of the seeds, with Student's 95% interval; or with each seed, if there are two."
CAPTIONS = {
    "curves": f"Test scores: {BANDS}",
    "aggregates": "Normalised scores, with 95% stratified bootstrap intervals.",
    "profiles": "The share of runs above each normalised score, with 95% bootstrap bands.",
    "improvement": "The probability that a run of the left method beats a run of the right one.",
}


class Drawing(NamedTuple):
    name: str  # of its files
    caption: str
    files: dict[str, bytes]  # by format


def figures(study: Study) -> list[Drawing]:
    """Each figure that applies."""
    drawings: list[Drawing] = []

    def add(name: str, caption: str, figure: Figure) -> None:
        drawings.append(Drawing(name, caption, _saved(figure)))

    with matplotlib.rc_context(STYLE | study.fonts.style):
        if study.score_curves:
            add("curves", CAPTIONS["curves"], draw_curves(study, study.score_curves))
        for metric, curves in study.metric_curves.items():
            name = _file_name(metric, taken=[drawing.name for drawing in drawings])
            add(name, f"{metric}: {BANDS}", draw_curves(study, curves))
        if study.top_methods:
            add("aggregates", CAPTIONS["aggregates"], _draw_aggregates(study))
            add("profiles", CAPTIONS["profiles"], _draw_profiles(study))
        if study.improvements:
            add("improvement", CAPTIONS["improvement"], _draw_improvement(study))
    return drawings


def _file_name(metric: str, taken: Sequence[str]) -> str:
    name = "curves_" + re.sub(r"\W+", "_", metric.lower())[:60]
    while name in taken:
        name += "_"
    return name


def _saved(figure: Figure) -> dict[str, bytes]:
    files = {}
    for extension in FORMATS:
        buffer = io.BytesIO()
        figure.savefig(buffer, format=extension, dpi=DPI)
        files[extension] = buffer.getvalue()
        figure.set_layout_engine("none")  # one layout serves both formats
    return files


def draw_curves(study: Study, curves: Sequence[Curve]) -> Figure:
    """A panel for each task. Its axes hold every line and band whole."""
    tasks = group_by(lambda curve: curve.group.task, curves)
    tasks = {task: study.shown(tasks[task]) for task in list(tasks)[:MAX_TASKS]}

    width = study.options.width
    rows = math.ceil(len(tasks) / max(int(width / MIN_PANEL_WIDTH), 1))
    columns = math.ceil(len(tasks) / rows)
    panel_width = width / columns
    panel_height = min(0.45 * panel_width + 0.6, MAX_PANEL_HEIGHT)
    titles = [_label(study, task, panel_width - Y_AXIS_WIDTH) for task in tasks]
    title_rows = [titles[start : start + columns] for start in range(0, len(titles), columns)]
    height = sum(panel_height + max(map(text_height, row)) for row in title_rows)
    has_one_metric = len({panel[0].title for panel in tasks.values()}) == 1

    figure = Figure((width, height), dpi=DPI, layout="constrained")
    for index, panel in enumerate(tasks.values()):
        axes = figure.add_subplot(rows, columns, index + 1)
        for curve in panel:
            _draw_curve(axes, curve, study.methods.index(curve.group.method))
        axes.set_title(titles[index])
        if index + columns >= len(tasks):  # no panel is below it
            axes.set_xlabel(study.options.x_axis)
        if index % columns == 0 or not has_one_metric:
            axes.set_ylabel(_label(study, panel[0].title, panel_height - 0.15))
        intervals = 3 if panel_width < 2.5 else 5
        axes.xaxis.set_major_locator(MaxNLocator(intervals, steps=TICK_STEPS))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS))
        if max(curve.x[-1] for curve in panel) >= 1000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.align_ylabels()
    methods = {curve.group.method for panel in tasks.values() for curve in panel}
    _add_legend(figure, study, [method for method in study.methods if method in methods])
    return figure


def _draw_curve(axes: Any, curve: Curve, method_index: int) -> None:
    """The mean, with its band where there are enough seeds, and else with each seed."""
    mean, low, high = curve.estimate()
    has_band = curve.seed_counts >= MIN_SEEDS_FOR_BAND
    if len(curve.runs) > 1 and not has_band.all():
        seeds = np.where(has_band, np.nan, curve.values).T
        colour = line_style(method_index)["color"]
        marker = "." if len(curve.x) == 1 else ""
        axes.plot(curve.x, seeds, color=colour, linewidth=0.4, alpha=0.6, marker=marker)
    banded = Estimate(mean, np.where(has_band, low, np.nan), np.where(has_band, high, np.nan))
    _draw_line_with_band(axes, curve.x, banded, method_index)


def _draw_line_with_band(axes: Any, x: Array, estimate: Estimate, method_index: int) -> None:
    style = line_style(method_index)
    colour = style["color"]
    if len(x) > 1:
        axes.fill_between(x, estimate.low, estimate.high, color=colour, alpha=0.15, linewidth=0)
    else:
        axes.plot([x[0], x[0]], [estimate.low[0], estimate.high[0]], color=colour, alpha=0.5)
    axes.plot(x, estimate.value, markevery=_marked_points(x, estimate.value, method_index), **style)


def _marked_points(x: Array, y: Array, method_index: int) -> list[int]:
    """A few points, evenly spread and shifted by method, and those that no line would show."""
    shift = (0.2 + 0.38 * method_index) % 1
    fractions = (np.arange(MARKERS_PER_LINE) + shift) / MARKERS_PER_LINE
    spread = np.abs(x - (x[0] + np.ptp(x) * fractions[:, None])).argmin(1)
    present = np.pad(np.isfinite(y), 1)
    isolated = np.flatnonzero(present[1:-1] & ~present[:-2] & ~present[2:])
    return np.union1d(spread, isolated).tolist()


def _add_legend(
    figure: Figure, study: Study, methods: Sequence[str], numbered: bool = False
) -> None:
    """Put it under the panels, in as many columns as fit, and make the figure higher for it."""
    width = figure.get_figwidth()
    em = FONT_SIZE / 72
    key_width = em * (STYLE["legend.handlelength"] + STYLE["legend.handletextpad"])
    gap = em * STYLE["legend.columnspacing"]
    names = [f"({n}) {method}" for n, method in enumerate(methods, 1)] if numbered else methods
    labels = [_label(study, name, width - key_width - 2 * gap) for name in names]
    entry_width = key_width + max(map(text_width, labels)) + gap
    rows = math.ceil(len(labels) / max(int(width / entry_width), 1))
    keys = [Line2D([], [], **line_style(study.methods.index(method))) for method in methods]
    # Older releases of matplotlib leave a name out of a legend if it begins with `_`.
    labels = [f" {label}" if label.startswith("_") else label for label in labels]
    columns = math.ceil(len(labels) / rows)
    legend = figure.legend(keys, labels, loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / DPI + em)


def _draw_aggregates(study: Study) -> Figure:
    width = study.options.width
    rows, columns = (1, 4) if width >= MIN_WIDTH_FOR_ONE_ROW else (2, 2)
    label_of, numbered = _bar_labels(study, 0.4 * min(width, 4))
    labels = list(label_of.values())
    height = rows * (_height_of_bars(labels) + 3 * LINE_HEIGHT) + 2 * LINE_HEIGHT
    figure = Figure((width, height), dpi=DPI, layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, name in zip(panels.flat, AGGREGATES, strict=True):
        estimates = {method: study.aggregates[method][name] for method in study.top_methods}
        _draw_bars(axes, study, list(estimates.items()), labels)
        axes.set_title(name)
        axes.xaxis.set_major_locator(MaxNLocator(2, steps=TICK_STEPS))
        axes.margins(x=0.1)
    for axes in panels[-1]:
        axes.set_xlabel("normalised score")
    if numbered:
        _add_legend(figure, study, study.top_methods, numbered)
    return figure


def _draw_profiles(study: Study) -> Figure:
    width = study.options.width
    figure = Figure((width, min(0.6 * width, MAX_PANEL_HEIGHT)), dpi=DPI, layout="constrained")
    axes = figure.subplots()
    for method, profile in study.profiles.items():
        _draw_line_with_band(axes, study.thresholds, profile, study.methods.index(method))
    axes.set(xlabel="normalised score", ylabel="share of runs above it")
    _add_legend(figure, study, [method for method in study.methods if method in study.profiles])
    return figure


def _draw_improvement(study: Study) -> Figure:
    width = study.options.width
    label_of, numbered = _bar_labels(study, 0.32 * width)
    left = [label_of[first] for first, _ in study.improvements]
    right = [label_of[second] for _, second in study.improvements]
    height = max(_height_of_bars(left), _height_of_bars(right)) + 4 * LINE_HEIGHT
    figure = Figure((width, height), dpi=DPI, layout="constrained")
    axes = figure.subplots()
    bars = [(first, estimate) for (first, _), estimate in study.improvements.items()]
    _draw_bars(axes, study, bars, left)
    axes.axvline(0.5, color="black", linewidth=0.6, linestyle=":")
    axes.set(xlim=(-0.04, 1.04), xticks=[0, 0.5, 1], xlabel="P(left beats right)")
    axes.secondary_yaxis("right").set_yticks(range(len(right)), right)
    if numbered:
        _add_legend(figure, study, study.top_methods, numbered)
    return figure


def _bar_labels(study: Study, width: float) -> tuple[dict[str, str], bool]:
    """The label of each method's bars, and whether those are numbers, as the names are long."""
    labels = {method: _label(study, method, width) for method in study.top_methods}
    if all(label.count("\n") < MAX_LINES_BESIDE_BAR for label in labels.values()):
        return labels, False
    return {method: f"({number})" for number, method in enumerate(labels, 1)}, True


def _draw_bars(
    axes: Any, study: Study, bars: Sequence[tuple[str, Estimate]], labels: Sequence[str]
) -> None:
    """A row for each method and estimate: the interval as a bar, with a marker at the value."""
    for y, (method, (value, low, high)) in enumerate(bars):
        style = line_style(study.methods.index(method))
        colour = style["color"]
        axes.plot([low, high], [y, y], color=colour, alpha=0.4, linewidth=6, solid_capstyle="butt")
        axes.plot(value, y, color=colour, marker=style["marker"], markersize=4)
    axes.set_yticks(range(len(bars)), labels)
    axes.set_ylim(len(bars) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def _height_of_bars(labels: Sequence[str]) -> float:
    return len(labels) * (max(map(text_height, labels)) + 0.4 * LINE_HEIGHT)


def _label(study: Study, text: str, width: float) -> str:
    return wrapped(study.fonts.drawable(text), width)
