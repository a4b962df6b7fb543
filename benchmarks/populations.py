"""Trains by self-play, PSRO, NFSP, MMD and SIMS, and measures how hard the results are to beat.

python benchmarks/populations.py [ROW ...] [--seeds 0 1 2] [--jobs 2] [--folder DIR]

Finished runs in the folder are not trained again. It also draws the curves of NashConv there.
"""

import csv
import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from command import TEST_SEED_OFFSET, each_row, evaluate, marl_run, read_arguments
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

# From a run's summary, its folder and its seed to the metrics that are printed.
Evaluation = Callable[[dict[str, Any], Path, int], dict[str, float]]

MANY_EPISODES = "flow.test_episodes=2000 flow.envs=200"
EARLY_SNAPSHOTS = 1, 5, 10  # of the fifty snapshots


def nash_conv(summary: dict[str, Any], folder: Path, seed: int) -> dict[str, float]:
    return {"NashConv": summary["nash_conv"]}


def guaranteed_return(summary: dict[str, Any], folder: Path, seed: int) -> dict[str, float]:
    """Red's return against blue's best response."""
    return {"guaranteed": -summary["teams"]["blue"]["test"]["best_response"]}


def against_random(summary: dict[str, Any], folder: Path, seed: int) -> dict[str, float]:
    metrics = {}
    for seat, opponent in (("red", "blue"), ("blue", "red")):
        line = f"{MANY_EPISODES} team@{opponent}=random"
        tested = evaluate(folder / "train", line, seed, folder / seat)
        metrics[f"wins as {seat}"] = tested[seat]["test"]["win_rate"]
        metrics[f"losses as {seat}"] = tested[opponent]["test"]["win_rate"]
    return metrics


def against_snapshots(summary: dict[str, Any], folder: Path, seed: int) -> dict[str, float]:
    """The last snapshot's wins in a tournament, from both seats, where all players sample."""
    pool = sorted((folder / "train" / "pool" / "red").iterdir())
    paths = {"last": pool[-1]} | {f"snapshot_{number}": pool[number] for number in EARLY_SNAPSHOTS}
    snapshots = [f"{{name:{name},load:'{path}'}}" for name, path in paths.items()]
    players = shlex.quote(f"flow.players=[{','.join(snapshots)},random]")
    episodes = f"flow.test_episodes=250 flow.envs=125 seed={seed + TEST_SEED_OFFSET}"
    marl_run(f"flow=tournament {players} {episodes}", folder / "tournament")
    rows = csv.DictReader((folder / "tournament" / "payoffs.csv").read_text().splitlines())
    return {
        f"wins against {row['opponent']}": float(row["win_rate"])
        for row in rows
        if row["player"] == "last"
    }


ROWS: dict[str, tuple[str, Evaluation]] = {
    "kuhn-psro": ("env=kuhn team=dqn flow=psro", nash_conv),
    "kuhn-nfsp": ("env=kuhn team=nfsp", nash_conv),
    "kuhn-mmd": ("env=kuhn team=mmd", nash_conv),
    "leduc-psro": ("env=leduc team=ippo flow=psro", nash_conv),
    "leduc-nfsp": ("env=leduc team=nfsp", nash_conv),
    "leduc-mmd": ("env=leduc team=mmd", nash_conv),
    "tictactoe": ("env=tictactoe team=ippo flow=self_play", against_random),
    "connect_four": ("env=connect_four team=ippo flow=self_play", against_snapshots),
    "signal": ("env=signal team=mmd", guaranteed_return),
    "no_signal": ("env=signal team=mmd env.signal=null", guaranteed_return),
    "sims": ("env=signal team=sims env.signal=null", guaranteed_return),
}


def measure(row: str, seed: int, folder: Path) -> str:
    line, evaluation = ROWS[row]
    trained = marl_run(f"{line} seed={seed}", folder / "train")
    metrics = evaluation(trained, folder, seed)
    values = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
    cost = f"{trained['steps']:,} steps in {trained['cpu_seconds']:.0f} CPU seconds"
    return f"{row}, seed {seed}: {cost}; {values}"


def nash_conv_curve(metrics_file: Path) -> tuple[list[float], list[float]]:
    """The steps and the NashConv of each test."""
    points = map(json.loads, metrics_file.read_text().splitlines())
    tests = [point for point in points if "test/nash_conv" in point]
    return [test["steps"] for test in tests], [test["test/nash_conv"] for test in tests]


def plot(folder: Path) -> None:
    """A line for each finished run in the folder, and a colour for each method."""
    figure = Figure((9, 3.5), layout="constrained")
    panels = dict(zip(("kuhn", "leduc"), figure.subplots(1, 2), strict=True))
    for game, panel in panels.items():
        for colour, method in enumerate(("psro", "nfsp", "mmd")):
            for index, path in enumerate(sorted(folder.glob(f"{game}-{method}_*/train/metrics*"))):
                steps, values = nash_conv_curve(path)
                label = method.upper() if index == 0 else None
                panel.plot(steps, values, f"C{colour}", label=label)
        panel.set(title=game.capitalize(), xlabel="steps", ylabel="NashConv", yscale="log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter("")
        panel.grid(alpha=0.3, which="both")
        if panel.lines:
            panel.legend()
    figure.savefig(folder / "nash_conv.png", dpi=90)


def main() -> None:
    arguments = read_arguments(__doc__, ROWS)
    for _, results in each_row(measure, arguments):
        print(*results, sep="\n", flush=True)
    plot(arguments.folder)
    print(f"Curves: {arguments.folder / 'nash_conv.png'}")


if __name__ == "__main__":
    main()
