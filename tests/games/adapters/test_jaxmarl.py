import os
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

import runner
from runner.config.imports import resolve
from runner.config.schedules import Constant
from runner.games.adapters.jaxmarl.game import RESET_BATCH, JaxMarl, JaxMarlParams
from runner.games.adapters.jaxmarl.startup import import_jaxmarl
from tests.fakes.harness import BRIEF, ROOT, eager, interrupted, refusal, resume, run, struck

CLIMB = "tests.fakes.jax_games:Climb"
COPIES = 7  # as in `check_game`, so that both use one compile
ALL = np.ones(COPIES, bool)
WAIT, UP, FALL = range(3)
SMAX_STOP = 4
STORM_STAY = 4


def opened(name, task=None, copies=COPIES, **args):
    return JaxMarl(copies, np.random.default_rng(0), JaxMarlParams(name, args, task, Constant(0)))


def random_actions(game, view, rng):
    group = game.spec.groups[0]
    return group.actions.sample(rng, view.acts.shape, view.legal)


def next_keys(game, count):
    return deepcopy(game.rng).integers(2**32, size=(count, 2), dtype=np.uint32)


def test_a_missing_jax_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    assert 'pip install ".[jaxmarl]"' in refusal("env=smax")


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("HeuristicEnemySMAX", {"num_allies": 2, "num_enemies": 2}),
        ("hanabi", {"num_agents": 3, "shuffle_player_order": True}),
        ("overcooked", {"max_steps": 25}),
    ],
    ids=["smax", "hanabi", "overcooked"],
)
@pytest.mark.more
def test_equal_keys_and_states_play_as_in_jaxmarls_own_step(name, args):
    game = opened(name, **args)
    import jax

    env = game.rules.family.env
    own_step = jax.jit(jax.vmap(env.step))
    rng = np.random.default_rng(1)

    def stacked(by_agent):
        return np.stack([by_agent[agent] for agent in env.agents], 1)

    view = game.reset(ALL)
    episodes = 0
    for _ in range(60):
        actions = random_actions(game, view, rng)
        by_agent = dict(zip(env.agents, actions.T, strict=True))
        results = own_step(next_keys(game, COPIES), game.position.game, by_agent)
        obs, _, rewards, dones, _ = jax.device_get(results)
        outcome = game.step(actions, ALL)
        going = ~outcome.done  # JaxMARL has reset the others
        assert (outcome.done == dones["__all__"]).all()
        assert (outcome.view.alive == ~stacked(dones))[going].all()
        np.testing.assert_allclose(outcome.reward, stacked(rewards), atol=1e-5)
        np.testing.assert_allclose(outcome.view.obs[going], stacked(obs)[going], atol=1e-5)
        if "world_state" in obs:
            np.testing.assert_allclose(outcome.view.state[going], obs["world_state"][going], 1e-5)
        episodes += outcome.done.sum()
        view = game.reset(outcome.done)
    assert episodes >= COPIES


@pytest.mark.more
def test_a_time_limit_is_told_from_an_ending_on_the_same_tick():
    game = opened(CLIMB, copies=3)
    rows = np.ones(3, bool)
    game.reset(rows)
    for _ in range(3):
        outcome = game.step(np.array([[UP, WAIT], [WAIT, WAIT], [WAIT, FALL]]), rows)
    assert outcome.done.all()
    assert outcome.terminated.tolist() == [[True, True], [False, False], [False, False]]
    assert (outcome.truncated == ~outcome.terminated).all()
    assert outcome.view.alive.tolist() == [[False, False], [True, True], [True, False]]
    assert outcome.view.obs[0, :, 0].tolist() == [3, 0]  # the final observation


@pytest.mark.more
def test_a_class_needs_no_base_and_may_keep_its_clock_in_any_tree():
    game = opened("tests.fakes.jax_games:Bare", copies=2)
    rows = np.ones(2, bool)
    assert game.reset(rows).legal is None
    game.step(np.array([[0], [0]]), rows)
    outcome = game.step(np.array([[0], [1]]), rows)
    assert outcome.truncated.tolist() == [[True], [False]]
    assert outcome.terminated.tolist() == [[False], [True]]


@pytest.mark.more
def test_the_switch_riddles_deadline_is_an_ending():
    game = opened("switch_riddle")
    game.reset(ALL)
    for _ in range(6):  # 4n - 6 days for n prisoners
        outcome = game.step(np.zeros((COPIES, 3), int), ALL)
    assert outcome.terminated.all() and not outcome.truncated.any()


