"""Runs `marl-run` in a process of its own, as a user would."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
COMMAND = Path(sys.executable).with_name("marl-run")
UNSEEN = 1000  # added to the seed of a test


def marl_run(line: str, folder: Path) -> dict[str, Any]:
    """The run's summary, with its peak memory as `megabytes`. Raises `RuntimeError` if it fails.

    If the folder holds a run, that is resumed, unless it has finished.
    """
    summary = folder / "summary.json"
    command = [str(COMMAND), *shlex.split(line), f"hydra.run.dir='{folder.resolve()}'"]
    if summary.exists():
        if (known := json.loads(summary.read_text()))["status"] == "finished":
            return known
        command = [str(COMMAND), f"resume='{folder.resolve()}'"]
    with subprocess.Popen(
        command,
        cwd=ROOT / "docs" / "examples",
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(errors.strip())
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return json.loads(summary.read_text()) | {"megabytes": megabytes}


def evaluate(run: Path, line: str, seed: int, folder: Path) -> dict[str, Any]:
    """Each team's part of the summary, from a test of a run's last policies on unseen episodes."""
    load = shlex.quote(f"team.load='{run}'")
    return marl_run(f"flow=evaluate team=saved {load} {line} seed={seed + UNSEEN}", folder)["teams"]
