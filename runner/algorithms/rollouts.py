"""One group's decisions since the last update, as tensors with inputs, targets and advantages."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from runner.algorithms.actor_critic import Critic
from runner.algorithms.neural import NeuralPolicy
from runner.algorithms.passes import Passes
from runner.core.observations import Encoded
from runner.core.protocols import Decisions
from runner.core.trees import Array, gather, take
from runner.data.rollout import Traces
from runner.data.senses import Seen
from runner.nets.devices import joined, tensors


class Rollout:
    """`prepare` and `appraise` may run at once. Each makes a network's inputs with the statistics
    that held while the decisions were made, so the ratio starts at 1, and then updates those.
    """

    def __init__(self, closed: list[Decisions], policy: NeuralPolicy, group: int) -> None:
        self.actor, self.device, self.group = policy.actors[group], policy.device, group
        lane, seen, chosen, reward, discount, ends, self._next = zip(*closed, strict=True)
        self.seen: Seen = joined(seen, self.device)
        self.chosen = tensors(joined(chosen, "cpu"), self.device)
        self.reward, self.discount, lanes = map(np.concatenate, (reward, discount, lane))
        self.agent, self.traces = policy.agents(group, lanes), Traces(lanes, np.concatenate(ends))

    def prepare(self) -> None:
        network = self.actor.network
        self.actor_inputs = network.prepare(self.seen.obs, self.agent)
        network.normalizer.update(self.seen.obs.features)

    def appraise(self, critic: Critic, passes: Passes, lam: float) -> None:
        sight, successor = critic.gather(self.seen), self.traces.successor
        self.critic_inputs = critic.network.prepare(sight, self.agent)
        value = self._values(critic, passes, self.critic_inputs, self.agent)

        # Most decisions lead to another one in the rollout, whose value is already known.
        next_value, last = value[successor], np.flatnonzero(successor < 0)
        beyond, agent = gather((joined(self._next, self.device), self.agent), last)
        inputs = critic.network.prepare(critic.gather(beyond), agent)
        next_value[last] = self._values(critic, passes, inputs, agent)
        critic.network.normalizer.update(sight.features)

        error = self.reward + self.discount * next_value - value
        advantage = self.traces.advantages(error, self.discount, lam)
        self.advantage = tensors(
            (advantage - advantage.mean()) / (advantage.std() + 1e-8), self.device
        )
        target = tensors(advantage + value, self.device)[:, None]
        critic.values.update(target)
        self.target = critic.values(target)

    def _values(self, critic: Critic, passes: Passes, inputs: Encoded, agent: Tensor) -> Array:
        size = passes.sizes[self.group]
        pieces = (take((inputs, agent), slice(at, at + size)) for at in range(0, len(agent), size))
        return torch.cat(passes.run([partial(critic, *piece) for piece in pieces])).cpu().numpy()
