"""Plays recorded episodes with exported models, by onnxruntime and numpy alone.

    python benchmarks/onnx_player.py FOLDER ...

Each folder has `policy.onnx`, and `episodes.npz` with arrays `[steps, episodes, agents, ...]`:
`acts`, and what the model's inputs name. It writes the actions, likewise, to `played.npz`.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime


def play(folder: Path) -> None:
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    inputs = {port.name: port.shape for port in session.get_inputs()}
    outputs = [port.name for port in session.get_outputs()]
    episodes = dict(np.load(folder / "episodes.npz"))
    steps, *lead = episodes["acts"].shape
    carried = {"agent": np.indices(lead)[1]}
    if "memory" in inputs:
        carried["memory"] = np.zeros((*lead, inputs["memory"][-1]), np.float32)

    played = {}
    for step in range(steps):
        arrays = {name: array[step] for name, array in episodes.items()} | carried
        # A row is an agent that acts or, if the team decides jointly, an episode.
        rows = arrays["acts"].any(1) if "acts" in inputs else arrays["acts"]
        if not rows.any():
            continue
        results = session.run(outputs, {name: arrays[name][rows] for name in inputs})
        for name, result in zip(outputs, results, strict=True):
            if name == "next_memory":
                carried["memory"][rows] = result
            elif name != "probabilities":
                if name not in played:
                    played[name] = np.zeros((steps, *rows.shape, *result.shape[1:]), result.dtype)
                played[name][step, rows] = result
    np.savez(folder / "played.npz", **played)


if __name__ == "__main__":
    if find_spec("torch") or find_spec("runner"):
        sys.exit("Run this in an environment that has neither torch nor marl-run.")
    for name in sys.argv[1:]:
        play(Path(name))
