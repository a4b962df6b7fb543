"""Batches of n-step decisions from a replay, in one form for independent and joint learners."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from runner.algorithms.neural import Actor, NeuralPolicy
from runner.core.trees import Array, Tree, take, tree_map
from runner.data.books import Play, Scene
from runner.data.chains import enough, follow, look_ahead, pack
from runner.data.replay import Replay
from runner.data.senses import Seen
from runner.nets.network import tensors


class Thought(NamedTuple):
    """What a group's network makes of its rows."""

    outputs: Tensor
    memory: Tree  # after each row


class Batch(NamedTuple):
    """N decisions of W agents each; W is 1 unless they are joint. They are packed by time.

    A group of A agents has N * A rows, in which a decision's agents stand together.
    """

    groups: list[int]  # which of the team's take part
    agents: list[Tensor]  # whose each row is
    sizes: list[int]  # decisions at each time
    last: Array  # [N]: the decision of this batch that `next` follows, if it is recurrent
    rows: Array  # [N]: in the replay
    now: Scene
    chosen: Play
    reward: Tensor  # [N, W]
    discount: Tensor  # [N, 1]
    next: Scene
    next_others: Tree  # like `chosen.others`
    weight: Tensor  # [N, 1]: makes up for how often a decision is drawn

    def think(self, actors: Sequence[Actor]) -> list[Thought]:
        """`actors` are the whole team's. A recurrent one starts from the memory that was stored."""
        thoughts = []
        for group, seen, agent in zip(self.groups, self.now.groups, self.agents, strict=True):
            sizes = [size * len(agent) // len(self.rows) for size in self.sizes]
            thoughts.append(Thought(*actors[group].outputs(seen, agent, sizes)))
        return thoughts

    def think_ahead(
        self, actors: Sequence[Actor], thoughts: Sequence[Thought] | None = None
    ) -> list[Thought]:
        """The same for `next`. It needs the `thoughts` of `now`, and can have them passed in."""
        ahead = []
        recurrent = bool(actors[0].network.memory_size)
        thoughts = thoughts or (self.think(actors) if recurrent else ())
        for place, (seen, agent) in enumerate(zip(self.next.groups, self.agents, strict=True)):
            if recurrent:
                memory = thoughts[place].memory.unflatten(0, (len(self.rows), -1))
                seen = seen._replace(memory=memory[self.last].flatten(0, 1))
            ahead.append(Thought(*actors[self.groups[place]].outputs(seen, agent)))
        return ahead


class Sampler(NamedTuple):
    policy: NeuralPolicy
    size: int
    n_step: int
    sequence: int  # 0 unless the networks are recurrent
    reward_scale: float

    def __call__(
        self, replay: Replay, index: int, correction: float, rng: np.random.Generator
    ) -> Batch:
        """From the replay of the group `index`, or the whole team's.

        A recurrent network learns from whole chains (Kapturowski et al. 2019). Any other learns
        from the first decision of each.
        """
        stored = replay.rows
        assert stored is not None
        chains = follow(replay.draw(self.size, rng), replay.successor, self.sequence or self.n_step)
        chains = enough(chains, self.size) if self.sequence else chains
        # What follows a random action says nothing of the greedy policy (Watkins 1989).
        joins = (chains >= 0) & ~stored.chosen.strayed[chains]
        returns = look_ahead(stored.reward[chains], stored.discount[chains], joins, self.n_step)
        learned = chains if self.sequence else chains[:1]
        (rows, sizes), cells = pack(learned), np.nonzero(learned >= 0)
        reward, discount, time = take(returns, cells)
        last = time, cells[1]

        chosen, next_others = take(stored.chosen, rows), None
        if isinstance(chosen, Play):
            groups = list(range(len(chosen.groups)))
            if chosen.others is not None:  # where it is not known what they did next, they repeat
                following = replay.successor[chains[last]]
                next_others = stored.chosen.others[np.where(following < 0, chains[last], following)]
            chosen = chosen._replace(groups=_flat(chosen.groups))
            counts = [len(group.agents) for group in self.policy.spec.groups]
            lanes = [np.arange(len(rows) * count) for count in counts]
        else:
            groups, chosen, lanes = [index], Play([chosen], None), [stored.lane[rows]]
        arrays = (
            scene_of(take(stored.seen, rows)),
            chosen,
            self.reward_scale * reward.reshape(len(rows), -1),
            discount[:, None],
            scene_of(take(stored.next, chains[last])),
            next_others,
            replay.importance(chains[0], correction)[cells[1], None],
        )
        agents = list(map(self.policy.agents, groups, lanes))
        place = ((chains >= 0).cumsum() - 1).reshape(chains.shape)[last]
        return Batch(groups, agents, sizes, place, rows, *tensors(arrays, self.policy.device))


def scene_of(seen: Seen | Scene) -> Scene:
    """With a row for each agent of each decision."""
    if isinstance(seen, Seen):
        return Scene([seen], None, None)
    return seen._replace(groups=_flat(seen.groups))


def _flat(tree: Tree) -> Tree:
    return tree_map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)
