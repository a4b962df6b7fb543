import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import GraphInstance
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, settings
from hypothesis import strategies as st

import runner
from runner.core.image_parts import Reading
from runner.core.observations import ObservationCodec
from runner.core.spaces import Layout, describe, rebuild
from runner.core.trees import take
from runner.games.adapters.agent_column import AgentColumn, seat_arrays
from runner.games.adapters.gymnasium import Gymnasium
from runner.games.adapters.old_gym import as_gymnasium_space, with_info
from runner.games.adapters.padding import Limits, padded_spec
from runner.games.adapters.wrapped_envs import WrappedEnvsParams
from tests.fakes import varying_games as games
from tests.fakes.conventions import ONE_COPY
from tests.fakes.harness import (
    BRIEF,
    PACE,
    eager,
    failure,
    interrupted,
    record,
    refusal,
    resume,
    run,
    struck,
)
from tests.fakes.spaces import SPACES
from tests.fakes.varying_games import BIT, ROADS, THING, THINGS, ring

PAIR = spaces.Tuple([BIT, BIT])
SMALL = "env.max_entities=6 env.max_edges=6"


def game(adapter, name):
    return f"env={adapter} env.id=tests.fakes.varying_games:{name}"


MARKED, TOWN = game("gymnasium", "Marked"), game("pettingzoo", "Town")


def spec_of(space):
    return padded_spec({"bot": space}, {"bot": BIT}, Limits(max_entities=3, max_edges=4))


def seen(space, *values):
    """What a team sees of the last of these observations, with room for 3 items and 4 edges."""
    spec = spec_of(space)
    column = AgentColumn(spec, "bot", None)
    (obs,), _ = seat_arrays(spec, {"bot": column}, 1)
    for value in values:
        column.show(0, value, None)
    obs = take(obs, (0, 0))
    assert spec.observation_space.contains(obs)
    return obs


def samples(space, count):
    space.seed(count)
    return tuple(space.sample() for _ in range(count))


def stacked(space, members):
    empty = create_empty_array(space, len(members))
    return concatenate(space, members, empty) if members else empty


def assert_holds(arrays, present, space, members):
    layout = Layout(space)
    assert present.tolist() == [index < len(members) for index in range(len(present))]
    for index in range(len(present)):
        expected = members[index] if present[index] else layout.blank()
        np.testing.assert_equal(layout.flatten(take(arrays, index)), layout.flatten(expected))


@settings(max_examples=30)
@given(SPACES, st.booleans(), st.integers(0, 3))
def test_a_sequence_keeps_its_items_and_nothing_of_the_last_one(item_space, stack, count):
    earlier, items = samples(item_space, 3), samples(item_space, count)
    values = [stacked(item_space, part) if stack else part for part in (earlier, items)]
    obs = seen(spaces.Sequence(item_space, stack=stack), *values)
    assert_holds(obs["items"], obs["present"], item_space, items)


@settings(max_examples=20)
@given(SPACES, SPACES, st.integers(1, 3), st.integers(0, 4))
def test_a_graph_keeps_its_nodes_and_edges(node_space, edge_space, node_count, edge_count):
    nodes, edges = samples(node_space, node_count), samples(edge_space, edge_count)
    links = np.random.default_rng(0).integers(node_count, size=(edge_count, 2))
    graph = GraphInstance(stacked(node_space, nodes), stacked(edge_space, edges), links)
    obs = seen(spaces.Graph(node_space, edge_space), graph)
    assert_holds(obs["nodes"], obs["node_present"], node_space, nodes)
    assert_holds(obs["edges"], obs["edge_present"], edge_space, edges)
    assert obs["edge_links"].tolist() == links.tolist() + [[0, 0]] * (4 - edge_count)


@pytest.mark.parametrize(
    "space",
    [THINGS, spaces.Sequence(PAIR, stack=True), ROADS, spaces.Graph(THING, None)],
)
def test_the_description_says_what_was_padded(space):
    padded = spec_of(spaces.Dict(part=space)).observation_space
    rebuilt = rebuild(json.loads(json.dumps(describe(padded))))
    assert type(rebuilt["part"]) is type(padded["part"])
    assert rebuilt == padded
    assert describe(rebuilt) == describe(padded)


def test_stack_decides_how_two_pairs_are_read():
    value = [[0, 0], [1, 0]]
    assert seen(spaces.Sequence(PAIR), value)["items"][0].tolist() == [0, 1, 0]
    assert seen(spaces.Sequence(PAIR, stack=True), value)["items"][1].tolist() == [1, 0, 0]


@pytest.mark.parametrize("empty", [(), [], np.array([]), np.zeros((0, 2))])
@pytest.mark.parametrize("space", [THINGS, spaces.Sequence(spaces.Dict(x=THING), stack=True)])
def test_any_empty_collection_is_an_empty_sequence(space, empty):
    assert not seen(space, empty)["present"].any()


