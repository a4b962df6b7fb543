import pytest
import torch

from runner.algorithms import HAPPO
from runner.engine.hosts.inline import InlineHost
from runner.engine.setup import Setup
from tests.fakes.actors import run_actors_locally
from tests.fakes.harness import BRIEF, refusal, run, train, zoo

ONE_UPDATE = "flow.envs=4 flow.steps=8 team.rollout=2 flow.test_episodes=0 flow.test_every=0"
SWAP = "env=matrix env.payoffs=[[0,1],[1,0]] team.agent_id=false"


class Scripted(HAPPO):
    """Every advantage is 3, and an update multiplies an agent's probabilities by its ratio."""

    RATIOS = torch.tensor([1.1, 0.5, 2.0])

    def setup(self):
        super().setup()
        self.advantages_by_agent = {}

    def with_advantages(self, rollout):
        rollout = super().with_advantages(rollout)
        earlier = rollout.log_prob - self.RATIOS.log()  # with lr=0, it is the past that changes
        return rollout.with_fields(advantage=torch.full_like(earlier, 3), log_prob=earlier)

    def policy_loss(self, batch, policy):
        (agent,) = batch.agent.unique().tolist()
        self.advantages_by_agent[agent] = batch.advantage.tolist()
        return super().policy_loss(batch, policy)


class Watched(HAPPO):
    """It notes which agents' weights each step moves."""

    def setup(self):
        super().setup()
        self.moves = []

    def update_actor(self, minibatch, optimizer):
        weight = self.actors[0].network.head.weight
        before = weight.clone()
        divergences = super().update_actor(minibatch, optimizer)
        moved = (weight != before).flatten(1).any(1).nonzero()[:, 0]
        self.moves.append((minibatch.agent.unique().tolist(), moved.tolist()))
        return divergences


def trained(game, name, keys=""):
    return train(f"{game} team=happo team.algorithm={__name__}:{name} {ONE_UPDATE} {keys}")["red"]


def test_an_agents_advantage_is_multiplied_by_the_ratios_of_those_updated_before_it():
    expected = {
        (0, 1, 2): [3, 3.3, 1.65],
        (0, 2, 1): [3, 3.3, 6.6],
        (1, 0, 2): [3, 1.5, 1.65],
        (1, 2, 0): [3, 1.5, 3],
        (2, 0, 1): [3, 6, 6.6],
        (2, 1, 0): [3, 6, 3],
    }
    orders = set()
    for seed in range(3):
        keys = f"team.lr=0 team.normalize=none team.minibatches=1 seed={seed}"
        by_agent = trained("env=spread", "Scripted", keys).advantages_by_agent
        orders.add(tuple(by_agent))
        for advantages, value in zip(by_agent.values(), expected[tuple(by_agent)], strict=True):
            assert advantages == pytest.approx([value] * 8, rel=1e-5)
    assert len(orders) > 1


def test_each_agent_has_weights_that_only_its_own_steps_move():
    team = trained("env=spread", "Watched", "team.epochs=2 team.minibatches=2 team.lr=1e-3")
    assert len(team.moves) == 12
    assert all(learning == moved for learning, moved in team.moves)


def test_agents_without_ids_learn_different_actions():
    line = f"{SWAP} team=happo team.rollout=8 team.lr=3e-3 flow.envs=8 flow.test_every=0"
    assert run(f"{line} flow.steps=640").test()["return"] == 1


@pytest.mark.parametrize("team", ["happo", "mat"])
@pytest.mark.parametrize(
    "game",
    [
        pytest.param("env=tag env.teams=one env.continuous=true", id="groups"),
        pytest.param(zoo("Mortals", lives=[4, 7, 7]), id="deaths"),
        pytest.param("env=tictactoe env.teams=one", id="turns"),
    ],
)
@pytest.mark.parametrize("recurrent", ["false", "true"])
@pytest.mark.make_test("true-deaths-mat", "true-turns-happo")
def test_the_ratio_is_one_before_the_policy_has_changed(team, game, recurrent):
    once = "team.rollout=9 team.epochs=1 team.minibatches=1 team.lr=0 team.clip=1e-4"
    network = f"team.recurrent={recurrent} team.sequence=3"
    result = run(f"{game} team={team} {network} {once} {BRIEF}")
    # The first rollout is played before there are input statistics.
    assert list(result.curve("train/red/clip_share").values())[1:] == [0] * 4


def test_a_kl_target_is_refused():
    assert "Use clip" in refusal("env=spread team=happo team.kl_target=0.01")


@pytest.mark.parametrize("line", ["env=spread team=happo", "env=tag env.teams=one team=mat"])
def test_replicas_that_would_disagree_are_refused(line, monkeypatch):
    run_actors_locally(monkeypatch)
    monkeypatch.setattr(Setup, "_start_on_ray", lambda _, *arguments: InlineHost.start(*arguments))
    message = refusal(f"{line} flow=distributed team.host=ray team.replicas=2")
    assert "team.replicas" in message and "Set it to 1" in message


def test_an_encoder_for_a_critic_without_entities_is_refused():
    keys = "team.critic=local team.critic_encoder=attention"
    assert "needs entities" in refusal(f"env=matrix team=happo {keys}")


def test_its_critic_takes_as_many_rows_at_once_as_that_of_mappo():
    (chunking,) = trained("env=spread", "Watched", "team.epochs=1").critic.chunkings
    assert chunking.decisions == chunking.rows


def test_optimisers_that_would_not_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr("runner.algorithms.happo.device_memory", lambda _: 200_000)
    message = refusal("env=spread team=happo team.hidden=[64,64]")  # 67 kB of weights
    assert "team.hidden" in message and "use mappo" in message
