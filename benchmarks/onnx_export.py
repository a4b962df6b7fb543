"""Whether exported models, run without torch, take the actions that their policies took in a game.

    python benchmarks/onnx_export.py [ROW ...] [--python PYTHON]

Each row trains briefly, is exported, and plays greedy episodes that are recorded. `onnx_player.py`
then plays the recorded observations, with memories of its own, in a new environment that has only
onnxruntime and numpy. `--python` names such an environment's interpreter, to install nothing.
"""

import argparse
import contextlib
import io
import shlex
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pettingzoo
from command import TEST_SEED_OFFSET, print_table_header, print_table_row
from gymnasium import spaces

import runner
from runner.cli import export
from runner.core.image_parts import part_name
from runner.data.recordings import read_recording

OBSERVATIONS = 1000  # at least, in each row
TOLERANCE = 1e-4  # of a continuous action
SIDE = 8
STEPS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])


class Hunt(pettingzoo.ParallelEnv):
    """Two agents walk to a prize, which a picture shows. Walls mask their moves.

    With `pushes`, an action also has a Box, whose best value depends on the wind.
    """

    metadata: ClassVar[dict[str, Any]] = {}
    possible_agents: ClassVar[list[str]] = ["hunter_0", "hunter_1"]

    def __init__(self, pushes: bool = False) -> None:
        self.pushes = pushes
        self.seen = spaces.Dict(
            picture=spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8),
            body=spaces.Dict(cell=spaces.MultiDiscrete([SIDE, SIDE]), last=spaces.Discrete(4)),
            wind=spaces.Box(-np.inf, np.inf, (1,), np.float64),
        )
        step = spaces.Discrete(4, start=1)
        self.done = spaces.Dict(step=step, push=spaces.Box(2, 10, (1,))) if pushes else step

    def observation_space(self, agent: str) -> spaces.Space:
        return self.seen

    def action_space(self, agent: str) -> spaces.Space:
        return self.done

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self.rng = np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        self.cells = self.rng.integers(SIDE, size=(3, 2))  # the last is the prize's
        self.last = [0, 0]
        return self.observe()

    def observe(self) -> tuple[dict, dict]:
        self.wind = self.rng.normal(1000, 2, 1)
        picture = np.zeros((SIDE, SIDE, 3), np.uint8)
        picture[self.cells[:, 0], self.cells[:, 1], [0, 1, 2]] = 255
        observations, infos = {}, {}
        for agent, cell, last in zip(self.possible_agents, self.cells, self.last, strict=False):
            body = {"cell": cell.copy(), "last": last}
            observations[agent] = {"picture": picture, "body": body, "wind": self.wind}
            infos[agent] = {"action_mask": ((cell + STEPS >= 0) & (cell + STEPS < SIDE)).all(1)}
        return observations, infos

    def step(self, actions: dict) -> tuple[dict, ...]:
        rewards = {}
        for number, agent in enumerate(self.possible_agents):
            action = actions[agent]
            self.last[number] = (action["step"] if self.pushes else action) - 1
            self.cells[number] += STEPS[self.last[number]]
            rewards[agent] = -abs(self.cells[number] - self.cells[2]).sum() / SIDE
            if self.pushes:
                rewards[agent] -= abs(action["push"] - (self.wind - 994)).item() / 4
        self.time += 1
        observations, infos = self.observe()
        is_over = dict.fromkeys(actions, self.time == 10)
        self.agents = [agent for agent in actions if not is_over[agent]]
        return observations, rewards, dict.fromkeys(actions, False), is_over, infos


