"""Draws `curves.png`, the plot of learning curves that a run ends with."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from runner.config.teams import COLOURS
from runner.core.files import atomic_write
from runner.reporting.curves import METRICS_FILE

PALETTE = "tab:red", "tab:blue", "tab:green", "goldenrod", "tab:purple", "tab:cyan", "black"
TEAM_COLOURS = dict(zip(COLOURS, PALETTE, strict=False))  # for teams named after a colour
PLOTTED_METRICS = ("return", "win_rate", "elo", "nash_conv")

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
    figure = Figure((4.5 * len(panels), 3.8), layout="constrained")
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (metric, panel) in zip(all_axes, panels.items(), strict=True):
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
        axes.set(xlabel="steps", ylabel=metric)
        axes.ticklabel_format(axis="x", scilimits=(0, 4))
        above_axes = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2}
        axes.legend(lines, labels, frameon=False, fontsize=8, **above_axes)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=100)


def _read_panels(folder: Path) -> dict[str, Panel]:
    """The plotted metrics that the run has logged. Win rates are left out if all are zero."""
    panels: dict[str, Panel] = {metric: {} for metric in PLOTTED_METRICS}
    for line in (folder / METRICS_FILE).read_bytes().splitlines():
        point = json.loads(line)
        for tag, value in point.items():
            metric = tag.split("/")[-1]
            if tag.count("/") <= 2 and metric in panels and value is not None:
                panels[metric].setdefault(tag, []).append((point["steps"], value))
    if not any(value for points in panels["win_rate"].values() for _, value in points):
        del panels["win_rate"]
    return {metric: panel for metric, panel in panels.items() if panel}
