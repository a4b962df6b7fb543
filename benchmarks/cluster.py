"""Learning, faults and rates on two Ray nodes, in network namespaces that it makes itself.

python benchmarks/cluster.py [ROW ...] [--seeds 0 1 2] [--folder DIR]

For `rates`, RLLIB_PYTHON may name the Python of an environment with ray[rllib] and mpe2.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from command import COMMAND, ROOT, curve, each_row, evaluate, execute, marl_run, read_arguments

sys.path.append(str(ROOT))
from tests.on_nodes.nodes import ADDRESS, Nodes, isolate, wait_for

THERE = f"flow=distributed cluster={ADDRESS} flow.best_episodes=0"
SPREAD = f"env=spread team=mappo {THERE} flow.steps=1000000"
LEARNING = {
    "mappo-sync": SPREAD,
    "mappo-async": f"{SPREAD} flow.mode=async",
    "dqn-async": f"env=cartpole team=dqn {THERE} flow.mode=async",
}
MPE2 = (
    "env=pettingzoo env.id=mpe2.simple_spread_v4 team=ippo team.agent_id=false flow.envs=16 "
    f"flow.steps=20480 flow.test_episodes=0 flow.checkpoint_every=0 {THERE}"
)
RATES = {
    "mpe2, 1 actor": f"{MPE2} flow.actors=1",
    "mpe2, 2 actors": MPE2,
    "mpe2, 2 actors, async": f"{MPE2} flow.mode=async",
}
# With one actor in sync, the actor and the learner take turns, so each has a core to itself.
ALONE = f"{THERE} flow.actors=1 threads=1 flow.test_episodes=0 flow.checkpoint_every=0"
COSTS = {
    "mpe2 spread, ippo": f"{MPE2} {ALONE}",
    "spread, mappo": f"env=spread team=mappo {ALONE} flow.steps=128000",
    "cartpole, dqn": f"env=cartpole team=dqn {ALONE} flow.steps=30720",
    "foraging, qmix": f"env=foraging team=qmix {ALONE} flow.steps=30720",
}


def learn(row: str, seed: int, folder: Path) -> str:
    trained = marl_run(f"{LEARNING[row]} seed={seed}", folder / "train")
    tested = evaluate(
        folder / "train", "flow.test_episodes=300 flow.envs=100", seed, folder / "test"
    )
    lag = fmean(curve(folder / "train", "train/red/policy_lag").values())
    return (
        f"return {tested['red']['test']['return']:.4g} after {trained['steps']:,} steps in "
        f"{trained['seconds']:.0f} s, {lag:.1f} updates behind"
    )


def kill(seed: int, folder: Path) -> str:
    with ThreadPoolExecutor() as pool:
        going = pool.submit(marl_run, f"{SPREAD} seed={seed} flow.checkpoint_keep=99", folder)
        wait_for(lambda: going.done() or len(list(folder.glob("checkpoints/[0-9]*.npz"))) >= 3)
        nodes.kill_second()
        summary = going.result()
    nodes.add_second()
    return (
        f"{summary['status']} at step {summary['steps']:,} with "
        f"{len(list(folder.glob('checkpoints/*.npz')))} of 10 checkpoints, "
        f"{max(curve(folder, 'actors/replaced').values()):g} actor replaced, "
        f"return {summary['teams']['red']['test']['return']:.4g}"
    )


def psro(seed: int, folder: Path) -> str:
    line, tables, seconds = f"env=kuhn team=dqn flow=psro seed={seed}", [], []
    for name, more in (("here", ""), ("there", f"flow.actors=2 cluster={ADDRESS}")):
        seconds.append(marl_run(f"{line} {more}", folder / name)["seconds"])
        tables.append((folder / name / "matches.csv").read_text().splitlines())
    return (
        f"the tables of {len(tables[0]) - 1} entries are {'un' * (tables[0] != tables[1])}equal; "
        f"{seconds[0]:.0f} s without Ray, {seconds[1]:.0f} s with it"
    )


def sweep(seed: int, folder: Path) -> str:
    line = f"-m env=spread,climbing team=ippo,mappo seed={seed} flow.steps=50000 hydra/launcher=ray"
    execute([str(COMMAND), *shlex.split(line), f"cluster={ADDRESS}", f"hydra.sweep.dir='{folder}'"])
    execute([str(COMMAND.with_name("marl-report")), str(folder), "--out", str(folder / "report")])
    statuses = [json.loads(path.read_text())["status"] for path in folder.glob("*/summary.json")]
    return f"{statuses.count('finished')} of 4 jobs have finished, and marl-report has read them"


def rates(seed: int, folder: Path) -> str:
    found = {
        name: marl_run(f"{line} seed={seed}", folder / str(index))["steps_per_second"]
        for index, (name, line) in enumerate(RATES.items())
    }
    if python := os.environ.get("RLLIB_PYTHON"):
        script = ROOT / "benchmarks" / "peers" / "time_rllib.py"
        said = subprocess.run([python, script], capture_output=True, text=True, check=True)
        found["RLlib"] = float(said.stdout.splitlines()[-1])
    return "; ".join(f"{name} {rate:,.0f} steps/s" for name, rate in found.items())


def costs(seed: int, folder: Path) -> str:
    lines = []
    for index, (name, line) in enumerate(COSTS.items()):
        run = folder / str(index)
        summary = marl_run(f"{line} seed={seed}", run)
        size, actor = (
            fmean(curve(run, f"actors/{tag}_per_step").values()) for tag in ("bytes", "seconds")
        )
        learner = sum(summary["time"].values()) / summary["steps"] - actor
        lines.append(
            f"{name}: {size:,.0f} bytes, {1e6 * actor:.1f} µs of an actor and {1e6 * learner:.1f} "
            f"µs of the learner for a step. Estimated actors: {actor / learner:.1f} for the "
            f"learner, {125e6 * actor / size:.0f} for 1 Gbit/s"
        )
    return "\n  ".join(["", *lines])


OTHERS = {own.__name__: own for own in (kill, psro, sweep, rates, costs)}


def measure(row: str, seed: int, folder: Path) -> str:
    finding = OTHERS[row](seed, folder) if row in OTHERS else learn(row, seed, folder)
    return f"{row}, seed {seed}: {finding}"


if __name__ == "__main__":
    arguments = read_arguments(__doc__, [*LEARNING, *OTHERS], jobs=1)
    isolate()
    nodes = Nodes(cpus=1)
    try:
        for _, findings in each_row(measure, arguments):
            print(*findings, sep="\n", flush=True)
    finally:
        nodes.close()
