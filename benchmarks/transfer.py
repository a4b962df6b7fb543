"""Trains a skirmish team 5 against 5, and plays it 20 against 20 with no more training.

python benchmarks/transfer.py [ROW ...] [--seeds 1 2 3] [--jobs 2] [--folder DIR]
"""

from pathlib import Path
from statistics import fmean

from command import (
    each_row,
    evaluate,
    marl_run,
    print_table_header,
    print_table_row,
    read_arguments,
)

TRAINING = "env=skirmish team=ippo team@blue=scripted flow.steps=300000 threads=1"
ROWS = {"plain": "none", "deep_sets": "deep_sets"}  # the key team.encoder
TESTS = {
    "5v5": "env.agents=5",
    "20v20": "env.agents=20",
    "20v20, hard": "env.agents=20 blue.level=hard",
}
EPISODES = 200


def measure(row: str, seed: int, folder: Path) -> list[float]:
    """The last policy's win rate in each test."""
    marl_run(f"{TRAINING} team.encoder={ROWS[row]} seed={seed}", folder / "train")
    win_rates = []
    for number, keys in enumerate(TESTS.values()):
        line = f"team@blue=scripted {keys} flow.test_episodes={EPISODES} flow.envs=100 threads=1"
        tested = evaluate(folder / "train", line, seed, folder / f"test_{number}")
        win_rates.append(tested["red"]["test"]["win_rate"])
    return win_rates


def main() -> None:
    arguments = read_arguments(__doc__, ROWS, seeds=(1, 2, 3))  # no setting was chosen with these
    print(f"Runs go to {arguments.folder}\n")
    print_table_header(["Network", *TESTS])
    for row, by_seed in each_row(measure, arguments):
        cells = []
        for win_rates in zip(*by_seed, strict=True):
            each = ", ".join(f"{rate:.3g}" for rate in win_rates)
            cells.append(f"**{fmean(win_rates):.3g}** ({each})")
        print_table_row([row, *cells])


if __name__ == "__main__":
    main()
