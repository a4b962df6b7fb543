from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces

from runner import Context, Spec, View
from runner.algorithms.q_learning import QLearning, q_target
from runner.core.actions import ActionCodec
from runner.core.options import TeamOptions
from runner.core.params import Section, build
from runner.nets.distribution import Table
from tests.fakes.harness import compose, eager, gym, run

DISCOUNT = torch.tensor([0.9])


def test_the_target_ignores_illegal_actions():
    table = Table(ActionCodec(spaces.Discrete(2)))
    values = table(torch.tensor([[1.0, 100]]), torch.tensor([[True, False]]))
    assert q_target(torch.zeros(1), DISCOUNT, values, values).item() == pytest.approx(0.9)


def test_in_a_double_target_one_network_chooses_and_the_other_judges():
    chooser, judge = torch.tensor([[[5.0, 1]]]), torch.tensor([[[2.0, 7]]])
    assert q_target(torch.ones(1), DISCOUNT, chooser, judge).item() == pytest.approx(2.8)


@pytest.mark.parametrize(
    ("epsilon", "chances"), [(0, [0, 1, 0]), (0.5, [0, 0.75, 0.25]), (1, [0, 0.5, 0.5])]
)
def test_an_illegal_action_is_never_drawn_though_it_has_the_highest_value(epsilon, chances):
    spec = Spec({"a": spaces.Box(0, 1, (1,))}, {"a": spaces.Discrete(3)}, masked=True)
    rng, every = np.random.default_rng(0), np.ones((4000, 1), bool)
    _, params = Section(
        "", compose(f"team=dqn team.epsilon={epsilon} team.duelling=false")["team"]
    ).take(TeamOptions)
    policy = build(QLearning, params, context=Context("red", spec, 1, rng)).policy()
    policy.actors[0].network.head.weight.data.zero_()
    policy.actors[0].network.head.bias.data = torch.tensor([2.0, 1, 1])
    view = View(np.zeros((4000, 1, 1)), every, every, first=every[:, 0])
    view = replace(view, legal=np.tile([False, True, True], (4000, 1, 1)))
    counts = np.bincount(policy.act(view, None, rng, "explore").actions.ravel(), minlength=3)
    assert counts[0] == 0
    assert counts / 4000 == pytest.approx(chances, abs=0.03)
    assert policy.probabilities(view, None, "explore")[0, 0].tolist() == chances


@pytest.mark.parametrize(
    ("args", "value"), [({"length": 5}, 10), ({"length": 1, "terminates": True}, 1)]
)
def test_a_truncation_bootstraps_and_a_termination_does_not(args, value):
    line = f"{gym('Counter', counts=False, **args)} {eager('dqn')} team.gamma=0.9 team.lr=0.01"
    result = run(f"{line} flow.steps=8000 flow.test_episodes=0")
    assert result.last("train/red/q") == pytest.approx(value, rel=0.03)


@pytest.mark.parametrize("copies", [1, 16])
def test_the_number_of_updates_does_not_depend_on_the_copies(copies):
    result = run(f"env=climbing {eager('dqn')} flow.envs={copies} flow.steps=320")
    assert result.last("train/red/updates") == pytest.approx(40, abs=1)


def test_a_stored_policy_explores_as_at_the_end_of_its_schedule():
    folder = run(f"{gym('Shifted')} {eager('dqn')} flow.steps=1200 flow.test_episodes=0").folder
    line = f"{gym('Shifted')} team=saved team.load={folder} team.explore=true flow.steps=1600"
    assert 0.9 < run(f"{line} flow.log_every=1600").last("train/red/return") < 1
