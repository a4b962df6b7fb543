"""The migration of format 1 puts each part where it belongs. See also test_stored_runs.py."""

import contextlib
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import runner
from runner.core.context import Role
from runner.core.trees import tree_leaves
from runner.engine.experiment import Experiment
from runner.engine.rollout_actor import RolloutActor
from runner.state.nodes import declared_in
from runner.storage.run_folder import RunFolder
from tests.fakes.compiled_games import view_of
from tests.fakes.harness import resume, run
from tests.fixtures.cases import CASES
from tests.fixtures.opening import format_1_values, raw_checkpoint, read_json, unpack
from tests.fixtures.restoring import arrays_in, reported, restored

# These keep built-in objects, such as an action codec, whose arrays are built anew.
WITH_CONSTANTS = "users_game_and_teams", "users_borrowed_objects", "self_play_two_learners"


def without_particles(node):
    """Their arrays have another form today. A test below holds that they mean the same."""
    match node:
        case ["object", {"vectors": _, "offset": _, "distance": _}]:
            return None
        case dict():
            return {name: without_particles(part) for name, part in node.items()}
        case list():
            return [without_particles(part) for part in node]
    return node


@pytest.mark.parametrize("case", sorted(CASES.keys() - {"evaluate", *WITH_CONSTANTS}))
@pytest.mark.make_test("dyna")
def test_no_array_is_lost_in_the_migration(case):
    folder = unpack(case)[-1]
    with restored(folder) as (flow, resumed):
        captured = resumed.capture(flow, replays=True)
    assert arrays_in(without_particles(raw_checkpoint(folder))) <= arrays_in(captured)


