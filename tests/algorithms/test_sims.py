"""SIMS correlates a team's actions, over its agents and over the steps of an episode."""

import math
from collections import Counter

import numpy as np
import pytest
import torch

import runner
from runner.algorithms.sims import sims_loss
from runner.core.view import View
from tests.fakes.batches import constant_outputs
from tests.fakes.harness import BRIEF, refusal, run, train, zoo

SIGNAL = "env=signal env.signal=null team=sims"
FAST = (
    "team=sims team.hidden=[16] team.lr=0.01 team.average_lr.start=0.02 team.anticipation=0.3 "
    "team.target_every=1 team.replay=1500 flow.test_every=0 flow.test_episodes=1"
)


def test_the_loss_by_hand():
    mu = torch.tensor([0.25, 0.75])
    probability = torch.tensor([[0.8, 0.2], [0.1, 0.5]])  # by episode and signal
    entropy = torch.tensor([[1.0, 2.0], [3.0, 6.0]])
    loss = sims_loss(mu.log(), probability.log(), entropy, beta=0.1)
    assert loss.item() == pytest.approx(-(math.log(0.35) + math.log(0.4)) / 2 + 0.1 * 3)


def with_two_signals(line, steps=4):
    """A team with mu = (0.25, 0.75), whose agents then take action 0 with 0.9 and with 0.2."""
    team = train(f"{line} team.signals=2 {BRIEF} flow.steps={steps}")["red"]
    team.average.mu_logits.data[:] = torch.tensor([0.25, 0.75]).log()
    (actor,) = team.average.actors
    unused = [0.0] * (actor.actions.width - 2)
    logits = [math.log(0.9), math.log(0.1), *unused, math.log(0.2), math.log(0.8), *unused]
    constant_outputs(actor.network, logits)
    return team


def test_the_likelihood_is_a_product_over_the_steps_and_the_living_agents():
    """Two agents take three actions in two steps, and their third choice is masked."""
    keys = "team=sims team.anticipation=1 team.epsilon=0 team.purity=0.5"
    team = with_two_signals(f"{zoo('Mortals', lives=[1, 2])} {keys}", steps=8)
    ((_, discrete),) = team.reservoirs[0].rows
    discrete[:8, :, 0] = [[0, 0], [0, 1]] * 4  # the third is a dead agent's
    likelihood = 0.25 * 0.9 * 0.9 * 0.1 + 0.75 * 0.2 * 0.2 * 0.8
    entropy = 3 * (0.325083 + 0.500402) / 2
    per_decision = (-math.log(likelihood) + 0.5 * entropy) / 2
    assert team.supervised_loss(None).item() == pytest.approx(per_decision, rel=1e-5)


def test_a_signal_is_drawn_from_mu_and_holds_until_its_episode_ends():
    policy, rng = with_two_signals(SIGNAL).policy(), np.random.default_rng(0)
    acts, first = np.ones((4000, 2), bool), np.arange(4000) < 2000
    view = View(np.zeros((4000, 2, 7), np.float32), acts, acts, first=first)
    actions, memory = policy.act(view, None, rng, "sample")
    signal = memory[0]
    assert signal.mean() == pytest.approx(0.75, abs=0.03)
    assert actions[signal == 0].mean() == pytest.approx(0.1, abs=0.03)
    assert actions[signal == 1].mean() == pytest.approx(0.8, abs=0.03)
    is_kept = policy.act(view, memory, rng, "sample").memory[0] == signal
    assert is_kept[~first].all()
    assert is_kept[first].mean() == pytest.approx(0.25**2 + 0.75**2, abs=0.04)
    assert policy.act(view, None, rng, "greedy").actions.all()


def test_the_members_of_its_policy_are_its_signals():
    policy = with_two_signals(SIGNAL).policy()
    acts = np.ones((1, 2), bool)
    view = View(np.zeros((1, 2, 7), np.float32), acts, acts, first=acts[:, 0])
    mu, members = zip(*policy.members("sample"), strict=True)
    lefts = [member.probabilities(view, None, "sample")[0, :, 0] for member in members]
    assert mu == pytest.approx([0.25, 0.75])
    assert np.ravel(lefts) == pytest.approx([0.9, 0.9, 0.2, 0.2])
    assert [probability for probability, _ in policy.members("greedy")] == [1]


@pytest.mark.parametrize(
    ("payoffs", "share"),
    [
        pytest.param("[[8,-12,-12],[-12,0,0],[-12,0,0]]", "none", id="unshared"),
        pytest.param("[[8,-12,-12,-12],[-12,0,0,0],[-12,0,0,0]]", "group", id="two_groups"),
    ],
)
@pytest.mark.make_test("two_groups")
def test_by_seeing_each_others_actions_agents_find_what_a_sum_of_values_misses(payoffs, share):
    line = f"env=matrix env.payoffs={payoffs} {FAST} team.share={share} team.epsilon=0.7"
    sizes = "team.anticipation=1 team.updates_per_step=0.02 flow.envs=50 flow.steps=8000"
    assert run(f"{line} {sizes} team.test_mode=greedy").test()["return"] == 8


@pytest.mark.more
def test_it_guarantees_far_more_than_independent_agents_can():
    """They can guarantee 12.06, and the optimum is 22.5."""
    sizes = "team.updates_per_step=0.004 team.batch=256 flow.envs=250 flow.steps=100000"
    assert -run(f"{SIGNAL} {FAST} {sizes}").test("blue")["best_response"] > 17


@pytest.mark.more
def test_a_stored_policy_correlates_the_turns_of_an_episode():
    """Independent picks can guarantee 0.21, and the optimum is 0.75."""
    game = f"{zoo('Pact')} 'env.teams={{red:[A,B],blue:[C]}}'"
    sizes = "team.updates_per_step=0.008 team.batch=256 flow.envs=128 flow.steps=64000"
    # To switch sides, the best response must try three picks in a row, and not forget them.
    sizes += " team.epsilon=0.4 team.replay=6000"
    policy = runner.load_policy(run(f"{game} {FAST} {sizes}").folder, team="red")
    picks = Counter()
    for _ in range(500):
        policy.reset()
        turns = [("A", 0), ("B", 1), ("A", 3)]
        picks[tuple(policy.act({agent: np.float32([time])})[agent] for agent, time in turns)] += 1
    # A run this short is noisy: three seeds give 0.45, 0.58 and 0.60.
    assert min(3 * picks[0, 0, 0], picks[1, 1, 1]) / 500 > 0.35


@pytest.mark.more
def test_it_passes_the_checks_of_a_team():
    runner.check_team("sims", warmup=16, batch=16, hidden=[8], recurrent=True, anticipation=0.5)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("env=spread team=sims team.mixer=qmix", "team.mixer"),
        ("env=kuhn team=sims team.learn_from_others=true", "learns from its own play"),
        ("env=kuhn team=sims team.recording=somewhere", "learns from its own play"),
        ("env=pendulum team=sims", "needs discrete actions"),
        ("env=cartpole team=dyna team@team.learner=sims", "needs whole episodes"),
    ],
    ids=["mixer", "others", "recording", "continuous", "dyna"],
)
def test_what_it_cannot_learn_from_is_refused(line, reason):
    assert reason in refusal(line)
