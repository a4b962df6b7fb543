"""The policy of a user's subclass needs the user's code only if it plays differently."""

import sys
from pathlib import Path

import pytest

from runner.engine.hosts.global_generators import GlobalGenerators
from runner.storage.policies import read_policy
from tests.fakes.harness import BRIEF, eager, refusal, run

TINY = f"env=spread env.agents=2 {BRIEF} flow.steps=32"
ON_POLICY = "team=on_policy team.rollout=8"
SOURCE = """
from dataclasses import dataclass, replace

import torch

from runner.algorithms import HAPPO, PPO, SAC, QLearning
from runner.learn import OnPolicy


class Huber(PPO):
    @dataclass(frozen=True)
    class Params(PPO.Params):
        delta: float

    def value_loss(self, batch, value):
        return torch.nn.functional.huber_loss(value, batch.value_target, delta=self.params.delta)


class HuberHAPPO(Huber, HAPPO):
    pass


class Clipped(QLearning):
    def target(self, batch):
        return super().target(batch).clamp(-1, 1)


class Curious(SAC):
    def rewards(self, batch):
        return batch.reward + 1


class Mixer(torch.nn.Linear):
    def __init__(self, agents):
        super().__init__(agents, 1)

    def forward(self, values, state):
        return super().forward(values)[:, 0]


class Reinforce(OnPolicy):
    def setup(self):
        super().setup()
        self.baseline = self.networks["baseline"] = torch.nn.Linear(self.obs_sizes[0], 1)
        self.optimizer = self.make_optimizer(self.networks)

    def update(self, rollout):
        advantage = rollout.reward - self.baseline(rollout.obs)[:, 0]
        log_prob = self.actor(rollout).log_prob(rollout.action)
        self.optimizer.step((advantage.square() - log_prob * advantage.detach()).mean())


class NoisyLoss(PPO):
    def value_loss(self, batch, value):
        return super().value_loss(batch, value + torch.randn(()))


class NoisyObserve(NoisyLoss):
    def observe(self, outcome):
        torch.randn(())
        super().observe(outcome)


class OwnActor(PPO):
    def make_actor(self, group):
        actor = super().make_actor(group)
        actor.network.body.activation = torch.sin
        return actor


class OwnAct(PPO):
    def act(self, view):
        return super().act(view)


class OwnParams(PPO):
    def __init__(self, context, params):
        super().__init__(context, replace(params, activation="relu"))


class OwnModule(PPO):
    def __init__(self, context, params):
        super().__init__(context, params)
        network = self.actors[0].network
        network.head = torch.nn.Sequential(torch.nn.Tanh(), network.head)


class OwnActivation(PPO):
    def __init__(self, context, params):
        super().__init__(context, params)
        self.actors[0].network.body.activation = torch.sin
"""


def trained_and_stored_class(line):
    Path("mine.py").write_text(SOURCE)
    trained = run(f"{TINY} {line}")
    assert trained.last("train/red/updates") >= 1
    return trained, read_policy(trained.folder / "policies/red/last", "").snapshot.algorithm


def delete_module():
    path = Path("mine.py").resolve()
    path.unlink()
    for name in [name for name in sys.modules if name.startswith("mine_")]:
        del sys.modules[name]


def playing(trained):
    return f"flow=evaluate team=saved team.load={trained.folder} flow.test_episodes=4"


@pytest.mark.parametrize(
    ("line", "base"),
    [
        (f"{eager('mappo')} team.algorithm=mine.py:Huber +team.delta=2", "algorithms.ppo->PPO"),
        (
            f"{eager('dqn')} team.algorithm=mine.py:Clipped team.mixer=mine.py:Mixer",
            "algorithms.q_learning->QLearning",
        ),
        (f"{eager('dqn')} team.mixer=mine.py:Mixer", "algorithms.q_learning->QLearning"),
        (f"{eager('sac')} team.algorithm=mine.py:Curious", "algorithms.sac->SAC"),
        (f"{ON_POLICY} team.algorithm=mine.py:Reinforce", "learn.on_policy->OnPolicy"),
    ],
    ids=["ppo", "q_learning", "mixer_alone", "sac", "on_policy"],
)
@pytest.mark.make_test("ppo", "q_learning", "on_policy")
def test_a_subclass_that_only_learns_differently_plays_without_its_module(line, base):
    trained, algorithm = trained_and_stored_class(line)
    assert algorithm == f"runner.{base}"
    delete_module()
    played = run(playing(trained))
    assert (played.test(), played.err) == (trained.test(), "")


@pytest.mark.parametrize("name", ["OwnActor", "OwnAct", "OwnParams", "OwnModule", "OwnActivation"])
@pytest.mark.make_test("OwnActor", "OwnParams", "OwnActivation")
def test_a_subclass_that_may_play_differently_is_stored_under_its_own_path(name):
    trained, algorithm = trained_and_stored_class(f"{eager('ippo')} team.algorithm=mine.py:{name}")
    assert algorithm == f"{Path('mine.py').resolve()}->{name}"
    assert run(playing(trained)).test() == trained.test()
    delete_module()
    assert "there is no file" in refusal(playing(trained))


@pytest.mark.more
@pytest.mark.parametrize("name", ["NoisyLoss", "NoisyObserve"])
@pytest.mark.make_test("NoisyLoss")
def test_a_subclass_that_draws_from_a_global_generator_learns_the_same_when_hosted(name):
    line = f"{eager('ippo')} team.algorithm=mine.py:{name}"
    inline, _ = trained_and_stored_class(line)
    assert run(f"{TINY} {line} team.host=process").hashes == inline.hashes


@pytest.mark.more
def test_the_global_generators_are_swapped_only_for_calls_that_run_its_code(monkeypatch):
    swaps = []
    enter = GlobalGenerators.__enter__
    monkeypatch.setattr(GlobalGenerators, "__enter__", lambda self: swaps.append(enter(self)))

    def swaps_in_a_run(name, steps):
        swaps.clear()
        line = f"team=ippo team.rollout=4 team.algorithm=mine.py:{name} flow.envs=1"
        trained_and_stored_class(f"{line} flow.test_episodes=0 flow.steps={steps}")
        return len(swaps)

    # Eight more ticks, of which two end in an update.
    assert swaps_in_a_run("NoisyLoss", 16) - swaps_in_a_run("NoisyLoss", 8) == 2
    assert swaps_in_a_run("NoisyObserve", 16) - swaps_in_a_run("NoisyObserve", 8) == 3 * 8


@pytest.mark.more
def test_a_subclass_of_ppo_does_not_pass_for_happo_in_silence():
    line = f"{eager('happo')} +team.delta=2 team.algorithm=mine.py:"
    plain, _ = trained_and_stored_class(f"{line}Huber")
    assert "mine.py:Huber is no subclass of HAPPO, so team=happo gives it only" in plain.err
    sequential, algorithm = trained_and_stored_class(f"{line}HuberHAPPO")
    assert (algorithm, sequential.err) == ("runner.algorithms.happo->HAPPO", "")
