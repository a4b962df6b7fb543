"""Declared entities: their checks, and that the built-in games' declarations are true."""

import re

import numpy as np
import pytest
from gymnasium import spaces

from runner import Entities, InputError, Spec
from runner.config.options import GameOptions
from runner.config.params import Section
from runner.core.spec import with_stored_entities
from runner.games.factory import make_game
from tests.fakes.harness import compose

BOX = spaces.Box(0, 1, (10,))
PAIRS = Entities(count=3, size=2)


def spec_with(declared, space=BOX):
    return Spec({"a": space}, {"a": spaces.Discrete(2)}, entities={"a": declared})


@pytest.mark.parametrize(
    ("declared", "space", "message"),
    [
        ({"x": Entities(start=5, count=3, size=2)}, BOX, "ends at 5 + 3 x 2 = 11, but there are"),
        ({"x": PAIRS, "y": Entities(start=5, count=1, size=2)}, BOX, "5, which is already in x"),
        ({"x": Entities(start=(0, 6), count=3, size=2)}, BOX, "one size for each start"),
        ({"x": Entities(start=-2, count=1, size=2)}, BOX, "a start and a count of at least 0"),
        ({"x": Entities(count=3, size=2, present=2)}, BOX, "from 0 to 1"),
        ({"x": Entities(count=3, size=2, entities={"y": PAIRS})}, BOX, "x.entities.y ends at"),
        ({"x": Entities(count=3, size=2, part="radar")}, BOX, "leave `part` out"),
        ({"x": PAIRS}, spaces.Dict(radar=BOX), "Set `part` to a Box"),
        ({"x": PAIRS}, spaces.MultiDiscrete([2] * 6), "Only a Box"),
        (PAIRS, BOX, "a runner.Entities for each set's name"),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused(declared, space, message):
    with pytest.raises(InputError, match=re.escape(message)):
        spec_with(declared, space)


def test_a_declaration_is_by_agent():
    with pytest.raises(InputError, match="'x', which is no agent"):
        Spec({"a": BOX}, {"a": spaces.Discrete(2)}, entities={"x": PAIRS})


def test_a_declaration_is_described_beside_the_spaces_and_can_be_rebuilt():
    inner = {"y": Entities(count=2, size=1, present="all", numbered=True)}
    blocks = Entities(start=(0, 8), count=2, size=(3, 1), present=3, entities=inner)
    assert blocks.indices().tolist() == [[0, 1, 2, 8], [3, 4, 5, 9]]
    plain, groups = spec_with({}), spec_with({"x": blocks}).describe()
    assert with_stored_entities(plain, groups).describe() == groups
    del groups[0]["entities"]
    assert groups == plain.describe()


def started(line):
    options, params = Section("env", compose(line)["env"]).take(GameOptions)
    game = make_game(options.game, params, 1, np.random.default_rng(0))
    game.reset(np.ones(1, bool))
    actions = [group.actions.blank(1, len(group.agents)) + 1 for group in game.spec.groups]
    return game, game.step(game.spec.join(actions), np.ones(1, bool)).view


def first_agents_sets(game, view):
    obs = game.spec.split(view.obs)[0][0, 0]
    return {name: obs[each.indices()] for name, each in game.spec.groups[0].entities.items()}


def test_the_entities_of_tag_are_its_bodies():
    game, view = started("env=tag env.chasers=2 env.prey=2 env.obstacles=1")
    sets = first_agents_sets(game, view)
    state = game.state_dict()["state"]
    offsets = state["position"][0] - state["position"][0, 0]
    assert sets["chasers"] @ [1, 1j] == pytest.approx(offsets[1:2])
    assert sets["prey"][:, :2] @ [1, 1j] == pytest.approx(offsets[2:4])
    assert sets["prey"][:, 2:] @ [1, 1j] == pytest.approx(state["velocity"][0, 2:])
    assert sets["obstacles"] @ [1, 1j] == pytest.approx(offsets[4:])
    for name, obs in zip(["chasers", "prey"], view.obs, strict=True):
        assert (view.state[0, game.spec.state_entities[name].indices()] == obs[0]).all()


def test_the_entities_of_spread_are_its_bodies():
    game, view = started("env=spread")
    sets = first_agents_sets(game, view)
    state = game.state_dict()["state"]
    offsets = state["position"][0] - state["position"][0, 0]
    assert sets["others"][:, :2] @ [1, 1j] == pytest.approx(offsets[1:3])
    assert sets["landmarks"] @ [1, 1j] == pytest.approx(offsets[3:])


@pytest.mark.parametrize(
    ("line", "present"),
    [
        ("env=skirmish env.agents=2", {"allies": 1, "enemies": 2}),
        ("env=courier env.parcels=1", {"parcels": 1, "robots": 1}),
        ("env=lbf env.task=10x10-4p-3f", {"foods": 3, "players": 3}),
        ("env=lbf env.task=1s-90x90-4p-3f", {"foods": 0, "players": 0}),
    ],
)
def test_the_entities_in_sight_are_present(line, present):
    game, view = started(line)
    declared = game.spec.groups[0].entities
    sets = first_agents_sets(game, view)
    assert {name: (sets[name][:, declared[name].present] > 0).sum() for name in sets} == present
