"""Trains each task with several seeds, and tests the last policy on episodes it has never seen.

python benchmarks/learning.py [TASK ...] [--seeds 0 1 2] [--jobs 2]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

from command import ROOT, marl_run

UNSEEN = 1000  # added to the seed of a test


class Check(NamedTuple):
    """A test of the trained run, which `{run}` stands for in `line`."""

    figure: str
    goal: str
    line: str = "team=saved team.load={run} flow.test_episodes=100"


CARTPOLE = "env=gymnasium env.id=CartPole-v1"
MPE2 = "team=saved team.load={run} env=pettingzoo flow.test_episodes=300 env.id=mpe2."
TASKS = {
    "spread-mappo": (
        "env=spread team=mappo flow.steps=3000000",
        [Check("red/return", ">= -10.5", f"{MPE2}simple_spread_v4")],
    ),
    "cartpole-dqn": (f"{CARTPOLE} team=dqn", [Check("red/return", ">= 475")]),
    "cartpole-ippo": (f"{CARTPOLE} team=ippo", [Check("red/return", ">= 475")]),
}


def measure(task: str, seed: int, folder: Path) -> str:
    line, checks = TASKS[task]
    trained = marl_run(f"{line} seed={seed}", folder / "train")
    findings = [f"{task}, seed {seed}: {trained['steps']:,} steps in {trained['seconds']:.0f} s"]
    for index, check in enumerate(checks):
        played = check.line.format(run=f"\"'{folder / 'train'}'\"")
        tested = marl_run(f"flow=evaluate {played} seed={seed + UNSEEN}", folder / f"test{index}")
        team, name = check.figure.split("/", 1)
        value = tested["teams"][team]["test"][name]
        findings.append(f"{check.figure} {value:.4g} (goal {check.goal})")
    return "; ".join(findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"there is no task {unknown.pop()}; choose from {', '.join(TASKS)}")
    folder = ROOT / "outputs" / time.strftime("learning_%Y%m%d-%H%M%S")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        runs = [
            pool.submit(measure, task, seed, folder / f"{task}_seed-{seed}")
            for task, seed in product(arguments.tasks, arguments.seeds)
        ]
        for run in runs:
            print(run.result(), flush=True)


if __name__ == "__main__":
    main()
