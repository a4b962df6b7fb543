"""What a subclass overrides, or a user edits, is what runs."""

import sys
import threading
from functools import cache

import numpy as np
import pytest
import torch

from runner.algorithms import DDPG, PPO, PQN, SAC, WQMIX, QLearning
from runner.algorithms.nfsp import NFSP
from runner.nets.layers import MLP
from tests.fakes.harness import BRIEF, attempt, eager, run, train

TINY = f"env=spread env.agents=2 team.hidden=[8] team.lr=0.01 {BRIEF} flow.steps=32"
TINY += " flow.test_episodes=0"

Q_METHODS = "target", "td_loss", "rewards"
ACTOR_CRITIC_METHODS = "target", "critic_loss", "actor_loss", "rewards"
PPO_METHODS = "advantages", "value_targets", "policy_loss", "value_loss", "rewards", "update"
LEARNERS = {
    **dict.fromkeys(["ippo", "mappo"], (PPO, PPO_METHODS)),
    **dict.fromkeys(["dqn", "qmix"], (QLearning, Q_METHODS)),
    "nfsp": (NFSP, Q_METHODS),
    "pqn": (PQN, Q_METHODS),
    "wqmix": (WQMIX, (*Q_METHODS, "weighting")),
    **dict.fromkeys(["ddpg", "maddpg"], (DDPG, ACTOR_CRITIC_METHODS)),
    **dict.fromkeys(["sac", "masac"], (SAC, (*ACTOR_CRITIC_METHODS, "temperature_loss"))),
}
CASES = [(learner, method) for learner, (_, methods) in LEARNERS.items() for method in methods]
LOSSES = [case for case in CASES if case[1].endswith("_loss")]


@pytest.fixture
def subclass(monkeypatch):
    """Gives the line that trains a subclass, each of whose methods first gets its base's."""

    def line(learner, **methods):
        base, _ = LEARNERS[learner]

        def override(name):
            return lambda self, *args: methods[name](getattr(super(cls, self), name), *args)

        cls = type("Mine", (base,), {name: override(name) for name in methods})
        monkeypatch.setattr(sys.modules[__name__], "Mine", cls, raising=False)
        return f"{eager(learner)} {TINY} team.algorithm={__name__}:Mine"

    return line


@cache
def baseline(learner):
    return train(f"{eager(learner)} {TINY}")["red"].weights()


def change(learner, line):
    """The largest difference of a learned weight, not a running statistic, from the baseline's."""
    team = train(line)["red"]
    pairs = [
        (w.detach().numpy(), baseline(learner)[n]) for n, w in team.networks.named_parameters()
    ]
    return max(np.abs(mine - theirs).max(initial=0) for mine, theirs in pairs)


def negated(inherited, *args):
    return -inherited(*args)


def twice(inherited, *args):
    inherited(*args)
    inherited(*args)


@pytest.mark.parametrize(("learner", "method"), CASES)
@pytest.mark.make_test(
    *(f"{name}-{method}" for name, method in CASES if name in ("ippo", "qmix", "masac"))
)
def test_an_override_changes_what_is_learned(learner, method, subclass):
    line = subclass(learner, **{method: twice if method == "update" else negated})
    assert change(learner, line) > 1e-4


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.make_test("ippo", "qmix", "ddpg", "masac")
def test_overrides_that_only_call_their_base_change_nothing(learner, subclass):
    called, (_, methods) = set(), LEARNERS[learner]

    def passed_on(inherited, *args):
        called.add(inherited.__name__)
        return inherited(*args)

    assert change(learner, subclass(learner, **dict.fromkeys(methods, passed_on))) == 0
    assert called == set(methods)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.make_test("ippo", "qmix")
def test_edited_layers_are_those_that_act_and_learn(learner, monkeypatch):
    baseline(learner)
    layers, modes = MLP._layers, set()

    def edited(self, x):
        modes.add("acting" if torch.is_inference_mode_enabled() else torch.is_grad_enabled())
        return layers(self, x).sin()

    monkeypatch.setattr(MLP, "_layers", edited)
    assert change(learner, f"{eager(learner)} {TINY}") > 1e-4
    assert modes == {"acting", True, False}


def test_an_edited_policy_loss_is_the_one_that_is_minimised(monkeypatch):
    monkeypatch.setattr(PPO, "policy_loss", lambda self, batch, policy: policy.entropy().mean())
    team = train(f"{eager('ippo')} {TINY} team.lr=0.3")["red"]
    probabilities = team.policy().probabilities(team.acted.view, None, "sample")
    assert np.median(probabilities.max(-1)) > 0.99  # it began at 0.2


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.make_test("ippo", "qmix")
def test_a_loss_sees_its_whole_minibatch_once_in_the_calling_thread(learner, subclass):
    calls = []

    def watched(inherited, batch, *args):
        calls.append((inherited.__name__, len(batch), threading.get_ident()))
        return inherited(batch, *args)

    losses = [method for name, method in LOSSES if name == learner]
    line = subclass(learner, **dict.fromkeys(losses, watched))
    if "rollout" in line:  # one update, from 64 copies x 80 ticks x 2 agents
        line += " flow.envs=64 team.rollout=80 flow.steps=5120 team.epochs=1 team.minibatches=2"
        steps = 2
        train(line)
    else:
        steps = train(f"{line} team.batch=5120 team.updates_per_step=0.125")["red"].updates
    assert steps >= 2
    assert sorted(calls) == sorted([(name, 5120, threading.get_ident()) for name in losses] * steps)


@pytest.mark.parametrize(
    ("learner", "loss", "diagnostics"),
    [
        ("ippo", "value_loss", ["explained_variance", "actor_grad_norm", "critic_grad_norm"]),
        ("dqn", "td_loss", ["grad_norm", "td_error"]),
        ("nfsp", "td_loss", ["grad_norm", "td_error", "actor_grad_norm"]),
        ("ddpg", "critic_loss", ["actor_grad_norm", "critic_grad_norm", "td_error"]),
        ("masac", "critic_loss", ["actor_grad_norm", "critic_grad_norm", "td_error"]),
    ],
    ids=["ippo", "dqn", "nfsp", "ddpg", "masac"],
)
def test_diagnostics_are_logged_and_the_value_loss_is_the_overridden_one(
    learner, loss, diagnostics, subclass
):
    def always_seven(inherited, *args):
        value = inherited(*args)
        return value - value.detach() + 7

    result = run(subclass(learner, **{loss: always_seven}))
    assert set(result.curve("train/red/value_loss").values()) == {7}
    for name in diagnostics:
        value = result.last(f"train/red/{name}")
        assert value < 1 if name == "explained_variance" else 0 < value < np.inf


@pytest.mark.parametrize(
    ("learner", "loss", "mistake", "words"),
    [
        ("ippo", "policy_loss", lambda loss: loss.expand(3), "is of the shape [3]"),
        ("dqn", "td_loss", torch.Tensor.detach, "is one without"),
        ("sac", "critic_loss", torch.Tensor.item, "is a float"),
        ("ddpg", "actor_loss", lambda loss: None, "is a NoneType"),
    ],
    ids=["vector", "detached", "float", "none"],
)
def test_a_loss_that_is_no_scalar_with_a_gradient_is_explained(
    learner, loss, mistake, words, subclass
):
    result = attempt(subclass(learner, **{loss: lambda base, *args: mistake(base(*args))}))
    assert result.status == 1
    assert f"A loss must be one number, as a tensor with a gradient, but {words}" in result.err
    assert "Traceback" not in result.err
