"""Times the batched workload. Run nothing else beside it.

python benchmarks/speed.py [KEY=VALUE ...]
"""

import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from command import marl_run

WORKLOAD = (
    "env=spread team=ippo team.agent_id=false team.hidden=[64,64] team.activation=tanh "
    "team.rollout=128 team.epochs=4 team.minibatches=4 flow.test_episodes=0 device=cpu"
)
STEPS = {256: 655_360, 16: 204_800}  # by the number of copies
REPEATS = 3


def main() -> None:
    for copies, steps in STEPS.items():
        line = f"{WORKLOAD} flow.envs={copies} flow.steps={steps} {shlex.join(sys.argv[1:])}"
        with tempfile.TemporaryDirectory() as scratch:
            runs = [marl_run(line, Path(scratch, str(repeat))) for repeat in range(REPEATS)]
        speeds = [run["steps_per_second"] for run in runs]
        print(
            f"{copies} copies: median {statistics.median(speeds):,.0f} steps/s "
            f"({min(speeds):,.0f} to {max(speeds):,.0f}), "
            f"peak {max(run['megabytes'] for run in runs):,.0f} MB"
        )


if __name__ == "__main__":
    main()
