"""Signal-mediated strategies (Cacciamani et al. 2021): NFSP for a team that must correlate.

In the team's best response, the agents choose one after the other, and see each other's actions.
Its episodes fill a reservoir. A distribution mu over signals and a policy pi_i(a | o, s) for each
agent are fitted to those, and are the team's average policy. There, one signal is drawn for each
episode, and nobody sees a teammate's action. The networks are in `sims_actors.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from runner.algorithms.nfsp import NFSP
from runner.algorithms.sims_actors import (
    ResponseActor,
    ResponsePolicy,
    SignalActor,
    SignalPolicy,
    with_signal,
)
from runner.config.needs import Need, Needs, needs_learning
from runner.config.ranges import Few
from runner.config.schedules import Coefficient
from runner.core.context import Context
from runner.core.errors import ParamError
from runner.core.observations import Encoded
from runner.core.protocols import Decisions
from runner.core.stored import stored
from runner.core.trees import Tree, take
from runner.core.view import View
from runner.data.encoder import Chosen, ObservationEncoder, Seen
from runner.learn import Actor, Batch, each_group
from runner.learn.episode_reservoir import EpisodeReservoir
from runner.nets import Action, ActionDistribution
from runner.nets.devices import tensors, to_numpy
from runner.nets.network import share_across


def sims_loss(log_mu: Tensor, log_prob: Tensor, entropy: Tensor, beta: float) -> Tensor:
    """E[-log sum_s mu(s) prod_t prod_i pi_i(a_it | o_it, s) + beta * mean_s sum_t sum_i H(pi_i)].

    The expectation is over B episodes. `log_prob` and `entropy` are `[B, S]`: for each signal,
    their sums over an episode's steps t and agents i. `log_mu` is `[S]`.
    """
    log_likelihood = (log_mu + log_prob).logsumexp(1)
    return (beta * entropy.mean(1) - log_likelihood).mean()


@stored("sims", signal="signal", last_actions="last_actions")
class SIMS(NFSP):
    """The team of `team=sims`. In its decisions, the state is the agents' last actions."""

    @dataclass(frozen=True)
    class Params(NFSP.Params):
        signals: Few
        purity: Coefficient

        NEEDS: ClassVar[Needs] = (
            needs_learning("purity"),
            Need("double duelling", "another team, such as nfsp", lambda _, __: False),
        )

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.mixer != "vdn":
                raise ParamError("mixer", "should be vdn, as sims adds up its agents' values")
            for key in ("recording", "learn_from_others"):
                if getattr(self, key):
                    raise ParamError(
                        key, "is not for sims, which learns from its own play. Drop it"
                    )

    params: Params
    average: SignalPolicy
    label = "SIMS"
    architecture_keys = (*NFSP.architecture_keys, "signals")
    needs_whole_episodes = True
    overrule = None  # type: ignore[assignment]  # it learns from its own play alone

    def __init__(self, context: Context, params: Params) -> None:
        groups = context.spec.groups
        self.columns = [column for group in groups for column in group.columns]
        widths = [group.actions.width for group in groups for _ in group.agents]
        self.owner = np.arange(len(widths)).repeat(widths)  # the agent of each of the W choices
        self.last_actions = np.zeros((context.copies, sum(widths)), np.float32)  # one-hot
        self.signal = np.zeros(context.copies, np.int64)
        # In its decisions, these take the place of the game's state.
        state_space = spaces.Dict(last_actions=spaces.Box(0, 1, (sum(widths),)))
        context.spec = replace(context.spec, state_space=state_space, state_entities={})
        super().__init__(context, params)
        self.reads_state = False

    def supervised_loss(self, batch: Batch) -> Tensor | None:
        """`sims_loss` on episodes from the reservoir, divided by their usual length."""
        (reservoir,) = self.reservoirs
        if not len(reservoir):
            return None
        rows, lengths = reservoir.sample(self.params.batch, self.rng)
        rows, episode = tensors((rows, np.arange(len(lengths)).repeat(lengths)), self.device)
        log_prob = entropy = torch.zeros(len(lengths), self.params.signals, device=self.device)
        for actor, (seen, discrete) in zip(self.average.actors, rows, strict=True):
            decision, agent = seen.acts.nonzero(as_tuple=True)  # not the dead, nor those off turn
            if len(agent):
                seen, discrete = take((seen, discrete), (decision, agent))
                policy, action = _for_each_signal(actor, seen, agent, discrete)
                log_prob = log_prob.index_add(0, episode[decision], policy.log_prob(action))
                entropy = entropy.index_add(0, episode[decision], policy.entropy())

        log_mu = self.average.mu_logits.log_softmax(0)
        self.log("signal_entropy", -(log_mu.exp() * log_mu).sum())
        self.log("policy_entropy", entropy.mean() / reservoir.mean_length)
        loss = sims_loss(log_mu, log_prob, entropy, self.params.purity(self.clock))
        return loss / reservoir.mean_length

    def q_values(self, batch: Batch, target: bool = False) -> list[Tensor]:
        """Q_i = V_i(o_i) + A_i(o_i, a_1, ..., a_i), where the best a_i has the advantage 0.

        So the sum of the agents' Q is highest if each in turn takes its own best action.
        """
        actors: Any = (self.target_networks if target else self.networks)["policy"].actors
        past = batch.state
        present = torch.zeros_like(past)  # `batch.next` has no actions, and V needs none
        if batch.action is not None:
            present = self._one_hot(each_group(batch.action), batch.acts)
        q_values = []
        groups = zip(batch.each_actor(actors), each_group(batch.agent), strict=True)
        for (actor, outputs, legal), agent in groups:
            decisions, agents = agent.shape
            actions = [part.repeat_interleave(agents, 0) for part in (past, present)]
            head = actor.head(outputs.flatten(0, 1), agent.flatten(), *actions)
            q_values.append(actor(head.unflatten(0, (decisions, agents)), legal))
        return q_values

    def target(self, batch: Batch) -> Tensor:
        """y = r + discount * sum_i V'_i(o'_i), since V_i is the highest Q_i."""
        next_q = self.q_values(batch.next, target=True)
        values = batch.join([q.amax(-1).mean(-1) for q in next_q])
        return batch.reward + batch.discount * (values * batch.next.acts).sum(1)

    def act(self, view: View) -> Tree:
        self.signal = self.average.draw(self.signal, view.first, self.rng, self.context.mode)
        self.last_actions = self.last_actions * ~view.first[:, None]
        actions = super().act(view)
        acts = view.acts[:, self.columns]
        present = to_numpy(self._one_hot(*tensors((self.acted.chosen, acts), self.device)))
        self.last_actions = np.where(acts[:, self.owner], present, self.last_actions)
        return actions

    def encode(self, view: View) -> list[Seen]:
        seen = self.live_policy.with_memory(self.live_policy.encoder(view), view, self.memory)
        return [rows._replace(state=Encoded(self.last_actions)) for rows in seen]

    def choose_average(self, seen: Sequence[Seen], view: View) -> tuple[list[Chosen], Tree]:
        return super().choose_average(with_signal(seen, self.signal), view)

    def add_to_reservoirs(self, decisions: Sequence[Decisions | None]) -> None:
        """Of the best response's episodes, the joint decisions in which nobody has explored."""
        (closed,), (reservoir,) = decisions, self.reservoirs
        if closed is not None:
            by_group = zip(closed.seen.groups, closed.chosen.groups, strict=True)
            rows = [(seen, chosen.discrete) for seen, chosen in by_group]
            reservoir.add(rows, closed.lane, closed.ends, ~closed.chosen.exploratory, self.rng)

    def make_reservoirs(self, context: Context, params: NFSP.Params) -> list[Any]:
        return [EpisodeReservoir(params.reservoir)]

    def reservoir_bytes(self) -> int:
        return self.params.reservoir * self.step_bytes() // 2

    def make_actor(self, group: int) -> Actor:
        actions = super().make_actor(group).actions  # which refuses continuous ones
        network = self.make_network(group, ResponseActor.LAYER_WIDTH)
        owner = self.owner - self.columns.index(self.groups[group].columns[0])
        return ResponseActor(network, actions, self.params, owner)

    def make_policy(self, encoder: ObservationEncoder) -> ResponsePolicy:
        return ResponsePolicy(encoder, self.actors, self.device)

    def make_average_policy(self) -> SignalPolicy:
        signals = self.params.signals
        actors = []
        for group, response in enumerate(self.actors):
            # With a small gain, all signals would start with one policy, and get one gradient.
            network = self.make_average_network(group, signals * response.actions.width, gain=1.0)
            actors.append(SignalActor(network, response.actions, response.network))
        share_across([actor.network for actor in actors], self.params)
        return SignalPolicy(self.live_policy.encoder, actors, self.device, signals)

    def _one_hot(self, actions: Sequence[Action | Chosen], acts: Tensor) -> Tensor:
        """The team's action `[N, W]` from each group's. It is 0 where `acts[N, A]` is not set."""
        pairs = zip(self.actors, actions, strict=True)
        parts = [
            actor.masker.one_hot(action.discrete).view(len(acts), -1) for actor, action in pairs
        ]
        return torch.cat(parts, 1) * acts[:, tensors(self.owner, self.device)]


def _for_each_signal(
    actor: Any, seen: Seen, agent: Tensor, discrete: Tensor
) -> tuple[ActionDistribution, Action]:
    """The policy of N rows and their action, with a second axis over the signals."""
    logits, _ = actor.logits(seen, agent)
    legal = None if seen.legal is None else seen.legal[:, None]
    discrete = discrete[:, None].repeat(1, logits.shape[1], 1)
    return actor(logits, legal, agent), Action(discrete, discrete[..., :0])
