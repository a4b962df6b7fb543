"""Learners with encoders of entities."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces

import runner
from runner.core.errors import ParamError
from runner.core.image_parts import Reading
from runner.core.observations import Encoded
from runner.core.spec import with_stored_entities
from runner.data.encoder import ObservationEncoder, Seen
from runner.engine.hosts.frozen_team import FrozenTeam
from runner.learn.batch import Batch, GroupRows
from runner.learn.entity_checks import check_declarations
from runner.nets import Network
from runner.nets.encoders import ENCODERS, SetEncoder
from runner.populations.mixture import flatten_mixture, mixture_snapshot
from runner.storage.policies import find_policy
from tests.fakes.games import Anything
from tests.fakes.harness import (
    BRIEF,
    FAMILIES,
    ROOT,
    eager,
    gym,
    interrupted,
    ready,
    refusal,
    resume,
    run,
    struck,
    train,
    zoo,
)

TINY = f"{BRIEF} flow.steps=48 flow.test_episodes=1 env.max_steps=6"
UNTRAINED = f"{BRIEF} flow.steps=4 flow.test_episodes=0"
TOWN = "env=pettingzoo env.id=tests.fakes.varying_games:Town env.max_entities=8 env.max_edges=8"
EXAMPLE = f"env=gymnasium env.id={ROOT}/docs/examples/my_entities.py"
SHORT = "flow.envs=8 flow.test_every=0 flow.test_episodes=50 team.rollout=32 team.lr=3e-3"
PAIRS = "env.obs_entities={pairs:{start:4,count:4,size:2}}"


@pytest.mark.parametrize(
    ("game", "encoder", "keys", "is_solved"),
    [
        ("Ring", "auto", "flow.steps=40000 flow.test_every=0 seed=1", True),
        ("Ring", "deep_sets", f"{SHORT} flow.steps=6000", False),
        *(("Marked", encoder, f"{SHORT} flow.steps=4000", True) for encoder in ENCODERS),
    ],
    ids=["graph", "without_edges", *ENCODERS],
)
@pytest.mark.make_test("attention")
def test_a_hidden_bit_is_found(game, encoder, keys, is_solved):
    line = f"{EXAMPLE}:{game} team=ippo team.encoder={encoder}"
    result = run(f"{line} {keys}")
    assert result.test()["return"] == pytest.approx(10 if is_solved else 5, abs=1)
    assert ("ignores the edges" in result.out) != is_solved


VARIANTS = {
    "padded": f"{TOWN} team.recurrent=true",
    "groups": "env=tag env.chasers=2 env.teams=one team.encoder=concentration team.share=none",
    "deaths": "env=skirmish env.agents=2 env.health=1 team.encoder=gnn",
    "stateless": "env=lbf use_tuned=false team.encoder=deep_sets team.bins=3 team.hidden=[8]",
    "turns": "env=courier env.robots=2 team.encoder=attention",
}


@pytest.mark.parametrize(
    ("learner", "variant"),
    [
        *((learner, "stateless") for learner in FAMILIES),
        ("maddpg", "padded"),
        ("qmix", "padded"),
        ("mappo", "groups"),
        ("masac", "deaths"),
        ("ippo", "turns"),
    ],
)
@pytest.mark.more
def test_every_encoder_of_a_team_learns_on_a_gpu(learner, variant, gpu):
    def weights(keys):
        line = f"{eager(learner)} {VARIANTS[variant]} {TINY} device=cuda {keys}"
        networks = train(line)["red"].networks.modules()
        return [
            weight.detach().cpu()
            for encoder in networks
            if isinstance(encoder, SetEncoder)
            for name, weight in encoder.named_parameters()
            if name.endswith("embed.weight")
        ]

    before, after = weights("flow.steps=4"), weights("flow.steps=64")
    assert before
    assert not any(map(torch.equal, before, after))


@pytest.mark.more
def test_cloning_takes_an_encoder():
    result = run(f"{ready('bc', 'env=spread')} team.encoder=attention {BRIEF}")
    assert "landmarks as up to 3 entities by attention" in result.out


@pytest.mark.more
def test_sets_lie_beside_images_and_plain_features():
    things = spaces.Sequence(spaces.Dict(kind=spaces.Discrete(3), at=spaces.Box(0, 1, (2,))))
    seen = spaces.Dict(
        map=spaces.Box(0, 255, (9, 9), np.uint8), own=spaces.Discrete(2), near=things
    )
    Anything.SPACES = seen, spaces.Discrete(2)
    for keys in "", "team.encoder=gnn":
        result = run(f"{zoo('Anything')} {eager('mappo')} {TINY} {keys}")
        assert "map as an image 1x9x9, own as 2 one-hot choices, near as up to 64" in result.out
        assert result.last("train/red/updates")


@pytest.mark.parametrize(
    ("line", "small", "large"),
    [
        ("env=spread team=mappo", "env.agents=2", "env.agents=5"),
        ("env=skirmish team=mappo", "env.agents=5", "env.agents=20"),
        ("env=lbf team=mappo", "env.task=8x8-2p-2f", "env.task=9x9-4p-3f"),
        ("env=tag team=maddpg", "env.chasers=2", "env.chasers=4"),
        ("env=lbf team=masac", "env.task=8x8-2p-2f", "env.task=9x9-4p-3f"),
    ],
    ids=["state", "skirmish", "teammates", "actions", "masac"],
)
@pytest.mark.make_test("teammates")
def test_no_weight_depends_on_the_size_of_the_team(line, small, large):
    def shapes(size):
        keys = f"team.encoder=concentration team.agent_id=false {UNTRAINED}"
        weights = train(f"{line} {size} {keys}")["red"].weights()
        return {name: weight.shape for name, weight in weights.items()}

    assert shapes(small) == shapes(large)


def test_a_q_critics_teammates_are_the_others_that_act_with_their_actions():
    line = f"env=spread team=maddpg team.critic_encoder=attention {UNTRAINED}"
    team = train(line)["red"]
    assert team.actors[0].network.encoder is None
    obs = torch.arange(1.0, 4).view(1, 3, 1)
    seen = Seen(Encoded(obs), None, None, acts=torch.tensor([[True, False, True]]))
    batch = Batch([GroupRows(0, torch.arange(3)[None], seen)])
    joint_action = torch.eye(5)[[4, 3, 2]].view(1, 15)
    features = team.networks["critics"].teammates.features(batch, 0, joint_action)
    first, absent, third = [1, 0, 0, 0, 0, 1, 1], [0] * 7, [3, 0, 0, 1, 0, 0, 1]
    assert features.view(3, 3, 7).tolist() == [
        [absent, absent, third],
        [first, absent, third],
        [first, absent, absent],
    ]


@pytest.mark.more
def test_declared_entities_have_no_effect_by_default():
    line = f"env=spread {eager('mappo')} {TINY}"
    assert run(line).hashes == run(f"{line} env.obs_entities={{}} env.state_entities={{}}").hashes
    networks = train(f"{line} team.encoder=gnn team.critic_encoder=none")["red"].networks.modules()
    assert [part.encoder is None for part in networks if isinstance(part, Network)] == [False, True]


@pytest.mark.more
def test_a_stored_policy_keeps_its_own_entities():
    line = f"env=spread {eager('ippo')} team.encoder=attention {TINY}"
    trained = run(f"{line} {PAIRS}").folder
    play = f"flow=evaluate team=saved team.load={trained} flow.test_episodes=4 env=spread"
    assert run(play).test()["return"] == run(f"{play} {PAIRS}").test()["return"]
    assert "learned with other entities" in refusal(f"{line} team.load={trained}")

    policy, rng = runner.load_policy(trained), np.random.default_rng(0)
    for obs in rng.normal(size=(20, 18)).astype(np.float32):
        swapped = obs[[0, 1, 2, 3, 10, 11, 6, 7, 8, 9, 4, 5, *range(12, 18)]]
        assert policy.act({"agent_0": obs}) == policy.act({"agent_0": swapped})

    members = [find_policy(str(f), "red", "last", "").snapshot for f in (trained, run(line).folder)]
    mixture = mixture_snapshot(members, np.array([0.5, 0.5]), "sample")
    assert [m.groups for _, m in flatten_mixture(mixture)] == [m.groups for m in members]
    recipe = SimpleNamespace(spec=with_stored_entities(policy.spec, members[1].groups))
    assert FrozenTeam.of(recipe, members[0]).snapshot().groups == members[0].groups


@pytest.mark.more
@pytest.mark.parametrize(
    "line",
    [
        f"{TOWN} {eager('qmix')}",
        f"env=spread {eager('mappo')} team.encoder=concentration env.signal=red env.max_steps=6",
    ],
    ids=["graph", "signal"],
)
def test_a_run_with_an_encoder_resumes_exactly(line):
    assert run(struck(line, "SIGTERM")).hashes == resume(interrupted(line)).hashes


@pytest.mark.more
def test_a_pool_plays_policies_with_encoders():
    line = f"env=skirmish env.agents=2 {eager('ippo')} team.encoder=deep_sets flow=self_play"
    assert run(f"{line} {TINY} flow.match_episodes=1").last("train/red/updates")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "env=two_step team.encoder=gnn",
            "team.encoder=gnn needs entities, and this team observes",
        ),
        ("env=two_step team.critic_encoder=gnn", "team.critic_encoder=gnn needs entities"),
        ("env=spread team.encoder=attention team.encoder_width=6", "multiple of attention's 4"),
        (
            "env=spread env.obs_entities={x:{count:10,size:2}}",
            "env.obs_entities.x ends at 0 + 10 x 2",
        ),
        ("env=spread env.obs_entities={x:{count:1,sise:2}}", "Did you mean size?"),
        ("env=spread env.obs_entities={x:{count:1,size:2,agents:wolf}}", "matches no agent"),
        ("env=tag env.obs_entities={x:{count:8,size:2}}", "That is for agent_0"),
        ("env=lbf env.state_entities={x:{count:1,size:2}}", "needs a global state"),
        (
            "env=spread team.encoder=gnn env.obs_entities={x:{count:1,size:2,agents:agent_1}}",
            "needs the same entities for agents with equal spaces",
        ),
        (f"{gym('Spot')} team.encoder=gnn {PAIRS}", "finds the entities pairs in an image"),
        ("env=two_step team=happo team.critic_encoder=gnn", "critic_encoder=gnn needs entities"),
        (
            "env=two_step team=sac team.communication=mean team.critic_encoder=gnn",
            "critic_encoder=gnn needs entities",
        ),
    ],
    ids=range(12),
)
@pytest.mark.make_test("0", "1", "3", "8", "10")
def test_what_cannot_be_encoded_is_refused(line, message):
    assert message in refusal(line)


def test_the_keys_of_another_encoder_are_reported():
    keys = "team.encoder=deep_sets team.encoder_width=8 team.encoder_top_k=2 team.encoder_rounds=1"
    warnings = run(f"env=spread {keys} {PAIRS} {UNTRAINED}").err
    assert "encoder=concentration" in warnings
    assert "encoder=gnn" in warnings
    assert "encoder_width" not in warnings
    assert "entities" not in warnings


def test_entities_that_no_encoder_reads_are_reported():
    assert "env.obs_entities has no effect" in run(f"env=spread {PAIRS} {UNTRAINED}").err


def test_an_encoder_takes_no_layer_norm_and_a_sequence_is_no_image():
    keys = "team.hidden=[] team.layer_norm=true team.activation=relu team.read_as=image"
    warnings = run(f"{EXAMPLE}:Marked team=ippo {keys} {UNTRAINED}").err
    assert "team.layer_norm has no effect" in warnings
    assert "team.read_as has no effect" in warnings
    assert "team.activation" not in warnings


def test_with_no_encoder_a_mixer_has_none_either():
    networks = train(f"{TOWN} team=qmix team.encoder=none {UNTRAINED}")["red"].networks
    assert not any(isinstance(part, SetEncoder) for part in networks.modules())


def test_entities_in_an_image_of_the_state_are_refused():
    spec = runner.Spec(
        {"bot": spaces.Discrete(2)},
        {"bot": spaces.Discrete(2)},
        state_space=spaces.Box(0, 255, (9, 9), np.uint8),
        state_entities={"rows": runner.Entities(count=9, size=9)},
    )
    with pytest.raises(ParamError, match="finds the entities rows in an image"):
        check_declarations(ObservationEncoder(spec, Reading(), "central"), "critic_encoder")
