"""Whether this checkout ends short runs with the same weights as an earlier commit, to the bit.

    python benchmarks/same_results.py COMMIT [CASE ...]

It runs the cases of `tests/fixtures/cases.py`, which cover every learner family and flow, with
both. Weights are compared in their order, whatever they are called. Use it after a refactoring.
"""

import argparse
import contextlib
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from command import ROOT, install


def digest_of_run() -> str:
    """Of all policies in the working folder, and of each run's test results."""
    digest = hashlib.sha256()
    for file in sorted([*Path().rglob("policies/*/*"), *Path().rglob("pool/*/*")]):
        with np.load(file) as archive:
            for name in archive.files:
                digest.update(b"" if name == "header" else archive[name].tobytes())
    for file in sorted(Path().rglob("summary.json")):
        summary = json.loads(file.read_text())
        tests = [team["test"] for team in summary["teams"].values()]
        digest.update(json.dumps([tests, summary.get("players")]).encode())
    return digest.hexdigest()


def print_digests(names: list[str]) -> None:
    """With whichever marl-run comes first on the path."""
    sys.path.append(str(ROOT))
    from tests.fixtures.cases import CASES_BY_FORMAT, RAY_CASES
    from tests.fixtures.make import play

    cases = CASES_BY_FORMAT[max(CASES_BY_FORMAT)]
    repeatable = [name for name in cases if name != "external"]
    digests = {}
    for name in names or repeatable:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            play((cases | RAY_CASES)[name], interrupt=False)
            digests[name] = digest_of_run()
    print(json.dumps(digests))


def compare(commit: str, names: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--digests", commit, *names]
        processes = [
            subprocess.Popen(
                command, env=os.environ | {"PYTHONPATH": str(path)}, stdout=subprocess.PIPE
            )
            for path in (install(commit, Path(folder)), ROOT)
        ]
        then, now = (json.loads(process.communicate()[0].splitlines()[-1]) for process in processes)
    for name in then:
        print(f"{name:28}{'same' if then[name] == now[name] else 'DIFFERENT'}")
    return then == now


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("cases", nargs="*", help="by default, all but those with Ray or HTTP")
    parser.add_argument("--digests", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.digests:
        print_digests(arguments.cases)
    else:
        sys.exit(not compare(arguments.commit, arguments.cases))
