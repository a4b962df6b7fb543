"""Trains CartPole through env=external, from simulator processes of which one is killed midway.

python benchmarks/external.py [TEAM ...] [--seeds 1 2 3] [--folder DIR]

The best policy is then tested in Gymnasium's own CartPole-v1, on episodes that it has never seen.
"""

import json
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import gymnasium
from command import COMMAND, ROOT, TEST_SEED_OFFSET, curve, each_row, read_arguments

import runner

SIMULATORS = 4
KILL_AT = 10_000  # steps
TEST_EPISODES = 100
LINE = (
    "env=external env.observation_space={type:Box,shape:[4]} env.action_space={type:Discrete,n:2} "
    "env.port=0 env.idle_timeout=5 threads=1 flow.envs=8 flow.steps=200000 flow.log_every=2000 "
    "flow.test_every=20000 flow.test_episodes=20 flow.target=475"
)
TEAMS = {"ippo": "team=ippo"}


def summary_of(run: Path) -> dict:
    path = run / "summary.json"
    return json.loads(path.read_text()) if path.exists() else {}


def start(stack: ExitStack, command: list[object]) -> subprocess.Popen:
    process = stack.enter_context(subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL))
    stack.callback(process.kill)
    return process


def steps_so_far(run: Path) -> int:
    try:
        return max(curve(run, "time/steps_per_second"), default=0)
    except (OSError, ValueError):  # no line yet, or half of one
        return 0


def unseen_return(run: Path, seed: int) -> float:
    policy = runner.load_policy(run, pick="best")
    game = gymnasium.make("CartPole-v1")
    game.reset(seed=seed + TEST_SEED_OFFSET)
    total = 0.0
    for _ in range(TEST_EPISODES):
        observation, _ = game.reset()
        policy.reset()
        done = False
        while not done:
            observation, reward, terminated, truncated, _ = game.step(policy.act(observation))
            total += reward
            done = terminated or truncated
    return total / TEST_EPISODES


def measure(team: str, seed: int, run: Path) -> str:
    arguments = [*shlex.split(f"{LINE} {TEAMS[team]} seed={seed}"), f"hydra.run.dir='{run}'"]
    with ExitStack() as stack:
        training = start(stack, [COMMAND, *arguments])
        while training.poll() is None and "url" not in summary_of(run):
            time.sleep(0.2)
        script = [sys.executable, ROOT / "docs/examples/cartpole_simulator.py"]
        url = summary_of(run)["url"]
        simulators = [
            start(stack, [*script, url, SIMULATORS * seed + i]) for i in range(SIMULATORS)
        ]
        while training.poll() is None and steps_so_far(run) < KILL_AT:
            time.sleep(0.2)
        simulators[0].kill()
        killed_at = steps_so_far(run)
        if training.wait():
            raise RuntimeError(f"The run in {run} has failed.")
        statuses = [simulator.wait(30) for simulator in simulators[1:]]
    summary = summary_of(run)
    abandoned = max(curve(run, "simulators/abandoned_episodes").values())
    return (
        f"{team}, seed {seed}: test return {summary['objective']['last']:.1f} after "
        f"{summary['steps']:,} steps in {summary['seconds']:.0f} s; "
        f"{unseen_return(run, seed):.1f} on {TEST_EPISODES} unseen episodes. One simulator was "
        f"killed at step {killed_at:,}, episodes abandoned: {abandoned:g}, and the others ended "
        f"with the statuses {statuses}."
    )


def main() -> None:
    for _, results in each_row(measure, read_arguments(__doc__, TEAMS, jobs=1, seeds=(1, 2, 3))):
        print(*results, sep="\n", flush=True)


if __name__ == "__main__":
    main()
