"""A stored policy in a team of other agents, or among other numbers of entities."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces

import runner
from runner import Context, Entities, PaddedSequence, Spec, View
from runner.config.imports import resolve
from runner.config.options import TeamOptions
from runner.config.params import Section, build
from runner.core.errors import InputError
from runner.populations.mixture import mixture_snapshot
from runner.state.snapshot import Snapshot
from tests.fakes.harness import MODEL_BASED, defaults, eager, refusal, run

TINY = "flow.envs=2 flow.steps=40 flow.test_episodes=0 flow.test_every=0 flow.checkpoint_every=0"
PLAY = "flow=evaluate team=saved flow.test_episodes=2 flow.envs=2"
ACTIONS = spaces.Box(-100, 100, (2,))  # so that an action shows any change of the weights


@pytest.fixture(autouse=True)
def one_thread():
    """As in a run. With more, tiny networks take far longer to make."""
    torch.set_num_threads(1)


def box(size, bound=np.inf):
    return spaces.Box(-bound, bound, (size,))


def team_of(agents, space=None, prefix="a", **entities):
    ids = [f"{prefix}{index}" for index in range(agents)]
    observations = dict.fromkeys(ids, box(4) if space is None else space)
    return Spec(observations, dict.fromkeys(ids, ACTIONS), entities=dict.fromkeys(ids, entities))


def among(agents, foes, friends=1, **keys):
    """Two numbers of its own, and two for each foe and friend."""
    return team_of(
        agents,
        box(2 + 2 * (foes + friends)),
        foes=Entities(start=2, count=foes, size=2, **keys),
        friends=Entities(start=2 + 2 * foes, count=friends, size=2),
    )


def learner(spec, option="ippo", learn=False, **keys):
    options, params = Section("team", defaults(option) | keys).take(TeamOptions)
    context = Context("red", spec, 1, np.random.default_rng(0), learn=learn)
    return build(resolve(options.algorithm, "team"), params, context=context), options, params


def stored(spec, option="ippo", learn=False, **keys):
    """A policy whose weights are all random."""
    team, options, params = learner(spec, option, learn, **keys)
    rng = np.random.default_rng(1)
    weights = {
        name: np.ones_like(array) if name.endswith("scale") else rng.normal(0, 0.2, array.shape)
        for name, array in team.weights().items()
    }
    return Snapshot(options.algorithm, params.values, weights, "greedy", spec.describe())


def actions(snapshot, spec, obs):
    """After two ticks, in which all agents of a group see `obs`."""
    team = snapshot.restore(Context("red", spec, 1, np.random.default_rng(0)))
    by_group = zip(spec.groups, spec.split(obs), strict=True)
    obs = spec.join([np.tile(np.float32(row), (1, len(g.agents), 1)) for g, row in by_group])
    acts = np.ones((1, len(spec.agents)), bool)
    for first in True, False:
        chosen = team.act(View(obs, acts, acts, None, None, np.array([first])))
    return spec.join([group_actions[0] for group_actions in spec.split(chosen)])


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"hidden": []},
        {"recurrent": True, "encoder": "attention"},
        {"share": "none", "recurrent": True, "encoder": "deep_sets"},
    ],
    ids=["ids", "no_layers", "encoder", "unshared"],
)
@pytest.mark.parametrize(("before", "after"), [(3, 5), (3, 2), (3, 1), (1, 3)])
@pytest.mark.make_test("3-5-ids", "3-1-encoder", "1-3-ids", "3-5-unshared")
def test_each_agent_acts_as_the_stored_agent_in_its_place(keys, before, after):
    policy, obs = stored(among(before, 1), **keys), np.arange(6) / 6
    expected = actions(policy, among(before, 1), obs)
    assert len(np.unique(expected, axis=0)) == before
    chosen = actions(policy, among(after, 1), obs)
    assert chosen == pytest.approx(expected[np.arange(after) % before], rel=1e-4)


def test_an_encoder_reads_any_number_of_entities():
    policy = stored(among(2, foes=1, friends=2), encoder="deep_sets")
    expected = actions(policy, among(2, 1, 2), [1, 2, 3, 4, 5, 6, 0, 0])
    larger = actions(policy, among(2, 3, 1), [1, 2, 0, 0, 3, 4, 0, 0, 5, 6])
    same_size = actions(policy, among(2, 2, 1), [1, 2, 0, 0, 3, 4, 5, 6])
    assert larger == pytest.approx(expected, rel=1e-4)
    assert same_size == pytest.approx(expected, rel=1e-4)
    assert "it sees 3 foes, not 1" in policy.describe_transfer(among(2, 3, 1))


def test_groups_take_the_roles_whose_spaces_fit():
    def mixed(**sizes):
        return Spec({a: box(size) for a, size in sizes.items()}, dict.fromkeys(sizes, ACTIONS))

    policy = stored(mixed(scout=1, tank=2))
    scout, tank = actions(policy, mixed(scout=1, tank=2), [[1], [2, 3]])
    tanks, scouts = actions(policy, mixed(x=2, y=1, z=1), [[2, 3], [1]])
    assert tanks == pytest.approx(tank) and scouts == pytest.approx(scout[[0, 0]])
    assert actions(policy, mixed(x=2), [2, 3]) == pytest.approx(tank)
    assert policy.describe_transfer(mixed(x=2)) == "x as tank; nobody takes the role of scout"


def test_a_mixture_holds_members_of_different_sizes():
    small, large = stored(team_of(2)), stored(team_of(3), share="none")
    for member, chances in (small, [1, 1e-12]), (large, [1e-12, 1]):
        mixture = mixture_snapshot([small, large], np.array(chances), "greedy")
        expected = actions(member, team_of(5), [1, 2, 3, 4])
        assert actions(mixture, team_of(5), [1, 2, 3, 4]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("option", "keys"), [("mat", {"width": 4}), ("ippo", {"communication": "attention"})]
)
def test_agents_that_act_together_can_be_more(option, keys):
    policy = stored(team_of(2), option, **keys)
    assert np.isfinite(actions(policy, team_of(4), [1, 2, 3, 4])).all()


def test_other_bounds_and_padding_fit_and_are_told():
    policy, wider = stored(team_of(1, box(2, 1)), normalize="bounds"), team_of(1, box(2, 5))
    assert actions(policy, wider, [1, 0]) == pytest.approx(
        actions(policy, team_of(1, box(2, 1)), [1, 0])
    )
    assert "other bounds" in policy.describe_transfer(wider)
    policy, longer = (
        stored(team_of(1, PaddedSequence(box(2), 2))),
        team_of(1, PaddedSequence(box(2), 5)),
    )
    policy.restore(Context("red", longer, 1, np.random.default_rng(0)))
    assert "another number of items" in policy.describe_transfer(longer)


def test_counts_that_have_become_flags_are_scaled_as_in_training():
    counts, flags = (team_of(1, spaces.Box(0, high, (2,), int)) for high in (5, 1))
    policy = stored(counts)
    assert actions(policy, flags, [1, 0]) == pytest.approx(actions(policy, counts, [1, 0]))


def sequence(size):
    return team_of(1, PaddedSequence(box(2), size))


@pytest.mark.parametrize(
    ("before", "after", "keys", "words"),
    [
        (among(1, 1, 2), among(1, 2, 1), {}, "It saw 1 foes.*team.encoder=deep_sets"),
        (among(1, 1, numbered=True), among(1, 2, numbered=True), {"encoder": "gnn"}, "numbered"),
        (among(1, 0, 1), among(1, 1, 0), {"encoder": "gnn"}, "without slots"),
        (team_of(1), team_of(1, box(6)), {}, "env.obs_entities"),
        (sequence(2), sequence(3), {"encoder": "none"}, "team.encoder=auto"),
        (team_of(1, box(2, 1)), team_of(1, box(2, 2)), {"bins": 3}, "team.bins=0"),
        (team_of(1), replace(team_of(1), action_spaces={"a0": box(3)}), {}, "actions differ"),
        (team_of(2), team_of(3), {"network": "tests.state.test_transfer:Body"}, "agent_id=false"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_key_that_would_help(before, after, keys, words):
    with pytest.raises(InputError, match=words):
        stored(before, **keys).restore(Context("red", after, 1, np.random.default_rng(0)))


class Body(torch.nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs, 3)


class Table:
    """A user's team, with a row of weights for each agent or one for all."""

    def __init__(self, context, shared):
        self.table = np.zeros((1 if shared else len(context.spec.agents), 2))

    def act(self, view):
        return np.broadcast_to(self.table, (*view.acts.shape, 2))

    def weights(self):
        return {"table": self.table}

    def load_weights(self, weights):
        self.table = weights["table"]