def test_a_graph_may_lack_edges_or_their_features():
    assert not seen(ROADS, ring(3), GraphInstance([1], None, None))["edge_present"].any()
    assert not seen(ROADS, ([], [], []))["node_present"].any()
    obs = seen(spaces.Graph(BIT, None), ([1, 0], None, [[1, 0]]))
    assert obs["edge_links"][obs["edge_present"]].tolist() == [[1, 0]]
    assert "edges" not in obs


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (THINGS, np.ones((4, 2)), r"\['part'\] of 'bot' has 4 items, but env.max_entities is 3"),
        (ROADS, ring(4), "has 4 nodes, but env.max_entities is 3.* env.max_entities=4 or more"),
        (ROADS, ([0], np.ones((5, 1)), [[0, 0]] * 5), "has 5 edges, but env.max_edges is 4"),
        (ROADS, ([0, 1], [[1]], [[0, 2]]), "the node 2, but 2 nodes"),
        (ROADS, ([0, 1], [[1]], [[-1, 0]]), "the node -1"),
        (ROADS, ([0, 1], [[1]], [[0.5, 0]]), "has 0.5"),
        (ROADS, ([0, 1], None, [[0, 1]]), "has 0 edges, but 1 edge_links"),
        (ROADS, ([0, 1], np.ones((3, 1)), np.zeros((2, 3), int)), r"has the shape \(2, 3\)"),
        (ROADS, ([0, 3], None, None), r"\['nodes'\] of 'bot' has 3 at \[1\]"),
        (ROADS, np.zeros(3), "Give a GraphInstance"),
        (THINGS, None, "Give a tuple or an array"),
        (THINGS, [[0, 1], [0]], "Give numbers"),
        (THINGS, np.zeros(2), r"must have the shape \(2,\)"),
        (spaces.Sequence(spaces.Dict(x=BIT)), [{"x": 0}, {}], r"\['x'\] is missing"),
        (spaces.Sequence(PAIR, stack=True), ([0], [0, 1]), r"the lengths \[1, 2\]"),
        (spaces.Sequence(PAIR, stack=True), [(0, 1)] * 3, "3 entries, not 2"),
    ],
)
def test_a_value_that_does_not_fit_is_named(space, value, message):
    with pytest.raises(runner.RunError, match=message):
        seen(spaces.Dict(part=space), {"part": value})


def test_only_parts_that_the_space_lacks_are_warned_of(caplog):
    items = spaces.Dict(x=BIT)
    seen(spaces.Sequence(items, stack=True), {"x": [1]})
    seen(spaces.Graph(items, BIT), ({"x": [1]}, [0], [[0, 0]]))
    assert not caplog.text
    seen(spaces.Sequence(items), [{"x": 1, "y": 0}])
    assert "['items']['y'], which its space lacks" in caplog.text
    seen(spaces.Graph(BIT, None), ([1], [0.5], [[0, 0]]))
    assert "['edges'], which its space lacks" in caplog.text


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Sequence(spaces.Dict(inner=THINGS)), "of 'bot' has a Sequence or a Graph inside"),
        (spaces.Graph(spaces.Box(0, 255, (8, 8, 3), np.uint8), None), "holds images"),
        (spaces.Sequence(spaces.Text(3)), "not supported"),
        (spaces.Sequence(spaces.Discrete(4_000_000)), "With env.max_entities=3"),
    ],
)
def test_items_that_no_learner_can_read_are_refused(space, message):
    with pytest.raises(runner.InputError, match=message):
        spec_of(space)


@pytest.mark.parametrize("space", [THINGS, spaces.Tuple([ROADS]), runner.PaddedSequence(BIT, 2)])
def test_actions_must_have_a_fixed_size(space):
    with pytest.raises(runner.InputError, match="only observations may vary in size"):
        padded_spec({"bot": BIT}, {"bot": space}, Limits(3, 4))


@pytest.mark.parametrize("read_as", ["auto", "image", "by_shape"])
def test_rows_of_bytes_are_not_taken_for_an_image(read_as):
    space = runner.PaddedSequence(spaces.Box(0, 255, (16,), np.uint8), 16)
    assert not ObservationCodec(space, Reading(read_as)).images


def test_gyms_own_spaces_are_converted():
    gym_spaces = pytest.importorskip("gym.spaces")
    bit = gym_spaces.Discrete(2)
    assert as_gymnasium_space(gym_spaces.Graph(bit, None)) == spaces.Graph(BIT, None)
    assert as_gymnasium_space(gym_spaces.Graph(bit, bit)) == spaces.Graph(BIT, BIT)


def test_an_old_games_observation_is_not_taken_for_one_with_an_info():
    space, pair = games.OldPairs.observation_space, games.OldPairs().reset()
    assert with_info(pair, space) == (pair, {})
    assert with_info((pair, {"bit": 1}), space) == (pair, {"bit": 1})
    assert with_info((1, ()), spaces.Tuple([BIT, THINGS])) == ((1, ()), {})


