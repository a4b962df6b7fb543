"""The networks of SIMS: a best response that sees its teammates' actions, and the signal policy.

S is the number of signals. W is that of all choices of all the team's agents, group after group.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from runner.algorithms.nfsp import AverageActor
from runner.algorithms.q_learning import QLearning
from runner.core.actions import ActionCodec
from runner.core.protocols import Choice, Mode, Policy
from runner.core.trees import Array, Tree, some, take
from runner.core.view import View
from runner.data.encoder import Chosen, ObservationEncoder, Seen
from runner.learn import Actor, Batch, JointPolicy, each_group
from runner.learn.policy import NeuralPolicy
from runner.learn.value_based import QActor
from runner.nets import Network
from runner.nets.devices import to_numpy
from runner.nets.layers import Linear, by_agent


class ResponseActor(QActor):
    """A Q-network with one more hidden layer, at which the teammates' actions come in.

    All that lies below that layer, and so its memory too, depends on its own observations alone.
    """

    LAYER_WIDTH = 64  # its network has as many outputs

    owner: Tensor

    def __init__(
        self, network: Network, actions: ActionCodec, params: QLearning.Params, owner: Array
    ) -> None:
        """`owner[W]` is the agent whose choice each is, counted from the first of this group."""
        super().__init__(network, actions, params)
        self.register_buffer("owner", torch.as_tensor(owner), persistent=False)
        width, sets = self.LAYER_WIDTH, network.sets
        self.value_inputs = Linear(len(owner), width, sets, gain=1.0, bias=0.1)
        self.value = Linear(width, 1, sets, gain=0.1)
        self.advantage_inputs = Linear(2 * len(owner), width, sets, gain=1.0, bias=0.1)
        self.advantages = Linear(width, actions.width, sets, gain=0.1)

    def head(self, outputs: Tensor, agent: Tensor, past: Tensor, present: Tensor) -> Tensor:
        """`[N, 1 + K]`: V and the advantages, from its network's `outputs`.

        `past[N, W]` has each agent's last action before this tick, one-hot, and `present[N, W]`
        those of this tick. V reads the past. The advantages read the teammates' past, and what
        the earlier agents have chosen on this tick.
        """

        def apply(layer: Linear, x: Tensor) -> Tensor:
            return by_agent(layer, x, agent, self.network.sets)

        is_teammates, is_earlier = self.owner != agent[:, None], self.owner < agent[:, None]
        visible = torch.cat([past * is_teammates, present * is_earlier], 1)
        value = apply(self.value, (outputs + apply(self.value_inputs, past)).relu())
        hidden = (outputs + apply(self.advantage_inputs, visible)).relu()
        return torch.cat([value, apply(self.advantages, hidden)], 1)

    def forward(self, outputs: Tensor, legal: Tree) -> Tensor:
        """Q = V + A - max(A), from the result of `head`."""
        value, advantages = outputs.split([1, self.actions.width], -1)
        advantages = self.masker(advantages, legal)
        return value[..., None] + (advantages - advantages.amax(-1, keepdim=True))


class ResponsePolicy(JointPolicy):
    """The team's best response. It plays only in training, where `SIMS.encode` gives its inputs."""

    actors: Any  # a `ResponseActor` for each group
    reads_state = True  # which is the team's last actions

    def choose_jointly(
        self, batch: Batch, outputs: list[Tensor], rng: np.random.Generator, mode: Mode
    ) -> list[Chosen]:
        """Agent after agent. Each is shown what the earlier ones have chosen."""
        past = batch.state
        present = torch.zeros_like(past)
        start = 0  # of the next agent's choices, among the W
        chosen: list[Chosen] = []
        by_group = outputs, each_group(batch.agent), each_group(batch.legal)
        for actor, *inputs in zip(self.actors, *by_group, strict=True):
            for number in range(actor.network.agents):
                features, agent, legal = take(inputs, (slice(None), number))
                acts = batch.acts[:, len(chosen)]
                head = actor.head(features, agent, past, present)
                chosen.append(actor.choose(head, legal, agent, rng, mode))
                one_hot = actor.masker.one_hot(chosen[-1].discrete)
                present[:, start : start + actor.actions.width] = one_hot * acts[:, None]
                start += actor.actions.width
        return chosen


