"""Times workloads and peers in turn, and gives medians and ratios. Run nothing else beside it.

python benchmarks/speed.py [GROUP ...] [--rounds 3] [--against COMMIT] [--peer NAME=COMMAND ...]
                           [--set KEY=VALUE ...]

A peer's command prints its rate on its last line. With {copies} in it, it is run beside the group
`batched`, for each number of copies. With {learner}, it is run beside `dqn` and `sac`, and with
{task} beside the group `smax`.

Compiling counts only in a "first start". A brief run of each workload fills numba's cache before
the rounds, and a rate leaves out a run's first update, which loads the compiled code.
"""

import argparse
import shlex
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from command import (
    COMMAND,
    ROOT,
    curve,
    execute,
    install,
    marl_run,
    print_table_header,
    print_table_row,
)
from workloads import AGAINST, COMPARISONS, GROUPS, MEGAFLOP_PER_STEP, PEERS, SCALINGS, Workload

TRAINING_ONLY = "device=cpu flow.test_episodes=0 flow.checkpoint_every=0"
ROLLOUT_GROWTH = 10  # agent-steps in the larger rollout of a scaling, over those in the smaller


class Measurement(NamedTuple):
    value: float  # in the workload's unit
    megabytes: float  # at the peak, in the largest process
    time: dict[str, float]  # seconds, by activity


def fill_cache(workload: Workload, overrides: list[str]) -> None:
    """Run it briefly, so that no round has the time or the memory of compiling."""
    briefly = [*overrides, f"flow.steps={workload.warm_up}"]
    if workload.by == "marl-run" and not workload.empty_cache:
        with tempfile.TemporaryDirectory() as scratch:
            run(workload, briefly, Path(scratch))
    elif workload.by in ("sweep", "bare"):
        measure(workload, briefly)


def measure(workload: Workload, overrides: list[str]) -> Measurement:
    if workload.by == "marl-run":
        return measure_run(workload, overrides)
    if workload.by == "sweep":
        return measure_sweep(workload, overrides)
    command = shlex.split(workload.line)
    if workload.by == "bare":
        command = [sys.executable, str(ROOT / "benchmarks" / "bare.py"), *command]
    output, megabytes, _ = execute(command)
    return Measurement(float(output.split()[-1]), megabytes, {})


def run(workload: Workload, overrides: list[str], folder: Path) -> dict[str, Any]:
    """Run marl-run in `folder`, and return its summary."""
    # The one test plays no episodes. It makes a learner finish what it does in the background.
    mark_warm_up = f"flow.test_after={workload.warm_up} flow.test_every={10**12}"
    line = f"{TRAINING_ONLY} {mark_warm_up} flow.log_every={workload.warm_up} {workload.line}"
    with tempfile.TemporaryDirectory() as empty_folder:
        variables = {}
        if workload.empty_cache:
            variables["NUMBA_CACHE_DIR"] = empty_folder
        if workload.site:
            variables["PYTHONPATH"] = str(workload.site)
        return marl_run(f"{line} {shlex.join(overrides)}", folder, variables)


def measure_run(workload: Workload, overrides: list[str]) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        summary = run(workload, overrides, Path(scratch))
        if workload.unit == "s":
            return Measurement(summary["wall"], summary["megabytes"], {})
        if workload.unit == "runs/min":
            return Measurement(60 / summary["wall"], summary["megabytes"], summary["time"])
        rate, seconds = after_warm_up(workload, Path(scratch), list(summary["time"]))
    return Measurement(rate, summary["megabytes"], seconds)


def after_warm_up(
    workload: Workload, folder: Path, activities: list[str]
) -> tuple[float, dict[str, float]]:
    """A run's rate, and its seconds by activity. Its curves hold totals since its start."""
    speed = curve(folder, "time/steps_per_second")
    timed = [steps for steps in speed if steps >= workload.warm_up]
    if len(timed) < 2:
        raise ValueError(f"flow.steps should be above its warm-up of {workload.warm_up} steps")
    first, last = timed[0], timed[-1]
    seconds = {}
    for activity in activities:
        share = curve(folder, f"time/{activity}")
        at_first, at_last = (share[steps] * steps / speed[steps] for steps in (first, last))
        seconds[activity] = at_last - at_first
    if workload.unit == "updates/s":
        updates = curve(folder, "train/red/updates")
        return (updates[last] - updates[first]) / seconds["learning"], seconds
    return (last - first) / sum(seconds.values()), seconds


def measure_sweep(workload: Workload, overrides: list[str]) -> Measurement:
    command = [str(COMMAND), "-m", "device=cpu", *shlex.split(workload.line), *overrides]
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        megabytes = execute(command, Path(scratch)).megabytes
        return Measurement(60 / (time.perf_counter() - start), megabytes, {})


