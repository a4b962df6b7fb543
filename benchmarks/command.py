"""Runs `marl-run` in a process of its own, as a user would."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
COMMAND = Path(sys.executable).with_name("marl-run")
UNSEEN = 1000  # added to the seed of a test


def read_arguments(about: str, rows: Collection[str], jobs: int = 2) -> argparse.Namespace:
    """Those of a benchmark that trains each of its rows with several seeds."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("rows", nargs="*", default=list(rows), help=", ".join(rows))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=jobs, help="runs at a time")
    fresh = ROOT / "outputs" / time.strftime(f"{Path(parser.prog).stem}_%Y%m%d-%H%M%S")
    parser.add_argument("--folder", type=lambda text: Path(text).resolve(), default=fresh)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"there is no row {unknown.pop()}; choose from {', '.join(rows)}")
    return arguments


def each_row(
    measure: Callable[[str, int, Path], Any], arguments: argparse.Namespace
) -> Iterator[tuple[str, list[Any]]]:
    """Each row with the results of `measure(row, seed, folder)`, as soon as it has them all."""
    seeds = arguments.seeds
    with ThreadPoolExecutor(arguments.jobs) as pool:
        runs = {
            (row, seed): pool.submit(measure, row, seed, arguments.folder / f"{row}_seed-{seed}")
            for row, seed in product(arguments.rows, seeds)
        }
        for row in arguments.rows:
            yield row, [runs[row, seed].result() for seed in seeds]


def curve(run: Path, tag: str) -> dict[int, float]:
    points = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {point["steps"]: point[tag] for point in points if tag in point}


def execute(command: list[str], folder: Path | None = None) -> tuple[str, float]:
    """What it prints, and the peak megabytes of its largest process. Or a `RuntimeError`."""
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise RuntimeError(errors.read().strip())
    return output, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def marl_run(line: str, folder: Path) -> dict[str, Any]:
    """The run's summary, with its peak memory as `megabytes` and the command's seconds as `wall`.

    If the folder holds a run, that is resumed, unless it has finished.
    """
    summary = folder / "summary.json"
    command = [str(COMMAND), *shlex.split(line), f"hydra.run.dir='{folder.resolve()}'"]
    if summary.exists():
        if (known := json.loads(summary.read_text()))["status"] == "finished":
            return known
        command = [str(COMMAND), f"resume='{folder.resolve()}'"]
    began = time.perf_counter()
    _, megabytes = execute(command, ROOT / "docs" / "examples")
    measured = {"megabytes": megabytes, "wall": time.perf_counter() - began}
    return json.loads(summary.read_text()) | measured


def evaluate(run: Path, line: str, seed: int, folder: Path) -> dict[str, Any]:
    """Each team's part of the summary, from a test of a run's last policies on unseen episodes."""
    load = shlex.quote(f"team.load='{run}'")
    return marl_run(f"flow=evaluate team=saved {load} {line} seed={seed + UNSEEN}", folder)["teams"]
