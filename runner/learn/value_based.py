"""What learners of Q-values share, whether they learn from replay or from rollouts.

An action of several discrete elements has a head for each, and its value is the mean of theirs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from runner.config.imports import is_reference
from runner.config.needs import Need, Needs, needs_exploring, needs_learning, needs_setting
from runner.config.ranges import Few, Layers
from runner.config.schedules import Coefficient, Rate
from runner.core.actions import ActionCodec
from runner.core.errors import InputError, ParamError
from runner.core.protocols import Mode
from runner.core.spaces import describe, summarize
from runner.core.trees import Tree
from runner.data.encoder import Chosen
from runner.learn.batch import Batch, each_group
from runner.learn.learning_team import LearningTeam
from runner.learn.policy import Actor
from runner.nets import Action, Network, QMIXMixer, StateNetwork, VDNMixer, epsilon_greedy
from runner.nets.distribution import at_choices, one_hot_argmax, uniform_over_legal
from runner.nets.mixers import UsersMixer

LOWEST_TEMPERATURE = 1e-6


def _can_sample(_: Any, team: "ValueBased") -> bool:
    """Whether a subclass has given it another kind of actor, as NFSP does."""
    actors = [part for part in team.networks.modules() if isinstance(part, Actor)]
    return any(type(actor) is not QActor for actor in actors)


class ValueBased(LearningTeam):
    """Agents that act on their Q-values, and a mixer that makes the team's value of theirs.

    It brings the actor, exploration and the mixers, with their config keys. It is the first of two
    bases, and `OffPolicy` or `OnPolicy` is the second: `class PQN(ValueBased, OnPolicy)`.
    """

    @dataclass(frozen=True)
    class Params(LearningTeam.Params):
        duelling: bool
        mixer: str | None
        mixer_width: Few
        mixer_hidden: Layers
        exploration: Literal["epsilon", "boltzmann"]
        epsilon: Rate
        temperature: Coefficient

        NEEDS: ClassVar[Needs] = (
            needs_learning("mixer mixer_width mixer_hidden"),
            needs_exploring("exploration epsilon temperature"),
            needs_setting("mixer_width mixer_hidden", "mixer", "qmix"),
            needs_setting("epsilon", "exploration", "epsilon"),
            needs_setting("temperature", "exploration", "boltzmann"),
            Need("test_mode", "a stochastic policy, and Q-learning's is greedy", _can_sample),
        )

        def __post_init__(self) -> None:
            if self.mixer not in (None, "none", "vdn", "qmix") and not is_reference(self.mixer):
                raise ParamError("mixer", "should be none, vdn, qmix or a module:Class")

    params: Params
    architecture_keys = (*LearningTeam.architecture_keys, "duelling")
    target_networks: Any  # those of `OffPolicy`
    _spreads_epsilon = True

    def setup(self) -> None:
        super().setup()
        self.networks["mixer"] = self.make_mixer()

    def make_mixer(self) -> nn.Module:
        """Return the module that becomes `networks["mixer"]`: by default, as the key `mixer` says.

        `action_value` calls it with the agents' values `[N, A]` and `batch.joint_state`, which it
        reads through a `StateNetwork`. A `mixer=module:Class` gets a tensor.
        """
        params, agents = self.params, len(self.context.spec.agents)
        state = self.encoder.state_codecs
        if params.mixer == "qmix":
            return QMIXMixer(state, agents, params.mixer_width, params.mixer_hidden, params)
        if params.mixer and is_reference(params.mixer):
            return UsersMixer(params.mixer, state, agents, params)
        return VDNMixer()

    def make_state_network(self, outputs: int, appended: int = 0) -> StateNetwork:
        """A `StateNetwork` with the hidden layers `mixer_hidden`, for a team with a mixer.

        It maps the state and `appended` more inputs to `outputs` numbers. Anywhere in `networks`,
        it has its input statistics kept up to date.
        """
        params = self.params
        if not self.has_mixer:
            raise ParamError("mixer", "gives no state for make_state_network. Set it to vdn")
        return StateNetwork(
            self.encoder.state_codecs, outputs, params.mixer_hidden, params, appended
        )

    def q_values(self, batch: Batch, target: bool = False) -> list[Tensor]:
        """For each group, the values `[..., D, M]` of the M choices of each of D action elements.

        Those of illegal actions are hugely negative. With `target`, they are the target network's,
        which only `OffPolicy` has.
        """
        actors: Any = (self.target_networks if target else self.networks)["policy"].actors
        parts = zip(batch.groups, batch.forward(actors), strict=True)
        q_values = []
        for rows, outputs in parts:
            q = actors[rows.group](outputs.values, rows.seen.legal)
            if batch.is_joint and not self.has_mixer:
                # An agent that is dead or off turn has no choice, but rewards may still come to it.
                q = torch.where(rows.seen.acts[..., None, None], q, outputs.values[..., :1, None])
            q_values.append(q)
        return q_values

    def greedy(self, q_values: Sequence[Tensor]) -> list[Action]:
        """For each group, the `Action` with the highest of its `q_values`."""
        return [Action(q.argmax(-1), q.new_empty(*q.shape[:-2], 0)) for q in q_values]

    def agent_values(self, batch: Batch, q_values: Sequence[Tensor], action: Any) -> Tensor:
        """`[...]`: each agent's value of its own `action`, which comes by group.

        With a mixer, it is 0 for an agent that is dead or off turn.
        """
        pairs = zip(q_values, each_group(action), strict=True)
        values = batch.join([_value_of(taken, q) for q, taken in pairs])
        return values * batch.acts if self.has_mixer else values

    def action_value(
        self, batch: Batch, q_values: Sequence[Tensor], action: Any, target: bool = False
    ) -> Tensor:
        """Q(s, a): `agent_values`, and with a mixer the team's value of those, `[N]`.

        With `target`, the mixer is the target network's.
        """
        values = self.agent_values(batch, q_values, action)
        if not self.has_mixer:
            return values
        mixer = (self.target_networks if target else self.networks)["mixer"]
        return mixer(values, batch.joint_state)

    def make_actor(self, group: int) -> Actor:
        """Return the `Actor` of `self.groups[group]`, which explores by the key `exploration`."""
        actions, name = self.groups[group].actions, self.context.name
        if actions.continuous_size:
            raise InputError(
                f"Q-learning needs discrete actions, but team {name} has "
                f"{summarize(describe(actions.space))}. Use team@{name}=sac or mappo, or give the "
                "game discrete actions."
            )
        network = self.make_network(group, actions.width + self.params.duelling, gain=0.1)
        return QActor(network, actions, self.params)

    def update_normalizers(self, batch: Batch) -> None:
        super().update_normalizers(batch)
        if batch.joint_state:
            for part in self.networks.modules():
                if isinstance(part, StateNetwork | UsersMixer):
                    part.normalizer.update(batch.joint_state.features)

    @property
    def has_mixer(self) -> bool:
        """Whether the team learns one value. It can be `joint` without, to communicate."""
        return self.params.mixer not in (None, "none")

    @property
    def joint(self) -> bool:
        return self.has_mixer or self.communicates

    @property
    def _needs_state(self) -> bool:
        return self.has_mixer or self.central


def _value_of(action: Action, q: Tensor) -> Tensor:
    """`[...]`, from `q[..., D, M]`: the mean value of the action's D choices."""
    values = at_choices(q, action.discrete)
    return values.squeeze(-1) if values.shape[-1] == 1 else values.mean(-1)


