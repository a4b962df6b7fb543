import json

import gymnasium
import numpy as np
from gymnasium import spaces

import runner
from runner.serving.reports import ReportReader
from runner.storage.key_order import describe_key_order, with_key_order
from tests.fakes.harness import BRIEF, eager, run
from tests.fakes.policies import alike

HANDS = spaces.Dict(right=spaces.Discrete(2), left=spaces.Discrete(2))
MOVES = spaces.Dict(walk=spaces.Discrete(3), hands=spaces.Tuple([HANDS]))
INFO = {"action_mask": [0, 0, 1, 0, 1, 1, 0]}
ONLY_LEGAL = {"walk": 2, "hands": ({"right": 1, "left": 0},)}


class Unsorted(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(2), MOVES

    def reset(self, seed=None, options=None):
        return 0, INFO

    def step(self, action):
        assert action == ONLY_LEGAL
        return 0, 0.0, True, False, INFO


def test_a_stored_policy_reads_a_flat_mask_as_training_did():
    folder = run(f"env=gymnasium env.id={__name__}:Unsorted {eager('ippo')} {BRIEF}").folder
    policy = runner.load_policy(folder)
    assert json.dumps(policy.act(0, INFO)) == json.dumps(ONLY_LEGAL)  # plain ints, in that order
    assert policy.probabilities(0, INFO)["walk"].tolist() == [0, 0, 1]

    (served,) = ReportReader(policy.spec).agents.values()
    left, right, walk = map(np.argmax, served.mask(INFO["action_mask"], "mask"))
    assert (left, right, walk) == (0, 1, 2)


def test_a_member_of_another_seat_takes_the_order_of_an_agent_with_its_keys():
    stored = runner.Spec.rebuild(["bot_0"], alike(HANDS, HANDS, agents=1).describe(), masked=True)
    other_seat = runner.Spec({"a": HANDS, "b": HANDS}, {"a": MOVES, "b": HANDS})
    ordered = with_key_order(stored, describe_key_order(other_seat))
    assert list(ordered.action_space) == ["right", "left"]
    assert list(with_key_order(stored, {}).action_space) == ["left", "right"]
