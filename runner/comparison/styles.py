"""The look of a report's figures: their type, each method's line, and names that fit a width."""

import unicodedata
from bisect import bisect_right
from typing import Any

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

FONT_SIZE = 7.5  # points; a figure is drawn at the size at which it is printed
LINE_HEIGHT = 1.25 * FONT_SIZE / 72  # inches
STYLE: Any = {
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE,
    "axes.labelsize": FONT_SIZE,
    "legend.fontsize": FONT_SIZE,
    "xtick.labelsize": FONT_SIZE - 0.5,
    "ytick.labelsize": FONT_SIZE - 0.5,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "axes.labelpad": 2,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.2,
    "lines.markeredgewidth": 0.7,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.35,
    "legend.borderpad": 0,
    "savefig.bbox": "standard",  # so that the width is exact
}
# Okabe and Ito's palette for colour-blind readers, with grey for its yellow, which is faint.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888"
# The three lengths have no common factor, so a method beyond the palette still has its own look.
DASHES = "-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (2, 2))
MARKERS = "os^Dv<>PX"
MAX_LINES = 6  # of a name


def line_style(index: int) -> dict[str, Any]:
    """The look of the method with that index. Dashes and markers tell it apart in grey, too."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": DASHES[index % len(DASHES)],
        "marker": MARKERS[index % len(MARKERS)],
    }


def text_width(text: str) -> float:
    """The width of its longest line in inches, under the current style."""
    font = FontProperties()
    widths = [
        text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]
        for line in text.split("\n")
    ]
    return max(widths) / 72


def text_height(text: str) -> float:
    return LINE_HEIGHT * (text.count("\n") + 1)


def wrapped(text: str, width: float) -> str:
    """The text in lines of at most `width` inches. A very long one loses its middle."""
    lines = []
    rest = " ".join(text.split())
    while rest:
        end = _line_end(rest, width)
        lines.append(rest[:end].strip())
        rest = rest[end:].strip()
    if len(lines) > MAX_LINES:  # names that begin alike mostly differ at their ends
        lines = [lines[0], f"{lines[1][:-1]}…", *lines[2 - MAX_LINES :]]
    return "\n".join(lines)


def _line_end(text: str, width: float) -> int:
    """After how many characters to break: at a space if possible, or else at punctuation."""
    too_long = 1  # found by doubling, to spare measuring all of a long text
    while text_width(text[:too_long]) <= width:
        if too_long >= len(text):
            return len(text)
        too_long *= 2
    lengths = range(1, too_long)
    fitting = bisect_right(lengths, width, key=lambda length: text_width(text[:length]))
    if (space := text.rfind(" ", 0, fitting + 1)) > 0:
        return space
    if (punctuation := max(text.rfind(mark, 0, fitting) for mark in "=:,/_-")) > 0:
        return punctuation + 1
    while fitting > 1 and unicodedata.category(text[fitting]).startswith("M"):
        fitting -= 1  # an accent or a vowel sign stays with its letter
    return max(fitting, 1)
