"""Draws `curves.png`, the plot of learning curves that a run ends with."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from runner.config.teams import COLOURS
from runner.core.files import atomic_write
from runner.data.episodes import TEST_ON
from runner.reporting.curves import METRICS_FILE

PALETTE = "tab:red", "tab:blue", "tab:green", "goldenrod", "tab:purple", "tab:cyan", "black"
TEAM_COLOURS = dict(zip(COLOURS, PALETTE, strict=False))  # for teams named after a colour
PLOTTED_METRICS = ("return", "win_rate", "elo", "nash_conv")
MAX_COLUMNS = 4
MAX_PANELS = 12

Panel: TypeAlias = dict[str, list[tuple[int, float]]]  # the steps and values of each tag


def plot_curves(folder: Path) -> None:
    """Draw a panel for each metric, with thin lines for training and thick ones for the tests."""
    import matplotlib  # only now, as it takes a second to import

    from runner.reporting.fonts import Fonts

    panels = _read_panels(folder)
    if not panels:
        return
    fonts = Fonts(tag for panel in panels.values() for tag in panel)
    with matplotlib.rc_context(fonts.style):
        _draw(panels, fonts.drawable, folder / "curves.png")


def _draw(panels: dict[str, Panel], drawable: Callable[[str], str], path: Path) -> None:
    from matplotlib.figure import Figure

    teams = list(dict.fromkeys(tag.split("/")[1] for panel in panels.values() for tag in panel))
    taken_colours = [TEAM_COLOURS.get(team) for team in teams]
    spare_colours = [colour for colour in PALETTE if colour not in taken_colours]
    columns = min(len(panels), MAX_COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure = Figure((4.5 * columns, 3.8 * rows), layout="constrained")
    for number, (metric, panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        lines = []
        labels = []
        for tag, points in sorted(panel.items()):
            phase, team = tag.split("/")[:2]
            colour = TEAM_COLOURS.get(team) or spare_colours[teams.index(team) % len(spare_colours)]
            style = {"linewidth": 0.8, "alpha": 0.5} if phase == "train" else {"marker": "."}
            steps, values = zip(*points, strict=True)
            lines += axes.plot(steps, values, color=colour, **style)
            # A tag such as `test/nash_conv` names no team.
            labels.append(phase if team == metric else f"{drawable(team)}, {phase}")
        axes.set(xlabel="steps", ylabel=drawable(metric))
        axes.ticklabel_format(axis="x", scilimits=(0, 4))
        above_axes: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2}
        axes.legend(lines, labels, frameon=False, fontsize=8, **above_axes)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=100)


def _read_panels(folder: Path) -> dict[str, Panel]:
    """The plotted metrics that the run has logged. Win rates are left out if all are zero.

    Those of the games in `flow.test_on` come last, in panels of their own.
    """
    panels: dict[str, Panel] = {metric: {} for metric in PLOTTED_METRICS}
    for line in (folder / METRICS_FILE).read_bytes().splitlines():
        point = json.loads(line)
        for tag, value in point.items():
            name = _panel_name(tag)
            if name and value is not None:
                panel = panels.setdefault(name, {})
                panel.setdefault(tag, []).append((point["steps"], value))

    names = [name for name in panels if panels[name]]
    win_rates = [name for name in names if name.startswith("win_rate")]
    if all(_is_zero(panels[name]) for name in win_rates):
        names = [name for name in names if name not in win_rates]
    return {name: panels[name] for name in names[:MAX_PANELS]}


def _panel_name(tag: str) -> str | None:
    """Such as `return` or `return on big`. None if the tag is not plotted."""
    *path, metric = tag.split("/")
    if metric not in PLOTTED_METRICS:
        return None
    if len(path) == 4 and path[2] == TEST_ON:  # test/TEAM/test_on/NAME/METRIC
        return f"{metric} on {path[3]}"
    return metric if len(path) <= 2 else None


def _is_zero(panel: Panel) -> bool:
    return not any(value for points in panel.values() for _, value in points)