@pytest.mark.more
def test_a_dead_agent_gets_a_legal_action_and_the_later_rewards():
    game = opened(CLIMB, copies=3)
    rows = np.ones(3, bool)
    game.reset(rows)
    outcome = game.step(np.full((3, 2), [UP, FALL]), rows)
    assert outcome.view.acts[0].tolist() == [True, False] and not outcome.terminated.any()
    outcome = game.step(np.full((3, 2), [UP, 0]), rows)  # 0 would bring it back
    assert outcome.view.acts[0].tolist() == [True, False]
    outcome = game.step(np.full((3, 2), [UP, 0]), rows)
    assert outcome.reward[0].tolist() == outcome.info["won"][0].tolist() == [1, 1]
    assert set(outcome.info) == {"won", "shaped_reward"}


@pytest.mark.more
def test_idle_copies_and_those_that_a_reset_leaves_out_stay_as_they_are():
    copies = 2 * RESET_BATCH + 3
    game = opened(CLIMB, copies=copies)
    rows = np.arange(copies) > 0
    first = game.reset(np.ones(copies, bool)).obs.copy()
    assert len(np.unique(first[:, 0, 1])) == copies
    stepped = game.step(np.full((copies, 2), UP), rows).view.obs.copy()
    assert (stepped[0] == first[0]).all() and (stepped[1:, :, 0] == 1).all()
    after = game.reset(np.arange(copies) > 1).obs
    assert (after[:2] == stepped[:2]).all() and (after[2:, :, 0] == 0).all()


@pytest.mark.more
def test_spaces_have_the_shapes_and_types_of_the_observations():
    spec = opened(CLIMB).spec
    assert spec.observation_space == spaces.Box(0, 9, (2,))
    assert spec.state_space == spaces.Box(-np.inf, np.inf, (2,))
    assert opened("overcooked", "cramped_room").spec.observation_space.shape == (4, 5, 26)
    assert opened("storm", num_agents=3).spec.observation_space["inventory"].shape == (5,)


@pytest.mark.parametrize("name", ["Climb", "Mixed"])
@pytest.mark.more
def test_a_users_class_passes_check_game(name):
    import_jaxmarl("test")
    assert runner.check_game(resolve(f"tests.fakes.jax_games:{name}", "game")) is None


@pytest.mark.more
@pytest.mark.more
def test_the_entities_of_smax_are_the_units_of_each_side():
    game = opened("SMAX", num_allies=2, num_enemies=3, map_width=4, map_height=4)
    view = game.reset(ALL)
    spec = game.spec
    units = view.state[0, spec.state_entities["units"].indices()]
    position, side = units[:, 1:3], units[:, -2]
    assert side.tolist() == [0, 0, 1, 1, 1]
    observations = [obs for group in spec.split(view.obs) for obs in group[0]]
    for unit, (agent, obs) in enumerate(zip(spec.agents, observations, strict=True)):
        is_ally = (side == side[unit]) & (np.arange(5) != unit)
        for name, seen in ("allies", is_ally), ("enemies", side != side[unit]):
            entities = obs[spec.entities[agent][name].indices()]
            offsets = (position[seen] - position[unit]) / 9  # in a marine's range of sight
            assert offsets.any()
            assert np.sort(entities[:, 1]) == pytest.approx(np.sort(offsets[:, 0]), abs=1e-5)


@pytest.mark.more
def test_smax_is_won_only_by_a_side_that_outlives_the_other():
    game = opened("HeuristicEnemySMAX", num_allies=2, num_enemies=2)
    game.reset(ALL)
    battle = game.position.game.state
    battle.unit_health[0, 1:] = 0  # an ally and both enemies
    battle.unit_health[1, :2] = 0
    battle.unit_health[2] = 0
    battle.unit_health[3, 0] = 0
    battle.step[[0, 3]] = 100
    outcome = game.step(np.full((COPIES, 2), SMAX_STOP), ALL)
    np.testing.assert_equal(outcome.info["won"][:5].T, [[1, 0, 0, 0, 0]] * 2)
    assert outcome.terminated[:5, 0].tolist() == [True, True, True, False, False]
    assert outcome.truncated[:5, 0].tolist() == [False, False, False, True, False]
    assert outcome.view.alive[3].tolist() == [False, True]
    assert outcome.reward[0].tolist() == [1, 1]


