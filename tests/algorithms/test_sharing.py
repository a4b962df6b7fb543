"""`share=team`: the groups of a team have the same inner layers, in each network that it has."""

import pytest

from runner.learn import Optimizer
from runner.nets import Network
from tests.fakes.harness import BRIEF, FAMILIES, IMITATORS, eager, ready, run, train, zoo

GAME = zoo("Namers")
SHARED = "team.share=team team.lr=3e-3 flow.envs=8 flow.test_every=0 flow.test_episodes=40"


def stored_return(folder):
    return run(f"flow=evaluate team=saved team.load={folder} flow.test_episodes=40").test()[
        "return"
    ]


@pytest.mark.parametrize("learner", [*FAMILIES, "dqn", "masac"])
@pytest.mark.more
def test_every_group_learns_and_so_does_the_stored_policy(learner):
    trained = run(f"{GAME} {eager(learner)} {SHARED} flow.steps=1000")
    assert trained.test()["return"] == stored_return(trained.folder) == 1


@pytest.mark.more
def test_every_group_is_cloned():
    teacher = run(f"{GAME} {eager('dqn')} {SHARED} flow.steps=1000").folder
    shown = run(f"flow=evaluate team=saved team.load={teacher} flow.record=true").folder
    clone = run(f"{GAME} team=bc team.recording={shown} {SHARED} flow.steps=600")
    assert clone.test()["return"] == stored_return(clone.folder) == 1


# HAPPO's agents have an optimiser each.
@pytest.mark.parametrize("learner", [name for name in FAMILIES + IMITATORS if name != "happo"])
@pytest.mark.make_test("nfsp")
def test_a_shared_layer_is_optimised_once_and_by_the_losses_of_all_groups(learner):
    team = train(f"{ready(learner, GAME)} team.share=team {BRIEF} flow.steps=80")["red"]
    for owner in (team.networks, getattr(team, "target_networks", None) or {}):
        for module in dict(owner).values():
            networks = [part for part in module.modules() if type(part) is Network]
            if len(networks) > 1:
                assert 2 * len({network.body.layers[1] for network in networks}) == len(networks)

    steps = {}
    for optimizer in (part for part in vars(team).values() if isinstance(part, Optimizer)):
        for weights, count in zip(optimizer.parameters, optimizer.steps, strict=True):
            assert weights not in steps
            steps[weights] = count
    networks = [actor.network for actor in getattr(team, "average", team.live_policy).actors]
    own = [steps[network.head.weight] for network in networks]
    takes_groups_together = learner in IMITATORS or team.joint
    shared = steps[networks[0].body.layers[1].weight]
    assert min(own) > 0 and shared == (own[0] if takes_groups_together else sum(own))


@pytest.mark.parametrize("critic_hidden", ["[8]", "[8,8,8]"])
def test_critics_of_another_depth_than_the_actors_share_all_their_inner_layers(critic_hidden):
    keys = f"team.share=team team.hidden=[8,8] team.critic_hidden={critic_hidden}"
    team = train(f"{GAME} {eager('ippo')} {keys} {BRIEF} flow.steps=8")["red"]
    first, second = (critic.network.body.layers for critic in team.critic.groups)
    assert first[0] is not second[0]
    assert list(first[1:]) == list(second[1:])