HUNT = f"env=pettingzoo env.id={Path(__file__).resolve()}:Hunt env.teams=one"
GAMES = {  # with the number of episodes that give enough observations
    "hunt": (HUNT, 50),
    "hunt_push": (f"{HUNT} +env.args.pushes=true", 50),
    "spread": ("env=spread", 14),
    "spread_continuous": ("env=spread env.continuous=true", 14),
    "skirmish": ("env=skirmish team@blue=scripted", 24),
    "tictactoe": ("env=tictactoe team@blue=random", 340),
    "cartpole": ("env=cartpole", 130),
    "pendulum": ("env=pendulum", 5),
}
ON_POLICY = "team.rollout=16"
REPLAY = "team.warmup=200 team.batch=32 team.updates_per_step=0.04"
GRU = "team.recurrent=true team.sequence=4"
MODEL = "team.warmup=200 team.model.hidden=[16] team.model.updates=20 team.rollouts=16"
ROWS = {
    "ippo": ("hunt_push", f"team=ippo {ON_POLICY} {GRU}"),
    "mappo": ("hunt", f"team=mappo {ON_POLICY} {GRU}"),
    "happo": ("hunt_push", f"team=happo {ON_POLICY} {GRU}"),
    "mat": ("hunt_push", f"team=mat {ON_POLICY} {GRU}"),
    "dqn": ("hunt", f"team=dqn {REPLAY} {GRU}"),
    "qmix": ("hunt", f"team=qmix {REPLAY} {GRU}"),
    "qplex": ("hunt", f"team=qplex {REPLAY} {GRU}"),
    "wqmix": ("hunt", f"team=wqmix {REPLAY} {GRU}"),
    "pqn": ("hunt", f"team=pqn {ON_POLICY} {GRU}"),
    "nfsp": ("hunt", f"team=nfsp {REPLAY} {GRU} team.anticipation=0.5"),
    "sims": ("hunt", f"team=sims {REPLAY} {GRU} team.anticipation=0.5"),
    "td3": ("hunt_push", f"team=td3 {REPLAY} {GRU}"),
    "maddpg": ("hunt_push", f"team=maddpg {REPLAY} {GRU}"),
    "sac": ("hunt_push", f"team=sac {REPLAY} {GRU}"),
    "masac": ("hunt_push", f"team=masac {REPLAY} {GRU}"),
    "bc": ("hunt", f"team=bc {GRU} team.batch=32 team.recording=demonstrations"),
    "a2c": ("cartpole", "team=a2c"),
    "mmd": ("tictactoe", f"team=mmd {ON_POLICY}"),
    "vdn": ("spread", f"team=vdn {REPLAY} team.share=none"),
    "ddpg": ("pendulum", f"team=ddpg {REPLAY} team.exploration=ou team.bins=4"),
    "beta": ("spread_continuous", f"team=ippo {ON_POLICY} team.distribution=beta"),
    "attention": ("skirmish", f"team=ippo {ON_POLICY} team.encoder=attention"),
    "concentration": ("skirmish", f"team=ippo {ON_POLICY} team.encoder=concentration"),
    "gnn": ("spread", f"team=ippo {ON_POLICY} team.encoder=gnn"),
    "tarmac": ("skirmish", f"team=ippo {ON_POLICY} {GRU} team.communication=attention"),
    "mat_deaths": ("skirmish", f"team=mat {ON_POLICY}"),
    "dyna": (
        "pendulum",
        f"team=dyna {MODEL} team.learner.batch=32 team.real_every=50 team.imagined_every=200",
    ),
    "me_ppo": ("pendulum", f"team=me_ppo {MODEL} team.check_steps=8 team.max_updates=2"),
}
SETTINGS = "threads=1 device=cpu use_tuned=false flow.envs=8"
TRAIN = "seed=1 flow.steps=600 flow.test_episodes=0"
RECORD = f"seed={1 + TEST_SEED_OFFSET} flow=evaluate flow.record=true"


def run(line: str, folder: str) -> None:
    runner.run(*shlex.split(f"{line} {SETTINGS} hydra.run.dir={folder}"))