@pytest.mark.more
def test_in_hanabi_only_the_mover_acts_and_the_return_is_the_score():
    game = opened("hanabi", num_agents=3, shuffle_player_order=True)
    view = game.reset(ALL)
    assert list(game.spec.teams) == ["red"]
    returns, running = np.zeros((COPIES, 3)), ALL.copy()
    while running.any():
        assert (view.acts == ~view.legal[..., -1])[running].all()  # the others can only pass
        state = game.position.game
        # Play the oldest card if it fits, and else make the last legal hint or discard.
        card = state.player_hands[np.arange(COPIES), state.cur_player_idx.argmax(1), 0]
        fits = (card * (state.fireworks.sum(2, keepdims=True) == np.arange(5))).any((1, 2))
        others = view.legal * np.arange(1, view.legal.shape[-1] + 1)
        others[..., 1:10] = 0
        outcome = game.step(np.where(fits[:, None], 5, others.argmax(-1)), running)
        returns += outcome.reward * running[:, None]
        running &= ~outcome.done
        view = outcome.view
    assert (returns == game.position.game.score[:, None]).all() and returns.min() > 0


@pytest.mark.more
def test_teams_learn_from_the_shaped_reward_and_returns_leave_it_out():
    line = f"env=jaxmarl env.id={CLIMB} {eager('ippo')} {BRIEF} flow.envs=3 flow.test_episodes=3"
    plain, shaped = run(line), run(f"{line} env.shaping=1")
    assert plain.hashes != shaped.hashes
    assert shaped.curve("train/red/return") == shaped.curve("train/red/win_rate")
    assert shaped.test()["return"] == shaped.test()["win_rate"]


@pytest.mark.more
def test_an_interrupted_run_ends_as_an_unbroken_one():
    line = f"env=jaxmarl env.id={CLIMB} +env.args.max_steps=9 env.max_steps=7 {eager('mappo')}"
    whole = run(struck(line, "SIGTERM"))
    resumed = resume(interrupted(line))
    assert resumed.summary["teams"] == whole.summary["teams"]


@pytest.mark.parametrize(
    "game", ["smax env.task=3m", "overcooked env.task=coord_ring", "hanabi env.task=very_small"]
)
@pytest.mark.more
def test_each_preset_gives_a_video(game):
    flow = "flow=evaluate flow.envs=1 flow.test_episodes=1 flow.video=true"
    result = run(f"env={game} env.max_steps=4 team=random {flow}")
    (path,) = result.folder.glob("videos/*.gif")
    with Image.open(path) as video:
        assert video.n_frames > 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("env=smax env.task=2s3", "Did you mean 2s3z?"),
        ("env=overcooked env.task=crampedroom", "Did you mean cramped_room?"),
        ("env=hanabi env.task=6", "Choose from: 2, 3, 4, 5, small"),
        ("env=hanabi +env.args.num_agents=3", "env.task=2 sets num_agents"),
        ("env=smax +env.args.num_allies=3", "env.task=2s3z sets num_allies"),
        ("env=smax +env.args.walls=true", "unexpected keyword argument 'walls'"),
        ("env=jaxmarl env.id=hanaby", "Did you mean hanabi?"),
        ("env=jaxmarl env.id=coin_game env.task=a", "has no named tasks"),
        ("env=jaxmarl env.id=switch_riddle env.shaping=1", "env.shaping=1 needs the info"),
        ("env=jaxmarl env.id=tests.fakes.jax_games:Doubled", "Put its rules into `step_env`"),
    ],
)
@pytest.mark.more
def test_bad_input_is_refused(line, words):
    assert words in refusal(line)


@pytest.mark.more
def test_two_player_storm_plays_the_actions_that_it_is_given():
    game = opened("storm_2p")
    game.reset(ALL)
    before = game.position.game
    game.step(np.full((COPIES, 2), STORM_STAY), ALL)
    assert (game.position.game.red_pos == before.red_pos).all()
    assert (game.position.game.blue_pos == before.blue_pos).all()


@pytest.mark.more
def test_jax_is_imported_only_for_its_games_and_quietly():
    script = (
        "import io, sys\n"
        "from runner.games.adapters.jaxmarl import game\n"
        "assert 'jax' not in sys.modules\n"
        "errors = sys.stderr = io.StringIO()\n"
        "game.import_jaxmarl('test')\n"
        "assert sys.stderr is errors and not errors.getvalue()\n"
        "print(sys.modules['jax'].config.jax_platforms)"
    )
    environment = {name: value for name, value in os.environ.items() if "JAX" not in name}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
    assert output == b"cpu\n"
