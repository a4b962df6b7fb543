from types import SimpleNamespace

import numpy as np
import pytest
import torch

from runner.core.errors import RunError
from runner.core.observations import Encoded
from runner.data.encoder import Seen
from runner.learn.batch import Batch, GroupRows

# Four decisions of one episode. The first group has two agents, and the second has one.
ACTS = torch.tensor([[1, 0, 1], [0, 1, 0], [0, 0, 0], [1, 1, 0]], dtype=torch.bool)
NUMBERS = 10.0 * torch.arange(4)[:, None] + torch.arange(3)  # the decision, then the agent


def joint_batch():
    groups = []
    for group, columns in enumerate([[0, 1], [2]]):
        seen = Seen(Encoded(NUMBERS[:, columns, None]), None, None, acts=ACTS[:, columns])
        groups.append(GroupRows(group, torch.arange(len(columns)).expand(4, -1), seen))
    state = Encoded(torch.arange(4.0)[:, None])
    ones = torch.ones(4, 3)
    successor = np.array([1, 2, 3, -1])
    return Batch(groups, state, reward=NUMBERS, discount=ones, weight=ones, successor=successor)


def test_a_split_batch_has_the_rows_of_each_groups_acting_agents():
    first, second = joint_batch().split()
    assert first.obs[:, 0].tolist() == first.reward.tolist() == [0, 11, 30, 31]
    assert first.agent.tolist() == [0, 1, 0, 1]
    assert first.state[:, 0].tolist() == [0, 1, 3, 3]
    assert first.successor.tolist() == [2, 3, -1, -1]  # past the decisions without the agent
    assert (second.group, second.reward.tolist(), second.agent.tolist()) == (1, [2], [0])


def test_merge_puts_new_fields_back_where_their_rows_were():
    batch = joint_batch()
    parts = [part.with_fields(more=part.reward + 1) for part in batch.split()]
    assert torch.equal(batch.merge(parts, "more").more, (NUMBERS + 1) * ACTS)


def test_merge_takes_vectors_and_replaced_rewards():
    batch = joint_batch()
    parts = [part.with_fields(vector=part.obs, reward=-part.reward) for part in batch.split()]
    merged = batch.merge(parts, "vector", "reward")
    assert torch.equal(merged.vector, (NUMBERS * ACTS)[..., None])
    assert torch.equal(merged.reward, -NUMBERS * ACTS)


def test_a_field_without_an_agent_axis_is_not_split_as_if_it_had_one():
    with pytest.raises(RunError, match="Give it an agent axis"):
        joint_batch().with_fields(embedding=torch.zeros(4, 8)).split()


def test_a_minibatch_of_a_split_batch_still_finds_its_rows_in_the_team():
    minibatch = joint_batch().split()[0].select(np.array([3, 1]))
    assert minibatch.from_team(minibatch.team.reward)[0].tolist() == [31, 11]


def test_one_agents_batch_has_its_decisions_and_the_teams_fields():
    batch = joint_batch().with_fields(row=torch.arange(4)).with_team_reward()
    assert batch.of_agent(1).row.tolist() == [1, 3]
    assert batch.of_agent(1).reward.tolist() == [11, 31]
    assert batch.of_agent(2).reward.tolist() == [1]
    assert batch.select(np.array([1, 2])).of_agent(0) is None


def test_a_field_with_another_number_of_rows_is_refused():
    with pytest.raises(RunError, match="each of the batch's 4 rows"):
        joint_batch().with_fields(bonus=NUMBERS.flatten())


def test_a_value_of_the_team_is_not_averaged_as_if_it_were_each_agents():
    batch = joint_batch().select(np.arange(3))  # as many rows as agents
    with pytest.raises(RunError, match="a value for each agent"):
        batch.mean(batch.as_team().reward)


def test_each_actor_comes_with_its_own_groups_outputs_and_mask():
    def actor(factor):
        return SimpleNamespace(
            network=SimpleNamespace(communication=None),
            outputs=lambda seen, *_: (factor * seen.obs.features, None),
        )

    actors = [actor(1), actor(-1)]
    ((second, outputs, legal),) = joint_batch().split()[1].each_actor(actors)
    assert (second is actors[1], outputs.tolist(), legal) == (True, [[-2]], None)