@pytest.mark.parametrize("case", ["mappo_recurrent", "sweep", "dqn_prioritised", "vdn_recurrent"])
@pytest.mark.make_test("mappo_recurrent")
def test_a_game_that_is_now_compiled_comes_back_in_the_middle_of_its_episodes(case):
    folder = unpack(case)[-1]
    stored = format_1_values(raw_checkpoint(folder)["flow"])["platform"]["_view"]
    with restored(folder) as (flow, _):
        game = flow.platform.game
    view = view_of(game, np.ones(2, bool))
    for actual, expected in zip(tree_leaves(view.obs), tree_leaves(stored["obs"]), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    first, second = game.state_dict()["streams"]
    assert first != second


def assert_same_weights(module, stored):
    """With normalisers' statistics, which are buffers."""
    weights = [tensor.numpy() for tensor in module.state_dict().values()]
    np.testing.assert_equal(weights, list(stored.values()))


def assert_same_optimizer(optimizer, stored, stored_weights):
    np.testing.assert_equal(
        [[x.numpy() for x in pair] for pair in optimizer.moments], stored["moments"]
    )
    assert optimizer.steps == stored["steps"]
    # Moments are stored by position, so the parameters must still come in the release's order.
    remaining = iter(stored_weights.values())
    for parameter in optimizer.parameters:
        assert any(np.array_equal(parameter.detach(), weights) for weights in remaining)


def assert_same_replay(replay, stored):
    rows, successors = stored["filled"]
    columns = [np.asarray(array[: len(replay)]) for array in tree_leaves(replay.rows)]
    np.testing.assert_equal(columns, list(tree_leaves(rows)))
    np.testing.assert_equal(replay.successor[: len(replay)], successors)
    assert [replay.capacity, replay.added, replay.read] == stored["counts"][:3]
    np.testing.assert_equal(replay.priorities.levels, stored["priorities"]["levels"])
    assert len(replay) > 0


ON_POLICY = ["actor_optimizer", "critic_optimizer"]  # in the order in which the release stored them
OFF_POLICY = ["critic_optimizer", "actor_optimizer"]


@pytest.mark.parametrize(
    ("case", "optimizers"),
    [
        pytest.param("mappo_recurrent", ON_POLICY, id="mappo"),
        pytest.param("ippo_images", ON_POLICY, id="images"),
        pytest.param("users_subclass", ON_POLICY, id="subclass"),
        pytest.param("dqn_prioritised", ["optimizer"], id="dqn"),
        pytest.param("qmix", ["optimizer"], id="qmix"),
        pytest.param("maddpg_and_td3", OFF_POLICY, id="maddpg"),
        pytest.param("sac", OFF_POLICY, id="sac"),
        pytest.param("nfsp", ["optimizer"], id="nfsp"),
        pytest.param("bc", ["optimizer"], id="bc"),
        pytest.param("dyna", OFF_POLICY, id="dyna"),
        pytest.param("me_ppo", ON_POLICY, id="me_ppo"),
    ],
)
@pytest.mark.make_test("mappo", "dqn", "dyna")
def test_each_part_of_a_learner_comes_back_in_its_own_place(case, optimizers):
    (folder,) = unpack(case)
    checkpoint = raw_checkpoint(folder)
    stored_host = format_1_values(checkpoint["teams"]["red"])
    with restored(folder) as (flow, _):
        team, stored = flow.hosts["red"].team, stored_host["team"]
        assert team.context.rng.bit_generator.state == stored_host["rng"]
        assert flow.rng.bit_generator.state == format_1_values(checkpoint["flow"])["rng"]
    if "model" in stored:
        assert_same_weights(team.model.parts, stored["model"]["parts"])
        assert_same_replay(team.experience.replay, stored["experience"]["replay"])
        team, stored = team.inner, stored["inner"]
    assert_same_weights(team.networks, stored["networks"])

    learner = stored["learner"]
    expected = learner.get("optimizers") or [learner["optimizer"]]
    for name, stored_optimizer in zip(optimizers, expected, strict=True):
        assert_same_optimizer(getattr(team, name), stored_optimizer, stored["networks"])
        assert max(getattr(team, name).steps) > 0
    if "reservoirs" in stored:
        assert_same_optimizer(team.average_optimizer, stored["optimizer"], stored["networks"])
    if "replays" in learner:
        assert_same_replay(team.replays[0], learner["replays"][0])
        assert_same_weights(team.target_networks, learner["targets"])


def test_a_users_learner_comes_back_with_its_global_generators():
    (folder,) = unpack("users_game_and_teams")
    stored = format_1_values(raw_checkpoint(folder)["teams"]["red"])
    with restored(folder) as (flow, _):
        host = flow.hosts["red"]
    moments = host.team.optimizer.state[host.team.net.weight]["exp_avg"]
    np.testing.assert_equal(moments.numpy(), stored["team"]["optimizer"]["state"]["0"]["exp_avg"])
    assert isinstance(host.team.closed[0], runner.Decisions)
    assert host.team.trigger.passed == stored["team"]["trigger"]["passed"] > 0
    with host._global_generators:
        np.testing.assert_equal(torch.get_rng_state().numpy(), stored["_streams"]["state"][2])


def test_an_evaluation_is_reported_with_the_return_that_it_stored():
    (folder,) = unpack("evaluate")
    (row,) = reported("run")
    stored = read_json(folder / "summary.json")["teams"]["red"]["test"]["return"]
    assert float(row["score"]) == pytest.approx(stored)


def test_a_seed_of_today_is_reported_on_the_task_of_one_of_the_release_and_differs_by_scaling():
    unpack("qmix")
    resume("run")
    run(f"{CASES['qmix'][0]} seed=1 hydra.run.dir=today")
    new, old = reported("run", "today")
    assert (old["task"], old["counted"], new["counted"]) == (new["task"], "True", "True")
    assert old["method"] == (
        "qmix read_as=by_shape normalize_epsilon=1e-06 action_scale=linear normalize_rewards=false"
    )


def test_its_recording_has_the_episodes_and_can_be_learned_from():
    unpack("bc")
    assert [len(episode.reward) for episode in runner.load_recording("earlier", "red")] == [25] * 2
    assert run(f"{CASES['bc'][1]} hydra.run.dir=today").last("train/red/updates") > 0


def test_the_actors_and_learners_of_a_distributed_run_come_back():
    """`make test-cluster` resumes it on Ray."""
    (folder,) = unpack("distributed")
    sys.path.append(str(Path.cwd()))
    config, _ = RunFolder(folder).read()
    config["flow"]["actors"] = 0
    checkpoint = RunFolder(folder).checkpoints.newest()
    states = [parts for kind, parts in declared_in(checkpoint["flow"]) if kind == "actors"]
    captured = []
    with contextlib.closing(Experiment(config)) as experiment:
        setup, params = experiment.setup, experiment.flow.params
        for index, (_, state) in enumerate(states[0]["states"][-1]):
            actor = RolloutActor(setup, params, index, 1, ["red", "blue"], 1.0)
            assert actor.restore(0, state) == []
            captured.append(actor.capture())
        for name, host in setup.start_teams(2, None, role=Role(fed=True)).items():
            assert host.restore(checkpoint["teams"][name]) == []
            captured.append(host.capture(replays=True))
    assert arrays_in(raw_checkpoint(folder)["teams"]) <= arrays_in(captured)
    flow = format_1_values(raw_checkpoint(folder)["flow"])
    actors = [format_1_values(without_particles(state)) for state in flow["actors"]["states"]]
    assert arrays_in(flow | {"actors": actors}) <= arrays_in(captured)


def test_a_distributed_run_resumes_without_its_actors():
    unpack("distributed")
    result = resume("run", "flow.actors=0")
    assert "The flow continues without actors, traffic" in result.err
    assert result.summary["steps"] == 240
