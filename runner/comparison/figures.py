"""A report's figures."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from runner.comparison.statistics import Estimate, student
from runner.comparison.study import AGGREGATES, MOST_METHODS, MOST_TASKS, Study

STYLE: Any = {
    "text.parse_math": False,  # names are text
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
# Okabe and Ito's, which colour-blind readers can tell apart, and then three more.
COLOURS = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #000000 #999999 #882255 #999933".split()  # noqa: SIM905
DASHES = "-", (0, (4, 2)), (0, (5, 1, 1, 1))  # so that a line does not hide an equal one
FEWEST_SEEDS = 3  # for a band; that of two would fill the plot
ROUND = [1, 2, 2.5, 5, 10]  # distances between ticks
CAPTIONS = {
    "curves": "Test scores: the mean of the seeds, with Student's 95% interval; or with each "
    "seed, if there are only two.",
    "aggregates": "Normalised scores, with 95% stratified bootstrap intervals.",
    "profiles": "The share of runs above each normalised score, with 95% bootstrap bands.",
    "improvement": "The chance that a run of one method beats a run of another.",
}


def figures(study: Study) -> Iterator[tuple[str, Figure]]:
    """To be drawn and saved under `STYLE`."""
    shown = {
        task: sorted(groups, key=lambda group: -group.sign * group.scores.mean())[:MOST_METHODS]
        for task, groups in list(study.tasks.items())[:MOST_TASKS]
    }
    others = (group.method for groups in shown.values() for group in groups)
    names = sorted({*study.leading, *others})
    colours = {name: COLOURS[place % len(COLOURS)] for place, name in enumerate(names)}
    if shown:
        yield "curves", _curves(shown, colours)
    if study.leading:
        yield "aggregates", _aggregates(study, colours)
        yield "profiles", _profiles(study, colours)
    if study.improvements:
        yield "improvement", _improvement(study, colours)


def _curves(tasks: Mapping[str, Sequence[Any]], colours: Mapping[str, str]) -> Figure:
    columns = min(len(tasks), 3)
    rows = math.ceil(len(tasks) / columns)
    figure, lines = Figure((3.3 * columns + 1.6, 2.9 * rows), layout="constrained"), {}
    for place, (task, groups) in enumerate(tasks.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        for group in sorted(groups, key=lambda group: group.method):
            estimate, colour = student(group.curves), colours[group.method]
            if len(group.curves) < FEWEST_SEEDS:
                axes.plot(group.steps, group.curves.T, color=colour, linewidth=0.5, alpha=0.6)
                estimate = estimate._replace(low=estimate.value, high=estimate.value)
            lines[group.method] = _band(axes, group.steps, estimate, colour)
        # Neither wide bands nor the test of an untrained policy may squeeze the curves.
        trained = np.concatenate(
            [own.curves[:, int(len(own.steps) > 3) :].ravel() for own in groups]
        )
        low, high = trained.min(), trained.max()
        room = 0.15 * (high - low) or 1
        axes.set(title=_wrapped(task), xlabel="steps", ylabel=groups[0].figure)
        axes.set_ylim(low - room, high + room)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=ROUND))
    figure.legend(lines.values(), map(_wrapped, lines), loc="outside right center")
    return figure


def _aggregates(study: Study, colours: Mapping[str, str]) -> Figure:
    figure = Figure((9, 0.9 + 0.35 * len(study.leading)), layout="constrained")
    for axes, name in zip(
        figure.subplots(1, len(AGGREGATES), sharey=True), AGGREGATES, strict=True
    ):
        _bars(axes, [(m, study.aggregates[m][name], colours[m]) for m in study.leading])
        axes.set_title(name)
    figure.supxlabel("normalised score", fontsize=9)
    return figure


def _profiles(study: Study, colours: Mapping[str, str]) -> Figure:
    figure = Figure((4.9, 2.9), layout="constrained")
    axes, profiles = figure.subplots(), study.profiles.items()
    lines = [_band(axes, study.thresholds, own, colours[name]) for name, own in profiles]
    axes.set(xlabel="normalised score", ylabel="share of runs above it")
    figure.legend(lines, map(_wrapped, study.profiles), loc="outside right center")
    return figure


def _improvement(study: Study, colours: Mapping[str, str]) -> Figure:
    figure = Figure((5.5, 0.8 + 0.4 * len(study.improvements)), layout="constrained")
    axes = figure.subplots()
    _bars(axes, [(f"{x} over {y}", e, colours[x]) for (x, y), e in study.improvements.items()])
    axes.axvline(0.5, color="black", linewidth=0.6, linestyle=":")
    axes.set(xlim=(-0.02, 1.02), xlabel="probability of improvement")
    return figure


def _band(axes: Any, x: Any, estimate: Estimate, colour: str) -> Any:
    axes.fill_between(x, estimate.low, estimate.high, color=colour, alpha=0.18, linewidth=0)
    dash, marker = DASHES[COLOURS.index(colour) % len(DASHES)], "o" if len(x) == 1 else ""
    return axes.plot(x, estimate.value, color=colour, linestyle=dash, marker=marker)[0]


def _bars(axes: Any, rows: Sequence[tuple[str, Estimate, str]]) -> None:
    for place, (_, (value, low, high), colour) in enumerate(rows):
        axes.plot([low, high], [place] * 2, color=colour, linewidth=11, solid_capstyle="butt")
        axes.plot(value, place, "|", color="black", markersize=15, markeredgewidth=1.2)
    axes.set_yticks(range(len(rows)), [_wrapped(name) for name, *_ in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=ROUND))
    axes.grid(axis="y", visible=False)


def _wrapped(name: str) -> str:
    """Older releases of matplotlib leave a name out of a legend if it begins with `_`."""
    return " " * name.startswith("_") + textwrap.fill(name, 36, max_lines=3, placeholder="…")