def print_values(workloads: dict[str, Workload], results: dict[str, list[Measurement]]) -> None:
    print_table_header(["Workload", "Median", "Range", "Peak memory", "Time"])
    for name, rounds in results.items():
        values = [measurement.value for measurement in rounds]
        median_round = sorted(rounds)[len(rounds) // 2]
        total_seconds = sum(median_round.time.values())
        shares = {key: seconds / total_seconds for key, seconds in median_round.time.items()}
        cells = [
            name,
            f"{format_value(median(values))} {workloads[name].unit}",
            f"{format_value(min(values))} to {format_value(max(values))}",
            f"{max(measurement.megabytes for measurement in rounds):,.0f} MB",
            ", ".join(f"{key} {share:.0%}" for key, share in shares.items() if share >= 0.005),
        ]
        print_table_row(cells)


def print_comparisons(
    comparisons: list[tuple[str, str]],
    workloads: dict[str, Workload],
    results: dict[str, list[Measurement]],
) -> None:
    """Ratios of medians, but differences of seconds. Against another commit, of memory too."""
    value, memory = {}, {}
    for name, rounds in results.items():
        value[name] = median(measurement.value for measurement in rounds)
        memory[name] = max(measurement.megabytes for measurement in rounds)
    if "matrix" in value:
        value["the limit"] = value["matrix"] * 1000 / MEGAFLOP_PER_STEP
    print()
    print_table_header(["Comparison of medians", ""])
    for name, baseline in comparisons:
        if name not in value or baseline not in value:
            continue
        if workloads[name].unit == "s":
            print(f"| {name} over {baseline} | {value[name] - value[baseline]:+.1f} s |")
        else:
            print(f"| {name} to {baseline} | {value[name] / value[baseline]:.2f} |")
        if baseline in workloads and workloads[baseline].site:
            growth = f"{memory[name] - memory[baseline]:+,.0f} MB"
            ratio = memory[name] / memory[baseline]
            print(f"| peak memory, {name} to {baseline} | {ratio:.2f} ({growth}) |")
    for small, large, agent_ratio in SCALINGS:
        if {small, large, "idle"} <= value.keys():
            time_ratio = value[small] / value[large] / agent_ratio
            memory_growth = (memory[large] - memory["idle"]) / (memory[small] - memory["idle"])
            memory_ratio = memory_growth / ROLLOUT_GROWTH
            print(f"| time per agent-step, {large} to {small} | {time_ratio:.2f} |")
            print(f"| memory per agent-step, {large} to {small} | {memory_ratio:.2f} |")


def format_value(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def parse_arguments() -> argparse.Namespace:
    """The command line, with `peers` as pairs of a name and a command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("groups", nargs="*", default=list(GROUPS), help=", ".join(GROUPS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", metavar="COMMIT", help="also time that commit's code")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for our runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}; choose from {', '.join(GROUPS)}")
    if arguments.rounds < 1:
        parser.error("--rounds should be at least 1")
    arguments.peers = []
    for peer in arguments.peer:
        name, _, command = peer.partition("=")
        if not any(placeholder in command for placeholder, _ in PEERS.values()):
            placeholders = "{copies}, {learner} or {task}"
            parser.error(f"--peer {name} should be NAME=COMMAND, with {placeholders}")
        arguments.peers.append((name, command))
    return arguments


def peer_workloads(name: str, unit: str, peers: list[tuple[str, str]]) -> dict[str, Workload]:
    """What the peers run beside the workload `name`."""
    if name not in PEERS:
        return {}
    placeholder, value = PEERS[name]
    return {
        f"{peer} {value}": Workload(command.replace(placeholder, value), unit, by="peer")
        for peer, command in peers
        if placeholder in command
    }


def plan(
    arguments: argparse.Namespace, site: Path | None
) -> tuple[dict[str, Workload], list[tuple[str, str]]]:
    """The workloads, each followed by its rivals so that they are timed together, and the pairs to
    compare. `site` has the other commit's code.
    """
    workloads = {}
    comparisons = list(COMPARISONS)
    for group in arguments.groups:
        for name, workload in GROUPS[group].items():
            rivals = peer_workloads(name, workload.unit, arguments.peers)
            if site and name in AGAINST:
                rivals[f"{name} at {arguments.against}"] = workload._replace(site=site)
            workloads |= {name: workload, **rivals}
            comparisons += [(name, rival) for rival in rivals]
    return workloads, comparisons


def measure_all(
    workloads: dict[str, Workload], rounds: int, overrides: list[str]
) -> dict[str, list[Measurement]]:
    results: dict[str, list[Measurement]] = {name: [] for name in workloads}
    try:
        for name, workload in workloads.items():
            print(f"Warming up, {name}", file=sys.stderr)
            fill_cache(workload, overrides)
        for number in range(1, rounds + 1):
            for name, workload in workloads.items():
                measurement = measure(workload, overrides)
                results[name].append(measurement)
                print(f"Round {number}, {name}: {format_value(measurement.value)}", file=sys.stderr)
    except (OSError, RuntimeError, ValueError, IndexError) as error:
        sys.exit(f"{name} has given no rate: {error}")
    return results


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            site = install(arguments.against, Path(scratch)) if arguments.against else None
        except RuntimeError as error:
            sys.exit(f"--against {arguments.against} cannot be installed: {error}")
        workloads, comparisons = plan(arguments, site)
        results = measure_all(workloads, arguments.rounds, arguments.set)
    print_values(workloads, results)
    print_comparisons(comparisons, workloads, results)


if __name__ == "__main__":
    main()
