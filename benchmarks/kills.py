"""Kills a run at random moments, half of them while it writes a checkpoint, and resumes it.

It must end with the weights of an unbroken run, and leave no process or shared memory. Linux only.

python benchmarks/kills.py [KILLS]
"""

import json
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from command import COMMAND, marl_run

RUN = (
    "env=tictactoe team=ippo team.rollout=16 team@blue=dqn blue.warmup=100 blue.host=process "
    "flow.workers=2 flow.envs=8 flow.checkpoint_every=200 flow.test_every=1000 flow.test_episodes=4"
)
STEPS_PER_KILL = 700  # more than the run gets through between two kills


def running_in(group: int) -> int:
    table = subprocess.run(["ps", "-eo", "pgid=,stat="], capture_output=True, text=True).stdout
    rows = map(str.split, table.splitlines())
    return sum(int(pgid) == group and not state.startswith("Z") for pgid, state in rows)


def kill_once(line: str, folder: Path, rng: random.Random, at_a_write: bool) -> tuple[bool, int]:
    """Whether a half-written checkpoint was left, and how many processes."""

    def drafts() -> set[tuple[Path, int]]:
        try:
            return {(p, p.stat().st_mtime_ns) for p in folder.glob("checkpoints/.*.partial")}
        except FileNotFoundError:
            return set()

    def newest() -> Path | None:
        return max(folder.glob("checkpoints/[0-9]*.npz"), default=None)

    before = drafts()
    with subprocess.Popen(
        [COMMAND, *shlex.split(line)], stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        process.stdout.readline()  # the table of teams: it has started
        for _ in range(rng.randrange(3)):  # so that the kills spread over the run
            last = newest()
            while newest() == last and process.poll() is None:
                time.sleep(0.01)
        if at_a_write:
            while not drafts() - before and process.poll() is None:
                time.sleep(0.0002)
        else:
            time.sleep(rng.uniform(0, 0.3))
        if process.poll() is not None:
            raise RuntimeError(f"The run ended by itself, with the status {process.returncode}.")
        process.kill()
    deadline = time.monotonic() + 10
    while (left := running_in(process.pid)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(drafts() - before), left


def main() -> int:
    kills, rng = int(sys.argv[1]) if sys.argv[1:] else 50, random.Random(0)
    line, shared = f"{RUN} flow.steps={kills * STEPS_PER_KILL}", set(Path("/dev/shm").iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        folder, in_writes, processes = Path(scratch, "broken"), 0, 0
        for kill in range(kills):
            started = (folder / "config.yaml").exists()
            command = f"resume={folder}" if started else f"{line} hydra.run.dir={folder}"
            in_write, left = kill_once(command, folder, rng, at_a_write=kill % 2 == 1)
            in_writes, processes = in_writes + in_write, processes + left
        subprocess.run([COMMAND, f"resume={folder}"], stdout=subprocess.DEVNULL, check=True)
        broken = json.loads((folder / "summary.json").read_text())
        same = broken["teams"] == marl_run(line, Path(scratch, "whole"))["teams"]
    leaked = len(set(Path("/dev/shm").iterdir()) - shared)
    print(f"{kills} kills, {in_writes} of them inside a checkpoint's write; every resume started")
    print(f"left behind: {processes} processes, {leaked} blocks of shared memory")
    print(f"weights and last test equal to an unbroken run's: {same}")
    return int(not same or processes > 0 or leaked > 0)


if __name__ == "__main__":
    sys.exit(main())
