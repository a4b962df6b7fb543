"""Trains skirmish teams for the hard script, directly and by a curriculum, at an equal budget.

python benchmarks/curriculum.py [ROW ...] [--seeds 1 2 3] [--jobs 2] [--folder DIR]

Runs that have finished in the folder are not repeated, and interrupted ones are resumed.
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

STEPS = 1_000_000
EPISODES = 1000  # in the last policy's evaluation
GOAL = "env=skirmish team=mappo team@blue=scripted blue.level=hard"
# What the first 30% of the budget is spent on.
FIRST_STAGES = {
    "direct": None,
    "easier-opponent": "blue:{level:default}",
}


def training_line(row: str) -> str:
    """All rows are tested on the goal throughout, so that a report can compare their curves."""
    line = f"{GOAL} flow.steps={STEPS} flow.test_on={{goal:{{}}}} flow.best_episodes=0 threads=1"
    if changes := FIRST_STAGES[row]:
        line += f" flow.stages=[{{{changes},steps:{STEPS * 3 // 10}}},{{}}]"
    return line


def measure(row: str, seed: int, folder: Path) -> float:
    """The last policy's win rate against the hard script, 5 against 5."""
    marl_run(f"{training_line(row)} seed={seed}", folder / "train")
    episodes = f"flow.test_episodes={EPISODES} flow.envs=100"
    return evaluate(folder / "train", episodes, seed, folder / "test")["red"]["test"]["win_rate"]


def main() -> None:
    arguments = read_arguments(__doc__, FIRST_STAGES, seeds=(1, 2, 3))
    seeds = ", ".join(map(str, arguments.seeds))
    print(f"Runs go to {arguments.folder}\n")
    print_table_header(["Run", "First stage", "Steps", f"Win rate, seeds {seeds}", "Mean"])
    for row, win_rates in each_row(measure, arguments):
        first_stage = f"`{FIRST_STAGES[row]}`" if FIRST_STAGES[row] else "none"
        each = ", ".join(f"{win_rate:.2f}" for win_rate in win_rates)
        print_table_row([row, first_stage, f"{STEPS:,}", each, f"**{fmean(win_rates):.2f}**"])


if __name__ == "__main__":
    main()
