"""The results of every pair of players: in the terminal, as CSV and as a heat map."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from runner.core.files import atomic_write
from runner.reporting.tables import format_number, table, write_csv

MAX_PLAYERS_IN_TERMINAL = 8
MAX_PLAYERS_ANNOTATED = 16  # for numbers in the heat map's cells
MAX_NAME_LENGTH = 40  # characters, in the heat map


@dataclass(frozen=True)
class PairTable:
    """A square table of players against, or beside, each other.

    A cell holds a mean return, the half-width of its 95% interval, and the win rate.
    """

    players: Sequence[str]  # in the order of the rows and the columns, which number them from 1
    cells: Mapping[tuple[str, str], Sequence[float]]  # by the row's player and the column's

    @property
    def fits_terminal(self) -> bool:
        return len(self.players) <= MAX_PLAYERS_IN_TERMINAL

    def returns(self) -> np.ndarray:
        """The mean returns `[row, column]`, with NaN for pairs that have not played."""
        rows = []
        for player in self.players:
            cells = [self.cells.get((player, other), [np.nan]) for other in self.players]
            rows.append([cell[0] for cell in cells])
        return np.array(rows)

    def table(self, relation: str, named: bool = False) -> Table:
        """For the terminal. The headings are such as "against 2", for the `relation` "against"."""
        numbers = range(1, len(self.players) + 1)
        headings = ["", "player"] if named else [""]
        result = table(headings, [f"{relation} {number}" for number in numbers])
        for number, player in zip(numbers, self.players, strict=True):
            label = [str(number), player] if named else [str(number)]
            result.add_row(*label, *(self._text(player, other, " ") for other in self.players))
        return result

    def write_csv(self, path: Path, column_role: str) -> None:
        rows = [[*pair, *cell] for pair, cell in self.cells.items()]
        write_csv(path, [["player", column_role, "return", "margin", "win_rate"], *rows])

    def draw(self, path: Path, colour_label: str, **labels: str) -> None:
        """Write the heat map. `labels` are its `xlabel`, and perhaps its `ylabel` and `title`."""
        import matplotlib  # only now, as it takes a second to import

        from runner.reporting.fonts import Fonts

        names = [_shortened(name) for name in self.players]
        fonts = Fonts([*names, *(line for text in labels.values() for line in text.splitlines())])
        names = [fonts.drawable(name) for name in names]
        for name, text in labels.items():
            labels[name] = "\n".join(map(fonts.drawable, text.splitlines()))
        with matplotlib.rc_context(fonts.style):
            self._draw(path, names, colour_label, labels)

    def _draw(
        self, path: Path, names: list[str], colour_label: str, labels: Mapping[str, str]
    ) -> None:
        from matplotlib.figure import Figure

        count = len(self.players)
        is_annotated = count <= MAX_PLAYERS_ANNOTATED
        side = min(2 + count * (0.6 if is_annotated else 0.2), 30)  # inches
        figure = Figure((side + 3, side), layout="constrained")
        axes = figure.subplots()

        returns = self.returns()
        low, high = np.nanmin(returns), np.nanmax(returns)
        if low < 0 < high:
            limit = max(-low, high)
            image = axes.imshow(returns, "RdBu", clim=(-limit, limit))
        else:
            image = axes.imshow(returns, "Blues", clim=(low, high))

        numbers = [str(number) for number in range(1, count + 1)]
        rows = [f"{number}: {name}" for name, number in zip(names, numbers, strict=True)]
        axes.set_yticks(range(count), rows)
        axes.set_xticks(range(count), numbers, fontsize=10 if is_annotated else 6)
        for name, text in labels.items():
            getattr(axes, f"set_{name}")(text, fontsize=10)
        if is_annotated:
            self._annotate(axes, image, returns)
        figure.colorbar(image, label=colour_label, shrink=0.8)
        with atomic_write(path) as file:
            figure.savefig(file, format="png", dpi=120, bbox_inches="tight")

    def _annotate(self, axes: Any, image: Any, returns: np.ndarray) -> None:
        for row, column in np.argwhere(~np.isnan(returns)):
            background = image.to_rgba(returns[row, column])
            luminance = np.dot(background[:3], [0.3, 0.6, 0.1])
            colour = "white" if luminance < 0.5 else "black"
            text = self._text(self.players[row], self.players[column], "\n")
            axes.text(column, row, text, color=colour, ha="center", va="center", fontsize=9)

    def _text(self, player: str, other: str, separator: str) -> str:
        cell = self.cells.get((player, other))
        if cell is None:
            return ""
        mean_return, margin = cell[:2]
        if math.isnan(margin):
            return format_number(mean_return)
        return f"{format_number(mean_return)}{separator}± {format_number(margin)}"


def _shortened(name: str) -> str:
    return name if len(name) <= MAX_NAME_LENGTH else f"…{name[1 - MAX_NAME_LENGTH :]}"
