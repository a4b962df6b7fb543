"""Writes the folder of a finished run with given curves, for reports that need no training."""

import json
from pathlib import Path


def store_run(method, seed, lines, task="game", flow=None, direction="max", typed=None, env=None):
    """`lines` are those of `metrics.jsonl`. The objective is `test/red/return`."""
    folder = Path("outputs", f"{len(list(Path().glob('outputs/*'))):04}")
    folder.mkdir(parents=True)
    lines = [{"format": 2} | line for line in lines]
    tests = [line for line in lines if "test/red/return" in line]
    for test in tests:
        test["test/objective"] = test["test/red/return"]
    objective = {"name": "red/return", "direction": direction, "last": tests[-1]["test/objective"]}
    documents = {
        "config.yaml": {
            "seed": seed,
            "env": env or {},
            "flow": flow or {},
            "team": {"algorithm": "a:A"},
        },
        "origin.json": {
            "working_folder": ".",
            "env_name": task,
            "tuned": {},
            "settings": {"team": method} | (typed or {}),
        },
        "summary.json": {
            "status": "finished",
            "steps": lines[-1]["steps"],
            "objective": objective,
            "teams": {"red": {}},
        },
    }
    for name, content in documents.items():
        text = json.dumps({"format": 2} | content, ensure_ascii=False)
        (folder / name).write_text(text, "utf-8")
    episodes = [
        {"format": 2, "steps": test["steps"], "policy": "last", "teams": {"red": {"return": [0]}}}
        for test in tests
    ]
    for name, content in (("metrics.jsonl", lines), ("test_episodes.jsonl", episodes)):
        (folder / name).write_text("".join(f"{json.dumps(line)}\n" for line in content))
    return folder


def store_scores(method, scores, **settings):
    """A run for each seed, whose return goes from 0 to its score."""
    for seed, score in enumerate(scores):
        lines = [
            {"steps": 0, "seconds": 0, "test/red/return": 0},
            {"steps": 100, "seconds": 10, "test/red/return": score},
        ]
        store_run(method, seed, lines, **settings)