def prepare(row: str) -> dict[str, np.ndarray]:
    """Write the model and the episodes into the working folder. Returns the policy's actions."""
    (game, episodes), team = GAMES[ROWS[row][0]], ROWS[row][1]
    if "demonstrations" in team:
        run(f"{game} team=random {RECORD} flow.test_episodes=20", "demonstrations")
    run(f"{game} {team} {TRAIN}", "trained")
    if export.main(["trained", "--team", "red"]):
        raise RuntimeError(f"{row} was not exported.")
    saved = "team@red=saved red.load=trained red.test_mode=greedy"
    run(f"{game} {saved} {RECORD} flow.test_episodes={episodes}", "recorded")

    parts = list(read_recording("recorded", "red"))
    (group,) = parts[0].spec.groups
    columns = []
    for episode in (episode for part in parts for episode in part.episodes()):
        view, steps = episode.view, len(episode.reward)
        arrays = named("obs", group.observations, view.obs) | {"acts": view.acts}
        arrays |= named("action", group.actions, episode.actions)
        if parts[0].spec.masked and group.actions.width:
            arrays["legal"] = group.actions.flat_mask(view.legal)
        columns.append({name: array[:steps] for name, array in arrays.items()})
    by_name = {name: side_by_side([arrays[name] for arrays in columns]) for name in columns[0]}
    actions = {name: by_name.pop(name) for name in list(by_name) if name.startswith("action")}
    np.savez("episodes.npz", **by_name)
    return actions


def named(name: str, layout: Any, tree: Any) -> dict[str, np.ndarray]:
    leaves = zip(layout.leaves, layout.flatten(tree), strict=True)
    return {f"{name}.{part_name(leaf)}".rstrip("."): array for leaf, array in leaves}


def side_by_side(episodes: list[np.ndarray]) -> np.ndarray:
    """`[steps, episodes, ...]`, with zeros after an episode's end."""
    shape = max(map(len, episodes)), len(episodes), *episodes[0].shape[1:]
    joined = np.zeros(shape, episodes[0].dtype)
    for number, episode in enumerate(episodes):
        joined[: len(episode), number] = episode
    return joined


def report(row: str, folder: Path, expected: dict[str, np.ndarray]) -> bool:
    """Print the row's line, and return whether it has passed. Not even a tie is excused."""
    acts, played = np.load(folder / "episodes.npz")["acts"], np.load(folder / "played.npz")
    count = int(acts.sum())
    differs, box_errors = np.zeros(count, bool), []
    for name, actions in expected.items():
        error = abs(played[name][acts] - actions[acts]).reshape(count, -1)
        differs |= ~(error <= TOLERANCE).all(1)
        box_errors += [error.max()] if actions.dtype.kind == "f" else []
    taken = np.hstack([actions[acts].reshape(count, -1) for actions in expected.values()])
    game, team = ROWS[row]
    cells = [row, game, "yes" if GRU in team else "", f"{count:,}"]
    cells += [f"{len(np.unique(taken, axis=0)):,}", str(differs.sum())]
    print_table_row([*cells, f"{max(box_errors):.0e}" if box_errors else ""])
    return count >= OBSERVATIONS and not differs.any()


def bare_python(folder: Path) -> Path:
    venv.create(folder, with_pip=True)
    python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    install = "-I", "-m", "pip", "install", "--quiet", "--no-compile", "onnxruntime", "numpy"
    subprocess.run([python, *install], check=True)
    return python


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--python", help="an interpreter that has onnxruntime, and no torch")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}; choose from {', '.join(ROWS)}")

    titles = "Row", "Game", "GRU", "Observations", "Distinct actions", "Differ", "Largest Box error"
    print_table_header(list(titles))
    passed = []
    with tempfile.TemporaryDirectory() as root:
        python = arguments.python or bare_python(Path(root, "environment"))
        for row in arguments.rows:
            folder = Path(root, row)
            folder.mkdir()
            with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
                actions = prepare(row)
            player = Path(__file__).with_name("onnx_player.py")
            subprocess.run([python, "-I", player, folder], check=True)
            passed.append(report(row, folder, actions))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
