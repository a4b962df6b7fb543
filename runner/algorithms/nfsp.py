"""Neural fictitious self-play (Heinrich and Silver 2016).

Q-learning finds a best response, and a second network learns the average of all responses so far,
from a reservoir of their actions. That average is the team's policy. In training, an episode is
played by the best response with the probability `anticipation`, and else by the average.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from runner.algorithms.q_learning import QLearning
from runner.config.limits import check_fits, machine_memory
from runner.config.needs import Needs, needs_exploring, needs_learning
from runner.config.ranges import Count
from runner.config.schedules import Coefficient, Rate
from runner.core.context import Context
from runner.core.errors import ParamError
from runner.core.observations import Encoded
from runner.core.protocols import Decisions
from runner.core.stored import stored
from runner.core.trees import Array, Tree, gather, some, tree_map
from runner.core.view import View
from runner.data.encoder import Chosen, Seen
from runner.data.team_ledgers import Acted
from runner.learn import Batch, StochasticActor
from runner.learn.policy import NeuralPolicy
from runner.learn.reservoir import Reservoir
from runner.learn.team import frozen_copy
from runner.nets import Action, Network
from runner.nets.devices import tensors
from runner.nets.network import seeded, share_across


@stored(
    "nfsp",
    responding="responding",
    reservoirs="reservoirs",
    average_optimizer="average_optimizer",
)
class NFSP(QLearning):
    """The team of `team=nfsp`. `live_policy` is the best response, and `average` plays tests."""

    @dataclass(frozen=True)
    class Params(QLearning.Params):
        anticipation: Rate
        reservoir: Count
        average_lr: Coefficient

        NEEDS: ClassVar[Needs] = (
            needs_learning("reservoir average_lr"),
            needs_exploring("anticipation"),
        )

    params: Params
    label = "NFSP"

    def __init__(self, context: Context, params: Params) -> None:
        self.reservoirs = self.make_reservoirs(context, params)
        super().__init__(context, params)
        if self.communicates:
            raise ParamError(
                "communication",
                f"does not fit {self.label}, whose average policy imitates each agent alone. "
                "Set it to none, or use mmd",
            )
        with seeded(self.rng):
            self.average = self.make_average_policy()
        self.networks["average"] = self.average
        self.average_optimizer = self.make_optimizer(self.average, lr=params.average_lr)
        self.responding = np.zeros(context.copies, bool)  # where the best response plays
        if context.learn:
            check_fits(self.reservoir_bytes(), machine_memory(), "reservoir")

    def update(self, batch: Batch) -> Tensor:
        """The average policy takes a step for each of the best response's."""
        td_error = super().update(batch)
        if (loss := self.supervised_loss(batch)) is not None:
            self.log("actor_grad_norm", self.average_optimizer.step(loss))
            self.log("policy_loss", loss)
        return td_error

    def supervised_loss(self, batch: Batch) -> Tensor | None:
        """The mean loss of the groups that `batch` is of. None while their reservoirs are empty."""
        groups = [rows.group for rows in batch.groups if len(self.reservoirs[rows.group])]
        if not groups:
            return None
        return torch.stack([self.average_policy_loss(group) for group in groups]).mean()

    def average_policy_loss(self, group: int) -> Tensor:
        """-E[log Pi(a | s)], over the best response's actions in the reservoir."""
        rows = self.reservoirs[group].sample(self.params.batch, self.rng)
        agent, discrete, seen = tensors(rows, self.device)
        actor = self.average.actors[group]
        policy = actor(actor.outputs(seen, agent)[0], seen.legal, agent)
        return -policy.log_prob(Action(discrete, discrete[:, :0])).mean()

    def act(self, view: View) -> Tree:
        self.follow_clock()
        if self.context.explore and some(view.first):
            draws = self.rng.random(np.count_nonzero(view.first))
            self.responding[view.first] = draws < self.params.anticipation(self.clock)
        seen = self.encode(view)
        responders = replace(view, acts=view.acts & self.responding[:, None])
        responses, _ = self.live_policy.choose(seen, responders, self.rng, "explore")
        averages, self.memory = self.choose_average(seen, view)
        chosen = []
        for group, response, average in zip(self.groups, responses, averages, strict=True):
            responds = responders.acts[:, group.index].ravel()
            discrete: Tree = np.where(responds[:, None], response.discrete, average.discrete)
            exploratory = response.exploratory | ~responds
            chosen.append(Chosen(discrete, response.continuous, exploratory=exploratory))
        self.acted = Acted(view, seen, chosen)
        return self.live_policy.decode(chosen)

    def choose_average(self, seen: Sequence[Seen], view: View) -> tuple[list[Chosen], Tree]:
        """The average policy's actions, and the new memory."""
        return self.average.choose(seen, view, self.rng, self.context.mode)

    def add(self, decisions: Sequence[Decisions | None], ticks: float, source: int = 0) -> None:
        super().add(decisions, ticks, source)
        self.add_to_reservoirs(decisions)

    def add_to_reservoirs(self, decisions: Sequence[Decisions | None]) -> None:
        for ledger, closed in enumerate(decisions):
            if closed is None:
                continue
            if self.joint:
                self._add_joint_decisions(closed)
            else:
                self._add_to_reservoir(ledger, closed.lane, closed.seen, closed.chosen)

    def _add_joint_decisions(self, decisions: Decisions) -> None:
        """With a mixer, the reservoirs still hold a row for each agent that acts."""
        for group in range(len(self.groups)):
            seen = tree_map(_without_agent_axis, decisions.seen.groups[group])
            chosen = tree_map(_without_agent_axis, decisions.chosen.groups[group])
            chosen = chosen._replace(exploratory=chosen.exploratory | ~seen.acts)
            lane = np.arange(len(seen.acts))
            self._add_to_reservoir(group, lane, seen._replace(acts=None), chosen)

    def _add_to_reservoir(self, group: int, lane: Array, seen: Seen, chosen: Chosen) -> None:
        """Only the best response's greedy actions go there."""
        if len(greedy := np.flatnonzero(~chosen.exploratory)):
            agent = lane % len(self.groups[group].agents)
            rows = gather((agent, chosen.discrete, seen._replace(state=None)), greedy)
            self.reservoirs[group].add(rows, self.rng)

    def policy(self) -> NeuralPolicy:
        return frozen_copy(self.average)

    def make_reservoirs(self, context: Context, params: Params) -> list[Any]:
        return [Reservoir(params.reservoir) for _ in context.spec.groups]

    def reservoir_bytes(self) -> int:
        return self.params.reservoir * sum(self.decision_bytes()) // 2

    def make_average_policy(self) -> NeuralPolicy:
        actors = []
        for group, response in enumerate(self.actors):
            network = self.make_average_network(group, response.actions.width, gain=0.01)
            actors.append(AverageActor(network, response.actions, response.network))
        share_across([actor.network for actor in actors], self.params)
        return NeuralPolicy(self.live_policy.encoder, actors, self.device)

    def make_average_network(self, group: int, outputs: int, gain: float) -> Network:
        response = self.actors[group].network
        return Network(
            [self.encoder.codecs[group]],
            outputs,
            response.agents,
            replace(self.params, recurrent=False),
            gain=gain,
            appended=response.memory_size,
        )


class AverageActor(StochasticActor):
    """It shares the input statistics of the best response's network, and reads its hidden state."""

    def __init__(self, network: Network, actions: Any, response: Network) -> None:
        super().__init__(network, actions)
        network.normalizer = response.normalizer
        self._response = (response,)  # in a tuple, its weights are not among this module's

    @property
    def memory_size(self) -> int:
        return self._response[0].memory_size

    def outputs(self, seen: Seen, agent: Tensor, sizes: Sequence[int] = ()) -> tuple[Tensor, Tree]:
        inputs, memory = self.network.prepare(seen.obs, agent), None
        if self.memory_size:
            with torch.no_grad():
                _, memory = self._response[0](inputs, agent, seen.memory)
            inputs = Encoded(torch.cat([inputs.features, memory], 1), inputs.images)
        return self.network(inputs, agent)[0], memory


def _without_agent_axis(array: Array) -> Array:
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