class QActor(Actor):
    """It takes the best action. To explore, it is epsilon-greedy, or samples softmax(Q / T)."""

    def __init__(self, network: Network, actions: ActionCodec, params: ValueBased.Params) -> None:
        super().__init__(network, actions)
        self.params = params

    def forward(self, outputs: Tensor, legal: Tree) -> Tensor:
        """Duelling: Q = V + A - mean(A) (Wang et al. 2016, eq. 9)."""
        if self.params.duelling:
            value, advantages = outputs.split([1, self.actions.width], -1)
            outputs = advantages + (value - advantages.mean(-1, keepdim=True))
        return self.masker(outputs, legal)

    @property
    def epsilon(self) -> float:
        return self.params.epsilon(self.clock)

    @property
    def temperature(self) -> float:
        return max(self.params.temperature(self.clock), LOWEST_TEMPERATURE)

    def choose(
        self, outputs: Tensor, legal: Tree, agent: Tensor, rng: np.random.Generator, mode: Mode
    ) -> Chosen:
        q = self.forward(outputs, legal)
        if mode != "explore":
            discrete, exploratory = q.argmax(-1), q.new_zeros(len(q), dtype=torch.bool)
        elif self.params.exploration == "epsilon":
            discrete, exploratory = epsilon_greedy(q, self.epsilon, rng)
        else:
            discrete = (q + self.temperature * q.new_tensor(rng.gumbel(size=q.shape))).argmax(-1)
            exploratory = (discrete != q.argmax(-1)).any(-1)
        return Chosen(discrete, q.new_zeros(len(q), 0), exploratory=exploratory)

    def probabilities(self, outputs: Tensor, legal: Tree, agent: Tensor, mode: Mode) -> Tensor:
        q = self.forward(outputs, legal)
        if mode != "explore":
            probs = one_hot_argmax(q)
        elif self.params.exploration == "epsilon":
            probs = one_hot_argmax(q).lerp(uniform_over_legal(q), self.epsilon)
        else:
            probs = (q / self.temperature).softmax(-1)
        return self.masker.flatten(probs)