class SignalActor(AverageActor):
    """pi_i(a | o, s). Its network has a set of logits for each signal."""

    def logits(self, seen: Seen, agent: Tensor) -> tuple[Tensor, Tree]:
        """`[N, S, K]`, and the memory after each row."""
        outputs, memory = super().outputs(seen, agent)
        return outputs.unflatten(1, (-1, self.actions.width)), memory

    def outputs(self, seen: Seen, agent: Tensor, sizes: Sequence[int] = ()) -> tuple[Tensor, Tree]:
        """The logits for each row's signal, which `with_signal` has made its last feature."""
        features, signal = seen.obs.features[:, :-1], seen.obs.features[:, -1].long()
        obs = seen.obs._replace(features=features.contiguous())
        logits, memory = self.logits(seen._replace(obs=obs), agent)
        return logits[torch.arange(len(signal), device=signal.device), signal], memory


class SignalPolicy(NeuralPolicy):
    """It draws a signal from mu for each episode. Given that, the agents act independently.

    Its memory is a pair: each copy's signal `[E]`, and the memory of its actors.
    """

    def __init__(
        self, encoder: ObservationEncoder, actors: Sequence[Actor], device: str, signals: int
    ) -> None:
        super().__init__(encoder, actors, device)
        self.mu_logits = nn.Parameter(torch.zeros(signals, device=device))

    def mu(self, mode: Mode) -> Array:
        """The probability of each signal. Greedy play always has the likeliest."""
        logits = to_numpy(self.mu_logits.detach()).astype(np.float64)
        if mode == "greedy":
            return np.eye(len(logits))[logits.argmax()]
        weights = np.exp(logits - logits.max())
        return weights / weights.sum()

    def draw(self, signal: Array, first: Array, rng: np.random.Generator, mode: Mode) -> Array:
        """`signal[E]`, with a new one where an episode begins."""
        if not some(first):
            return signal
        return np.where(first, rng.choice(len(self.mu_logits), len(first), p=self.mu(mode)), signal)

    def act(self, view: View, memory: Tree, rng: np.random.Generator, mode: Mode) -> Choice:
        copies = len(view.acts)
        signal, hidden = memory or (np.zeros(copies, np.int64), None)
        signal = self.draw(signal, view.first | (memory is None), rng, mode)
        seen = self.with_memory(self.encoder(view), view, hidden)
        chosen, hidden = self.choose(with_signal(seen, signal), view, rng, mode)
        return Choice(self.decode(chosen), (signal, hidden))

    def probabilities(self, view: View, memory: Tree, mode: Mode) -> None:
        """There are none, as the signal correlates the agents. Its `members` have them."""

    def members(self, mode: Mode) -> list[tuple[float, Policy]]:
        mu = self.mu(mode)
        return [(mu[signal], _GivenSignal(self, signal)) for signal in np.flatnonzero(mu).tolist()]


class _GivenSignal(NeuralPolicy):
    """The agents' policies for one signal."""

    def __init__(self, policy: SignalPolicy, signal: int) -> None:
        super().__init__(policy.encoder, policy.actors, policy.device)
        self.signal = signal

    def with_memory(self, seen: list[Seen], view: View, memory: Tree) -> list[Seen]:
        signal = np.full(len(view.acts), self.signal)
        return with_signal(super().with_memory(seen, view, memory), signal)


def with_signal(seen: Sequence[Seen], signal: Array) -> list[Seen]:
    """Each group's observations, with the `signal[E]` of their copy as one more feature."""
    signalled = []
    for rows in seen:
        features = rows.obs.features
        by_lane = signal.repeat(len(features) // len(signal)).astype(features.dtype)
        obs = rows.obs._replace(features=np.column_stack([features, by_lane]))
        signalled.append(rows._replace(obs=obs))
    return signalled
