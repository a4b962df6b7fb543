"""What the benchmarks share: their arguments, and running `marl-run` as a user would."""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
COMMAND = Path(sys.executable).with_name("marl-run")
TEST_SEED_OFFSET = 1000  # so that an evaluation plays episodes that training has not seen


def read_arguments(
    description: str, rows: Collection[str], jobs: int = 2, seeds: Sequence[int] = (0, 1, 2)
) -> argparse.Namespace:
    """The command line of a benchmark that trains each of its rows with several seeds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("rows", nargs="*", default=list(rows), help=", ".join(rows))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(seeds))
    parser.add_argument("--jobs", type=int, default=jobs, help="runs at a time")
    new_folder = ROOT / "outputs" / time.strftime(f"{Path(parser.prog).stem}_%Y%m%d-%H%M%S")
    parser.add_argument("--folder", type=lambda text: Path(text).resolve(), default=new_folder)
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


def print_table_row(cells: list[str]) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)


def print_table_header(titles: list[str]) -> None:
    print_table_row(titles)
    print("|---" * len(titles) + "|", flush=True)


def curve(run: Path, tag: str) -> dict[int, float]:
    """The values that a run has logged under `tag`, by step."""
    points = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {point["steps"]: point[tag] for point in points if tag in point}


def install(commit: str, folder: Path) -> Path:
    """Install that commit of this repository under `folder`. Returns its entry for PYTHONPATH."""
    source, site = folder / "source", folder / "site"
    execute(["git", "clone", "-q", str(ROOT), str(source)])
    execute(["git", "checkout", "-q", commit], source)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    execute([*pip, "--target", str(site), str(source)])
    return site


class Executed(NamedTuple):
    output: str
    megabytes: float  # the peak memory of its largest process
    cpu_seconds: float  # which, unlike wall time, hardly depends on what else runs


def execute(
    command: list[str], folder: Path | None = None, variables: dict[str, str] | None = None
) -> Executed:
    """Run a command, with `variables` added to its environment.

    If it fails, its error output is raised as a `RuntimeError`.
    """
    environment = os.environ | (variables or {})
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise RuntimeError(errors.read().strip())
    return Executed(output, peak_megabytes(usage), usage.ru_utime + usage.ru_stime)


def peak_megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def marl_run(line: str, folder: Path, variables: dict[str, str] | None = None) -> dict[str, Any]:
    """Run `marl-run` with the arguments in `line`, and return the run's summary.

    The summary also gets the command's `megabytes`, `cpu_seconds` and `wall` seconds. A run that is
    already in the folder is not repeated. If it was interrupted, it is resumed, and those three are
    of its last part.
    """
    summary_path, costs_path = folder / "summary.json", folder / "costs.json"
    command = [str(COMMAND), *shlex.split(line), f"hydra.run.dir='{folder.resolve()}'"]
    if summary_path.exists():
        command = [str(COMMAND), f"resume='{folder.resolve()}'"]
    if not costs_path.exists():
        start = time.perf_counter()
        _, megabytes, cpu_seconds = execute(command, ROOT / "docs" / "examples", variables)
        wall = time.perf_counter() - start
        costs = {"megabytes": megabytes, "cpu_seconds": cpu_seconds, "wall": wall}
        costs_path.write_text(json.dumps(costs))
    return json.loads(summary_path.read_text()) | json.loads(costs_path.read_text())


def evaluate(run: Path, line: str, seed: int, folder: Path) -> dict[str, Any]:
    """Evaluate a run's last policies on unseen episodes, and return the summary of each team."""
    load = shlex.quote(f"team.load='{run}'")
    line = f"flow=evaluate team=saved {load} {line} seed={seed + TEST_SEED_OFFSET}"
    return marl_run(line, folder)["teams"]
