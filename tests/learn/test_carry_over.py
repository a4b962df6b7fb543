import io
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import pytest
import torch

from runner.engine.experiment import Experiment
from runner.state.capture import capture
from runner.storage.run_folder import RunFolder
from tests.fakes.harness import ROOT, compose, eager, zoo

MORTALS = f"{zoo('Mortals', lives=[2, 4])} team.hidden=[8] flow.envs=2 flow.test_episodes=0"


@contextmanager
def moved(line):
    """A learner after 60 steps with two agents, its successor for three, and the log's lines."""
    experiment = Experiment(compose(f"{MORTALS} {line} flow.steps=60"))
    with closing(experiment), redirect_stdout(io.StringIO()):
        experiment.start(RunFolder(Path("run")))
        larger = experiment.setup.variant({"env": {"args.lives": [2, 4, 3]}}, "key")
        host = experiment.flow.hosts["red"]
        old = host.team
        lines = host.change_game(larger.recipes["red"])
        assert host.team is not old
        yield old, host.team, " ".join(lines)


def assert_same(old, new):
    np.testing.assert_equal(capture(old), capture(new))


def test_ppo_keeps_its_networks_statistics_and_moments_and_drops_its_partial_rollout():
    with moved(f"{eager('ippo')} team.agent_id=false team.kl_target=1") as (old, new, lines):
        assert max(old.actor_optimizer.steps) > 0
        assert old.kl_penalty != 1
        for name in ("networks", "actor_optimizer", "critic_optimizer", "kl_penalty", "rng"):
            assert_same(getattr(old, name), getattr(new, name))
        assert "afresh: rollout, of which 6 ticks were collected." in lines


def test_a_new_agent_takes_an_old_ones_id_in_the_weights_the_targets_and_the_moments():
    def first_layers(team):
        weight = team.actors[0].network.body.layers[0].weight
        target = team.target_networks["policy"].actors[0].network.body.layers[0].weight
        index = [parameter is weight for parameter in team.optimizer.parameters].index(True)
        return weight, target, *team.optimizer.moments[index]

    with moved(f"{eager('dqn')} team.target_every=5") as (old, new, lines):
        assert not torch.equal(*first_layers(old)[:2])
        for before, after in zip(first_layers(old), first_layers(new), strict=True):
            assert before.any()
            assert torch.equal(after, before[[0, 1, 2, 1]])  # the observation, then the ids
        assert (new.updates, new.optimizer.steps) == (old.updates, old.optimizer.steps)
        assert "agent_2 as agent_0" in lines
        assert "afresh: replay buffer." in lines
        assert not len(new.replays[0])


@pytest.mark.parametrize(
    ("learner", "keys", "afresh"),
    [
        ("dqn", "", ""),
        ("sac", "", ""),
        ("nfsp", "", ""),
        ("td3", "team.recurrent=true", ""),
        ("vdn", "", "replay buffer"),
        ("dqn", "team.share=none", "replay buffer"),
        ("ippo", "team.communication=mean team.rollout=5", ""),
        ("mappo", "team.critic_encoder=deep_sets team.rollout=5", ""),
        ("maddpg", "team.critic_encoder=deep_sets", "replay buffer"),
        ("happo", "team.critic=local team.rollout=5", "agent_optimizers"),
    ],
    ids=["dqn", "sac", "nfsp", "td3", "vdn", "unshared", "messages", "mappo", "maddpg", "happo"],
)
@pytest.mark.make_test("dqn")
def test_all_that_starts_afresh_is_named(learner, keys, afresh):
    with moved(f"{eager(learner)} team.agent_id=false {keys}") as (old, new, lines):
        assert lines.partition("afresh: ")[2].rstrip(".") == afresh
        if not afresh:
            for name in ("replays", "reservoirs", "target_networks", "critic_optimizer", "pace"):
                assert_same(getattr(old, name, None), getattr(new, name, None))


@pytest.mark.more
def test_a_users_additions_are_kept_unless_they_depend_on_the_agents(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")
    Path("counting.py").write_text(
        "from curiosity import CuriousPPO\n"
        "class Counting(CuriousPPO):\n"
        "    def setup(self):\n"
        "        super().setup()\n"
        "        self.size, self.rollouts = len(self.context.spec.agents), 0\n"
        "    def update(self, rollout):\n"
        "        super().update(rollout)\n"
        "        self.rollouts += 1\n"
    )
    with moved("team=ippo team.rollout=5 team.algorithm=counting.py:Counting") as (old, new, lines):
        assert (new.size, new.rollouts) == (3, 6)
        assert lines.endswith("afresh: size.")
        assert_same(old.distillations, new.distillations)
        assert_same(old.predictor_optimizer, new.predictor_optimizer)