def test_a_users_weights_load_if_they_have_the_shapes_that_it_needs():
    def table(shared, rows):
        weights = {"table": np.ones((rows, 2))}
        groups = team_of(2).describe()
        return Snapshot(f"{__name__}:Table", {"shared": shared}, weights, "greedy", groups)

    assert actions(table(True, 1), team_of(3), [0] * 4).tolist() == [[1, 1]] * 3
    with pytest.raises(InputError, match="other shapes"):
        actions(table(False, 2), team_of(3), [0] * 4)


def test_a_learner_keeps_a_critic_that_fits_and_begins_another_afresh(caplog):
    policy, (team, *_) = stored(team_of(2), learn=True), learner(team_of(3), learn=True)
    policy.load_into(team, team_of(3))
    head = next(name for name in policy.weights if "critics" in name and "head.weight" in name)
    assert team.weights()[head] == pytest.approx(policy.weights[head])
    assert not caplog.text
    policy, (team, *_) = stored(team_of(2), "mappo", True), learner(team_of(3), "mappo", True)
    policy.load_into(team, team_of(3))
    assert "its critics do not fit" in caplog.text


@pytest.mark.parametrize(("option", "encoder"), [("mappo", "auto"), ("ippo", "deep_sets")])
@pytest.mark.make_test("mappo-auto")
def test_skirmish_goes_from_3_agents_to_5_and_20(option, encoder):
    line = f"env=skirmish team={option} team.encoder={encoder} team.rollout=8 {TINY}"
    three = run(f"{line} env.agents=3").folder
    five = run(f"{line} env.agents=5 team.load={three}")
    assert (
        "Transfer to blue: blue_0 to blue_4 play by the one network of blue_0 to blue_2" in five.out
    )
    assert "afresh" not in five.err
    assert "red_0 to red_19 play" in run(f"{PLAY} team.load={five.folder} env.agents=20").out


