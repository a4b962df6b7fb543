from gymnasium import spaces

import runner
from tests.fakes.policies import alike, random_policy


def test_a_policy_that_has_observed_its_mask_in_a_batched_game_is_given_it_again():
    space = spaces.Dict(board=spaces.Box(0, 1, (2,)), action_mask=spaces.MultiBinary(3))
    policy = runner.load_policy(random_policy("ippo", alike(space, spaces.Discrete(3), agents=1)))
    for action, mask in (0, [1, 0, 0]), (2, [0, 0, 1]):
        assert policy.act({"bot_0": {"board": [0, 1], "action_mask": mask}}) == {"bot_0": action}
