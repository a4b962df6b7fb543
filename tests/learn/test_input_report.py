import pytest
from torch import nn

from runner.learn.input_report import describe_inputs
from tests.fakes.harness import train

TOWN = "env=pettingzoo env.id=tests.fakes.varying_games:Town env.max_entities=8 env.max_edges=8"
UNTRAINED = "flow.envs=1 flow.steps=1 flow.test_episodes=0 flow.test_every=0 team.replay=10"


class Sum(nn.Module):
    def forward(self, values, state):
        return values.sum(1)


def state_readings(line):
    phrases = describe_inputs(train(f"{line} {UNTRAINED}")["red"]).split("; ")
    return [phrase for phrase in phrases if phrase.startswith("the state: ")]


@pytest.mark.parametrize(
    ("keys", "by_gnn"),
    [("team=vdn", []), ("team=qmix", [True]), (f"team=qmix team.mixer={__name__}:Sum", [False])],
    ids=["vdn", "qmix", "users"],
)
def test_the_state_is_described_as_the_mixer_reads_it(keys, by_gnn):
    readings = state_readings(f"{TOWN} {keys}")
    assert ["by gnn" in reading for reading in readings] == by_gnn