@pytest.mark.more
def test_tournaments_and_pools_take_players_of_other_sizes():
    game = "env=skirmish use_tuned=false env.ticks=4"
    two = run(f"{game} env.agents=2 {eager('ippo')} {TINY}").folder
    game += " env.agents=3"
    result = run(f"{game} flow=tournament flow.players=[{two},random] flow.test_episodes=1")
    assert "to red: red_0 as red_0, red_1 as red_1, red_2 as red_0" in result.out
    league = f"{game} {eager('ippo')} {TINY} flow.members=[{two}] flow.match_episodes=1"
    run(f"{league} flow=self_play")
    mixed = run(f"{league} flow=psro flow.oracle_steps=16 solver@flow.solver=uniform").folder
    assert "red_3 as red_0" in run(f"{PLAY} team.load={mixed} env.agents=4").out
    assert len(runner.load_policy(mixed, "red").agents) == 3


@pytest.mark.more
@pytest.mark.parametrize("option", ["qmix", "maddpg", "nfsp", "happo", "dyna"])
def test_a_learner_trains_on_among_more_agents_and_entities(option):
    encoder = "team.learner.encoder" if option in MODEL_BASED else "team.encoder"
    continuous = " env.continuous=true" if option in ("dyna", "maddpg") else ""
    line = f"env=spread{continuous} {eager(option)} {encoder}=deep_sets {TINY}"
    two = run(f"{line} env.agents=2").folder
    assert "it sees 3 landmarks, not 2" in run(f"{line} team.load={two}").out


@pytest.mark.more
def test_a_policy_of_another_game_with_the_same_spaces_is_pointed_out():
    play = f"{PLAY} team.load={run(f'env=climbing team=ippo {TINY}').folder}"
    assert "another game" not in run(play).out
    assert "another game (climbing)" in run(f"{play} env=penalty").out


@pytest.mark.more
def test_a_plain_network_is_refused_other_entities():
    two = run(f"env=spread env.agents=2 team=ippo {TINY}").folder
    message = refusal(f"{PLAY} team.load={two} env.agents=3")
    assert "is for 2 agents" in message and "team.encoder=deep_sets" in message
