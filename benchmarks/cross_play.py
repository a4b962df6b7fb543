"""Trains each row with several seeds, and pairs their agents in cross-play.

python benchmarks/cross_play.py [ROW ...] [--seeds 1 2 3] [--jobs 2] [--folder DIR]

Runs that have finished in the folder are not repeated, and interrupted ones are resumed.
"""

import shlex
from pathlib import Path
from typing import Any

from command import (
    TEST_SEED_OFFSET,
    each_row,
    marl_run,
    print_table_header,
    print_table_row,
    read_arguments,
)

ROWS = {"overcooked-ippo": "env=overcooked env.task=cramped_room team=ippo"}
EPISODES = 100  # for each cell


def train(name: str, seed: int, folder: Path) -> Path:
    marl_run(f"{ROWS[name]} seed={seed}", folder)
    return folder


def cross_play(runs: dict[int, Path], folder: Path) -> dict[str, Any]:
    """The entry `cross_play` of the summary. `runs` are by seed."""
    entries = ",".join(f"{{name:'seed {seed}',load:'{run}'}}" for seed, run in runs.items())
    players = shlex.quote(f"flow.players=[{entries}]")
    episodes = f"flow.test_episodes={EPISODES} flow.envs={EPISODES} seed={TEST_SEED_OFFSET}"
    return marl_run(f"flow=cross_play {players} {episodes}", folder)["cross_play"]


def print_result(result: dict[str, Any]) -> None:
    print_table_header([", ".join(result["row_agents"]), *(f"With {n}" for n in result["players"])])
    for player, returns in zip(result["players"], result["returns"], strict=True):
        print_table_row([player, *(f"{value:.1f}" for value in returns)])
    self_play, cross_play = result["self_play_return"], result["cross_play_return"]
    print(f"\nSelf-play {self_play:.1f}, cross-play {cross_play:.1f}.")
    interval = ""
    if result["interval"]:
        low, high = result["interval"]
        interval = f", with a 95% interval from {low:.1f} to {high:.1f}"
    print(f"The gap is {result['gap']:.1f}{interval}.\n")


def main() -> None:
    arguments = read_arguments(__doc__, ROWS, seeds=(1, 2, 3))  # no setting was chosen with these
    print(f"Runs go to {arguments.folder}\n")
    for name, folders in each_row(train, arguments):
        runs = dict(zip(arguments.seeds, folders, strict=True))
        label = "-".join(map(str, runs))
        print(f"`{ROWS[name]}`\n")
        print_result(cross_play(runs, arguments.folder / f"{name}_cross-play-{label}"))


if __name__ == "__main__":
    main()
