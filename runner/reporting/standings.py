"""Shows the result of a tournament: in the terminal, as CSV and as a heat map."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.table import Table

from runner.reporting.pair_table import PairTable
from runner.reporting.tables import format_number, table, write_csv


@dataclass(frozen=True)
class Standings:
    """The players' ratings and their payoff table, whose `cells` are as in a `PairTable`."""

    ratings: Mapping[str, Mapping[str, float]]  # each player's metrics, the best player first
    cells: Mapping[tuple[str, str], Sequence[float]]  # by player and opponent

    @property
    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(name for metrics in self.ratings.values() for name in metrics))

    @property
    def payoffs(self) -> PairTable:
        return PairTable(list(self.ratings), self.cells)

    def tables(self) -> list[Table | str]:
        """The ranking and the payoff table, for the terminal."""
        ranking = table(["", "player"], self.metric_names)
        for rank, (player, metrics) in enumerate(self.ratings.items(), 1):
            rounded = {**metrics, "elo": round(metrics["elo"])}
            cells = [format_number(rounded.get(name)) for name in self.metric_names]
            ranking.add_row(str(rank), player, *cells)
        if not self.payoffs.fits_terminal:
            return [ranking, "The payoff table is in payoffs.csv and payoffs.png."]
        caption = "Returns with 95% intervals, also in payoffs.csv and payoffs.png:"
        return [ranking, caption, self.payoffs.table("against")]

    def write(self, folder: Path) -> None:
        """Write `ratings.csv`, `payoffs.csv` and `payoffs.png`."""
        rating_rows = [
            [player, *(metrics.get(name, math.nan) for name in self.metric_names)]
            for player, metrics in self.ratings.items()
        ]
        write_csv(folder / "ratings.csv", [["player", *self.metric_names], *rating_rows])
        self.payoffs.write_csv(folder / "payoffs.csv", column_role="opponent")
        colour_label = "the row's return, with its 95% interval"
        self.payoffs.draw(folder / "payoffs.png", colour_label, xlabel="opponent")
