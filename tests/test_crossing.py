"""Seeded draws of game, team, flow, host, workers and resume. Each runs, or is refused at once."""

import os
import random

import pytest

from tests.fakes.harness import (
    LEARNERS,
    MODEL_BASED,
    REWARDED,
    attempt,
    custom,
    eager,
    gym,
    options,
    resume,
    zoo,
)
from tests.fakes.stacks import CURIOUS, DUAL_CLIP, MIXER, NETWORK, ORCHARD, RING

DRAWS = int(os.environ.get("CROSSINGS", 36))  # raise it to search further
NEEDING_AN_ID = "custom", "gymnasium", "pettingzoo", "rllib", "openspiel", "vmas", "jaxmarl"
NEEDING_AN_ID += ("external",)
SLOW_TO_COMPILE = "smax", "overcooked", "hanabi"
GAMES = [
    *(f"env={name}" for name in options("env") if name not in NEEDING_AN_ID + SLOW_TO_COMPILE),
    *("env=tag env.continuous=true", "env=tag env.teams=one", "env=spread env.teams=each"),
    *("env=courier env.robots=2 env.battery=4", "env=linear env.agents=2 env.teams=each"),
    *("env=tag env.signal=red", "env=openspiel env.id=goofspiel +env.args.num_cards=3"),
    *(zoo("Mortals", lives=[1, 3, 4]), zoo("Visitors"), zoo("Secret", where="info"), zoo("Nim")),
    *(gym("Lock"), gym("Spot"), gym("Aim"), gym("Pair", apart=True)),
    *(ORCHARD, RING, "env=custom env.game=tests.fakes.compiled_games:Relay env.teams=one"),
]
FLOWS = {
    "train_test": ["", "flow.record=true", "flow.align_episodes=true", "flow.unit=episodes"],
    "self_play": ["flow.match_episodes=1 flow.snapshot_every=20"],
    "psro": ["flow.match_episodes=1 flow.oracle_steps=8"],
    "evaluate": ["", "flow.record=true"],
    "tournament": ["flow.players=[random,constant]"],
}
VARIANTS = ["recurrent=true", "share=none", "share=team", "discount_per=tick", "learn=false"]
PARTS = ["communication=mean", "communication=attention", "encoder=deep_sets", "encoder=gnn"]
PARTS += [NETWORK]
USERS_CODE = {"ippo": CURIOUS, "mappo": DUAL_CLIP, "qmix": MIXER, "wqmix": MIXER, "pqn": MIXER}
OTHER_GAMES = ["flow.test_on.long.max_steps=8", "flow.stages=[{steps:20},{env:{max_steps:4}}]"]


def team(rng, name):
    option = rng.choice([*LEARNERS, *MODEL_BASED, *MODEL_BASED, "random", "constant", "custom"])
    if option == "custom":
        return custom("Dabbler", name)
    line = eager(option, name)
    if option in REWARDED and rng.random() < 0.4:
        line += f" ++{name}.{rng.choice(VARIANTS)}"
    if option in LEARNERS and rng.random() < 0.5:
        line += f" {name}.{rng.choice(PARTS)}"
    if option in USERS_CODE and rng.random() < 0.5:
        line += f" {name}.{USERS_CODE[option]}"
    if option in MODEL_BASED and rng.random() < 0.5:
        line += f" dynamics@{name}.model={rng.choice(['linear', 'time_varying', 'ensemble'])}"
    if rng.random() < 0.06:
        line += f" {name}.host=process"
    return line


def draw(seed):
    rng = random.Random(seed)
    flow = rng.choice([*FLOWS, "train_test", "train_test", "train_test"])
    parts = [rng.choice(GAMES), team(rng, "team"), f"flow={flow}", rng.choice(FLOWS[flow])]
    red = team(rng, "red")
    if rng.random() < 0.4:
        parts.append(red)
    if rng.random() < 0.2:
        parts.append("flow.workers=1")
    if flow == "train_test" and rng.random() < 0.4:
        parts.append(rng.choice(OTHER_GAMES))
    trains = flow not in ("evaluate", "tournament")
    if trains:
        parts.append("flow.steps=40 flow.test_every=0 flow.checkpoint_every=0")
    parts.append("env.max_steps=6 flow.envs=2 flow.test_episodes=1")
    return " ".join(parts), trains and rng.random() < 0.5


@pytest.mark.parametrize("seed", range(DRAWS))
@pytest.mark.more
def test_any_combination_runs_or_is_refused_with_a_reason(seed):
    """The draws change with every new option, so none can be named for `make test`."""
    line, resumed = draw(seed)
    result = attempt(line)
    assert result.status in (0, 2), f"{line}\n{result.err}"
    if result.status == 2:
        assert (result.err.count("\n"), result.folders) == (1, [])
        assert "no such key" not in result.err  # or the draw itself would be at fault
    elif resumed:
        assert resume(result.folder, "flow.steps=60").summary["status"] == "finished"