def test_a_sequence_is_learned_and_its_stored_policy_takes_raw_observations():
    pace = "flow.envs=16 flow.steps=3000 flow.test_every=0 flow.test_episodes=20"
    result = run(f"{MARKED} env.max_entities=4 team=ippo team.lr=3e-3 team.rollout=16 {pace}")
    assert result.test()["return"] == 4
    assert "Sequence(up to 4 of Box(2, 0 to 1))" in result.out
    policy = runner.load_policy(result.folder)
    assert policy.act([[0, 0], [1, 1]]) == 1
    assert policy.act({"agent": np.float32([[1, 0], [0, 1]])}) == {"agent": 0}
    with pytest.raises(runner.RunError, match=r"has 5 items, but env\.max_entities is 4"):
        policy.act(np.zeros((5, 2)))
    with_more_room = run(f"{MARKED} team=saved team.load={result.folder} flow=evaluate")
    assert "up to 64 of" in with_more_room.out
    assert with_more_room.test()["return"] == 4


@pytest.mark.make_test("terminal")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        pytest.param(
            f"{TOWN} env.max_entities=4 team=random",
            "observation['map'][0] of 'bot_0' has 5 nodes",
            id="terminal",
        ),
        pytest.param(f"{TOWN} env.max_edges=5 team=mappo", "state has 6 edges", id="state"),
        pytest.param(f"{TOWN} env.max_edges=2 flow.workers=2", "env.max_edges=3", id="workers"),
    ],
)
def test_a_larger_observation_stops_the_run(line, message):
    assert message in failure(f"{line} {BRIEF}")


@pytest.mark.make_test("rllib")
@pytest.mark.parametrize(
    "line",
    [
        pytest.param(TOWN, id="parallel"),
        pytest.param(f"{TOWN} env.api=aec", id="aec"),
        pytest.param(f"{TOWN} flow.workers=2", id="workers"),
        pytest.param(game("rllib", "RLlibTown"), id="rllib"),
    ],
)
def test_a_recording_has_the_padded_form(line):
    folder = record(f"{line} {SMALL} env.teams=one team=random", episodes=2)
    episode = next(runner.load_recording(folder))
    roads = episode.view.obs["map"][0]
    assert roads["edge_links"][0, 0].shape == (6, 2)
    assert set(roads["node_present"][:, 0].sum(-1).tolist()) >= {1, 2, 3, 4}


@pytest.mark.more
@pytest.mark.parametrize("learner", ["mappo", "qmix", "maddpg"])
def test_a_learner_of_nested_graphs_resumes_exactly(learner):
    line = f"{TOWN} {SMALL} {eager(learner)}"
    whole = run(struck(line, "SIGTERM"))
    assert resume(interrupted(line)).hashes == whole.hashes


@pytest.mark.more
def test_workers_and_hosts_change_nothing():
    line = f"{TOWN} {SMALL} {eager('mappo')} {PACE}"
    assert run(f"{line} flow.workers=2 team.host=process").hashes == run(line).hashes


def test_a_game_that_samples_from_its_space_repeats():
    params = WrappedEnvsParams(f"{games.__name__}:Sampled", {}, (), None, False, None, 64, 1)
    views = [Gymnasium(1, np.random.default_rng(0), params).reset(ONE_COPY) for _ in range(2)]
    np.testing.assert_equal(views[0].obs, views[1].obs)


@pytest.mark.more
def test_a_compiled_game_fills_a_padded_space():
    game = "env=custom env.game=tests.fakes.varying_games:CompiledQueue"
    episode = next(runner.load_recording(record(f"{game} team=ippo", episodes=1)))
    assert episode.view.obs["present"][:, 0].sum(-1).tolist() == [0, 1, 2, 3]
    assert episode.view.obs["items"][-1, 0].tolist() == [1, 2, 3, 0]


@pytest.mark.make_test("BatchedPath")
@pytest.mark.parametrize("name", ["Town", "OldPairs", "BatchedPath"])
def test_check_game_passes(name):
    runner.check_game(getattr(games, name))


@pytest.mark.parametrize(("link", "is_present"), [((0, 3), True), ((0, -1), False)])
def test_a_batched_games_edges_must_join_its_nodes(link, is_present):
    with pytest.raises(runner.InputError, match=r"of 'bot' has the edge_links .* at \[1\]"):
        runner.check_game(games.BatchedPath, link=link, is_present=is_present)


def exported_path():
    return runner.pettingzoo_env("tests.fakes.varying_games:BatchedPath")


def test_a_padded_game_can_be_exported_and_played_by_its_policy():
    line = f"env=pettingzoo env.id={__name__}:exported_path team=ippo {BRIEF}"
    policy = runner.load_policy(run(line).folder)
    assert policy.act(exported_path().reset()[0]) == {
        "bot": policy.act(([2, 1, 1], None, [[0, 2]]))
    }


@pytest.mark.more
def test_a_key_without_its_space_is_reported():
    err = run(f"{MARKED} {SMALL} team=random {BRIEF}").err
    assert "env.max_edges has no effect. It needs a Graph space." in err
    assert "env.max_entities has" not in err


@pytest.mark.more
def test_a_model_is_refused():
    assert "cannot predict a Sequence or a Graph" in refusal(f"{MARKED} team=mpc")
