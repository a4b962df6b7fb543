import pytest

from runner import InputError
from runner.games.external.game import External, ExternalParams
from runner.serving.reports import ReportReader

TWO, THREE = {"type": "Discrete", "n": 2}, {"type": "Discrete", "n": 3}


def dict_of(**parts):
    return {"type": "Dict", "spaces": parts}


def spec_of(observation_space, action_space, agents=None):
    server = {"host": "127.0.0.1", "port": 0, "max_body": 1, "idle_timeout": 1.0}
    params = ExternalParams(agents, observation_space, action_space, None, False, **server)
    return External(1, params).spec


def test_a_flat_mask_follows_the_order_in_which_each_agents_keys_are_written():
    agents = {"a": None, "b": {"action_space": dict_of(aim=TWO, walk=THREE)}}
    readers = ReportReader(spec_of(TWO, dict_of(walk=THREE, aim=TWO), agents)).agents
    for agent, flat_mask in ("a", [0, 0, 1, 1, 0]), ("b", [1, 0, 0, 0, 1]):
        aim, walk = readers[agent].mask(flat_mask, "mask")
        assert (aim.tolist(), walk.tolist()) == ([1, 0], [0, 0, 1])


def test_a_mask_among_the_observations_is_refused():
    observation_space = dict_of(observation=THREE, action_mask={"type": "MultiBinary", "n": 2})
    with pytest.raises(InputError, match="send it as action_mask in the agent's infos"):
        spec_of(observation_space, TWO)
