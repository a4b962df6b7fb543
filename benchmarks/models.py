"""Trains the model-based teams, and draws their returns against real steps beside model-free ones.

python benchmarks/models.py [ROW ...] [--seeds 0 1 2] [--jobs 2] [--folder DIR]
"""

from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from command import (
    curve,
    each_row,
    evaluate,
    marl_run,
    print_table_header,
    print_table_row,
    read_arguments,
)
from matplotlib.figure import Figure

THRESHOLDS = {"pendulum": -200, "spread": -15}  # the table gives the steps to reach these returns
EPISODES = {"pendulum": 50, "spread": 200}  # in the last policy's evaluation
SAME_TESTS = "flow.test_episodes=8 flow.best_episodes=0"
ROWS = {
    "pendulum-mpc": "env=pendulum team=mpc flow.test_every=250",
    "pendulum-dyna": "env=pendulum team=dyna flow.test_every=250",
    "pendulum-me_ppo": "env=pendulum team=me_ppo flow.test_every=1000",
    "pendulum-ilqr": "env=pendulum team=ilqr flow.test_every=400",
    "pendulum-sac": f"env=pendulum team=sac flow.test_every=1000 {SAME_TESTS}",
    "spread-mpc": "env=spread team=mpc",
    "spread-mappo": "env=spread team=mappo flow.test_every=6400 flow.test_episodes=100 "
    "flow.best_episodes=0 flow.target=-12",
}


class Result(NamedTuple):
    final_return: float
    steps: int
    cpu_seconds: float
    curve: dict[int, float]  # the test returns during training, by step


def measure(row: str, seed: int, folder: Path) -> Result:
    game, _ = row.split("-")
    trained = marl_run(f"{ROWS[row]} seed={seed}", folder / "train")
    line = f"flow.test_episodes={EPISODES[game]} flow.envs={EPISODES[game]}"
    tested = evaluate(folder / "train", line, seed, folder / "test")
    return Result(
        final_return=tested["red"]["test"]["return"],
        steps=trained["steps"],
        cpu_seconds=trained["cpu_seconds"],
        curve=curve(folder / "train", "test/red/return"),
    )


def steps_to_reach(threshold: float, result: Result) -> str:
    for steps, test_return in result.curve.items():
        if test_return >= threshold:
            return f"{steps:,}"
    return "never"


def table_cells(row: str, results: list[Result]) -> list[str]:
    game, _ = row.split("-")
    returns = [result.final_return for result in results]
    return [
        row,
        f"{max(result.steps for result in results):,}",
        f"{fmean(result.cpu_seconds for result in results):.0f} s",
        ", ".join(f"{value:.1f}" for value in returns),
        f"**{fmean(returns):.1f}**",
        "; ".join(steps_to_reach(THRESHOLDS[game], result) for result in results),
    ]


def plot(results_by_row: dict[str, list[Result]], path: Path) -> None:
    """A panel for each game: the mean of the seeds, in a band from the worst to the best."""
    figure = Figure((9, 3.8), layout="constrained")
    panels = dict(zip(THRESHOLDS, figure.subplots(1, len(THRESHOLDS)), strict=True))
    for row, results in results_by_row.items():
        game, team = row.split("-")
        shortest_curve = min((result.curve for result in results), key=len)
        steps = [step for step in shortest_curve if step]  # a log scale has no 0
        returns = [[result.curve[step] for result in results] for step in steps]
        label = "ilqr, known model" if team == "ilqr" else team
        panel = panels[game]
        panel.plot(steps, list(map(fmean, returns)), label=label)
        panel.fill_between(steps, list(map(min, returns)), list(map(max, returns)), alpha=0.2)
        panel.set(title=game, xlabel="real steps", ylabel="test return", xscale="log")
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    arguments = read_arguments(__doc__, ROWS)
    print_table_header(["Row", "Real steps", "CPU time", "Seeds", "Mean", "Steps to the threshold"])
    results_by_row = {}
    for row, results in each_row(measure, arguments):
        results_by_row[row] = results
        print_table_row(table_cells(row, results))
    plot(results_by_row, arguments.folder / "models.png")
    print(f"\nCurves: {arguments.folder / 'models.png'}")


if __name__ == "__main__":
    main()
