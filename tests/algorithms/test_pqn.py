import numpy as np
import pytest
import torch
from gymnasium import spaces

from runner.algorithms import PQN
from runner.learn import OnPolicy, ValueBased
from tests.fakes.batches import constant_outputs, decisions, rollout_of
from tests.fakes.harness import BRIEF, built, eager, refusal, run, train, zoo


@pytest.mark.parametrize(
    ("q_lambda", "expected"),
    [
        (0, [1 + 4, 2 + 1, 3]),
        (0.25, [1 + 0.5 * (0.25 * 3 + 0.75 * 8), 3, 3]),
        (1, [1 + 0.5 * 3, 3, 3]),
    ],
)
def test_the_target_mixes_the_next_return_with_the_best_legal_value(q_lambda, expected):
    """Row 0 leads to row 1, after which the rollout ends and the 8 is illegal. Row 2 terminates."""
    team = built(f"team=pqn team.q_lambda={q_lambda}", spaces.Discrete(3))
    constant_outputs(team.actors[0].network, [2, 1, 8])
    rollout = decisions(3, [1, 2, 3], [0.5, 0.5, 0], next_legal=[True, True, False])
    rollout.successor = np.array([1, -1, -1])
    with torch.no_grad():
        assert team.target(rollout).tolist() == expected


def test_an_agent_that_is_truncated_before_its_teammate_is_bootstrapped():
    game = zoo("Mortals", lives=[1, 3], flags="truncate")
    keys = "team.rollout=99 team.gamma=0.5 team.q_lambda=1 team.normalize_rewards=false"
    line = f"{game} team=pqn team.mixer=vdn {keys}"
    team = train(f"{line} {BRIEF} flow.envs=1 flow.steps=3 flow.test_episodes=0")["red"]
    constant_outputs(team.actors[0].network, [8.0] * team.groups[0].actions.width)
    rollout = rollout_of(team).as_team()
    with torch.no_grad():
        assert team.target(rollout)[0] == rollout.reward[0] + 0.5 * (8 + 8)


def test_with_the_qmix_mixer_it_solves_the_two_step_game():
    keys = "team.mixer=qmix team.epsilon=1 team.q_lambda=0 team.rollout=8 team.lr=3e-3"
    line = f"env=two_step team=pqn {keys} flow.steps=3000 flow.test_every=0"
    assert run(line).test()["return"] == 8


@pytest.mark.more
@pytest.mark.parametrize("joint", ["mixer=vdn", "communication=mean"])
def test_from_joint_rollouts_it_learns_the_best_legal_action_while_agents_die(joint):
    keys = f"team.{joint} team.recurrent=true team.sequence=3 team.share=none team.gamma=0.5"
    line = f"{zoo('Mortals', lives=[2, 4, 5])} {eager('pqn')} {keys} team.lr=3e-3"
    assert run(f"{line} flow.envs=8 flow.steps=1600 flow.test_every=0").test()["return_sum"] == 22


def test_continuous_actions_are_refused():
    assert "Q-learning needs discrete actions" in refusal("env=linear team=pqn")


class Mine(ValueBased, OnPolicy):
    Params = PQN.Params

    def update(self, rollout):
        pass


def test_a_users_learner_of_q_values_stores_a_policy_that_plays():
    trained = run(f"env=two_step team=pqn team.algorithm={__name__}:Mine {BRIEF} flow.steps=8")
    played = run(f"flow=evaluate team=saved team.load={trained.folder} flow.test_episodes=4")
    assert played.test() == trained.test()
