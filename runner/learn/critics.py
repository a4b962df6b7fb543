"""The critics: V(s) for PPO, and Q(s, a) for DDPG and SAC. Each has a network for each group.

A critic reads the actor's hidden state rather than keep its own, so it can value any decision
alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from runner.config.needs import Need, Needs, needs_learning
from runner.config.ranges import Layers
from runner.config.schedules import Coefficient
from runner.core.entity_sets import FeatureRow
from runner.core.errors import ParamError
from runner.core.observations import Encoded
from runner.core.trees import Array, Tree, tree_map
from runner.learn.batch import Batch, GroupRows, each_group
from runner.learn.chunks import Chunking
from runner.learn.entity_checks import check_declarations
from runner.learn.needs import BUILT_IN_LAYERS, takes_hidden
from runner.learn.team import NeuralTeam
from runner.learn.teammates import Teammates
from runner.nets.distribution import Action
from runner.nets.encoders import ENCODERS, EncoderName
from runner.nets.network import Network, NetworkParams, share_across
from runner.nets.normalizer import Normalizer

# A central Q critic reads the state and the others' actions at this scale. At full scale it learns
# values from them, in units that then cannot tell what the agent's own action does.
CONTEXT_SCALE = 0.15


@dataclass(frozen=True)
class CriticParams:
    """Each of the last five is the actor's if it is None."""

    critic: Literal["local", "central"]
    critic_hidden: Layers | None
    critic_network: str | None
    critic_network_args: dict[str, Any] | None
    critic_encoder: EncoderName | None
    critic_lr: Coefficient | None

    NEEDS: ClassVar[Needs] = (
        needs_learning("critic critic_hidden critic_network critic_network_args critic_lr"),
        needs_learning("critic_encoder"),
        Need(
            "critic_hidden",
            BUILT_IN_LAYERS,
            lambda _, team: takes_hidden(getattr(team.networks, "critics", team.networks)),
        ),
        Need(
            "critic_network_args",
            "critic_network=module:Class",
            lambda params, _: (params.critic_network or params.network) not in (None, "none"),
        ),
    )


def _critic_network(
    team: NeuralTeam, group: int, outputs: int, gain: float, extra: FeatureRow, appended: int = 0
) -> Network:
    """It takes the agent's observation, then the state if the team has one."""
    params: Any = team.params
    changes: dict[str, Any] = {"recurrent": False}
    # A user's learner need not have the keys of `CriticParams`.
    if (network := getattr(params, "critic_network", None)) is not None:
        changes["network"] = None if network == "none" else network
        changes["network_args"] = {}
    if (network_args := getattr(params, "critic_network_args", None)) is not None:
        changes["network_args"] = network_args
    if (hidden := getattr(params, "critic_hidden", None)) is not None:
        changes["hidden"] = hidden
    if (encoder := getattr(params, "critic_encoder", None)) is not None:
        changes["encoder"] = encoder
        _check_entities(team, encoder, extra)
    codecs = [team.encoder.codecs[group], *team.encoder.state_codecs]
    network_params: NetworkParams = replace(params, **changes)
    agents = len(team.groups[group].agents)
    keys = {name: f"critic_{name}" for name in changes}
    try:
        return Network(codecs, outputs, agents, network_params, gain, extra, appended)
    except ParamError as error:
        raise error.renamed(keys.get(error.name, error.name)) from None


def _check_entities(team: NeuralTeam, encoder: EncoderName, extra: FeatureRow) -> None:
    """They may be in the observations, in the state, or in `extra`, as a Q critic's teammates."""
    if encoder not in ENCODERS:
        return
    check_declarations(team.encoder, "critic_encoder")
    codecs = *team.encoder.codecs, *team.encoder.state_codecs
    if not (extra.sets or any(codec.row.sets for codec in codecs)):
        raise ParamError(
            "critic_encoder",
            "needs entities, and this critic sees none. Declare them with env.obs_entities or "
            "env.state_entities, or set it to null",
        )


def _observation_and_state(batch: Batch, rows: GroupRows, *more: Tensor | None) -> Encoded:
    """With a row for each agent of each decision."""
    obs, state = rows.seen.obs, rows.state
    if batch.is_joint:
        agents = rows.agent.shape[1]
        obs = tree_map(lambda part: part.flatten(0, 1), obs)
        state = tree_map(lambda part: part.repeat_interleave(agents, 0), batch.joint_state)
    parts = [obs, *([state] if state else []), *(Encoded(x) for x in more if x is not None)]
    if len(parts) == 1:
        return obs
    images = tuple(image for part in parts for image in part.images)
    return Encoded(torch.cat([part.features for part in parts], 1), images)


def _chunking(team: NeuralTeam, group: int, joint: bool, joint_action_size: int = 0) -> Chunking:
    """`joint` is whether the critic's batches have an agent axis."""
    observation = team.encoder.codecs[group].bytes + 4 * team.actors[group].memory_size
    state = team.encoder.state_bytes + 4 * joint_action_size
    return Chunking(observation, state, len(team.groups[group].agents) if joint else 1)


class _GroupValueCritic(nn.Module):
    def __init__(self, network: Network, normalize_values: bool) -> None:
        super().__init__()
        self.network = network
        self.networks = [network]
        self.values = Normalizer(np.array([normalize_values]))


class ValueCritic(nn.ModuleList):
    """PPO's V(s), with a network for each group of `team`, which is the learner.

    It reads an agent's observation, the state if the team is `central`, and the actor's hidden
    state. With `normalize_values`, its outputs are in standard deviations of its targets. With a
    wide state it takes a batch in chunks, and then has no second derivative.
    """

    def __init__(self, team: NeuralTeam, normalize_values: bool = True) -> None:
        networks = []
        for group, actor in enumerate(team.actors):
            memory = FeatureRow.unmeasured(actor.network.memory_size)
            networks.append(_critic_network(team, group, 1, gain=1.0, extra=memory))
        share_across(networks, team.params)
        critics = [_GroupValueCritic(network, normalize_values) for network in networks]
        super().__init__(critics)
        self.groups = critics
        self.chunkings = [_chunking(team, group, joint=False) for group in range(len(critics))]
        self.to(team.device)

    def forward(self, batch: Batch) -> Tensor:
        """`[N]`: the normalised values of a batch without an agent axis."""
        return self.chunkings[batch.group].forward(self._values, self, batch)

    def _values(self, batch: Batch) -> Tensor:
        network, agent = self.groups[batch.group].network, batch.agent
        return network(network.prepare(self._inputs(batch), agent), agent)[0].squeeze(1)

    def value_normalizer(self, batch: Batch) -> Normalizer:
        """The `Normalizer` of the value targets of the batch's group."""
        return self.groups[batch.group].values

    def update_normalizer(self, batch: Batch) -> None:
        """Add the batch's observations and states to the statistics of its inputs."""
        normalizer = self.groups[batch.group].network.normalizer
        for _, chunk in self.chunkings[batch.group].split(batch):
            normalizer.update(self._inputs(chunk).features)

    def _inputs(self, batch: Batch) -> Encoded:
        (rows,) = batch.groups
        return _observation_and_state(batch, rows, rows.seen.memory)


class _GroupQCritic(nn.Module):
    """The twin networks of one group. They share their input statistics."""

    others_mask: Tensor  # [A, all actions]: CONTEXT_SCALE at those that are not the agent's own

    def __init__(self, twins: Sequence[Network], others_mask: Array) -> None:
        super().__init__()
        self.twins = nn.ModuleList(twins)
        self.networks = list(twins)
        for twin in twins:
            twin.normalizer = twins[0].normalizer
        mask = CONTEXT_SCALE * torch.as_tensor(others_mask)
        self.register_buffer("others_mask", mask, persistent=False)


class QCritic(nn.ModuleList):
    """Q(s, a) of each agent of `team`, which is the learner, by `count` networks.

    For a joint team it is central (Lowe et al. 2017): it also reads the state, the teammates'
    actions, and `other_actions` numbers of other teams'. An agent's value has a gradient for its
    own action alone. With an encoder, it reads the teammates and their actions as entities.

    A team that is joint only to communicate has no state, and its critic is local: it reads what
    the agent has heard, without which no message would seem of any use.

    With `tabular`, it has an output for each of the agent's discrete choices, and these are
    averaged by the action's probabilities. Otherwise the action is an input. With a wide state it
    takes a batch in chunks, and then has no second derivative.
    """

    def __init__(
        self, team: NeuralTeam, count: int, tabular: bool = False, other_actions: int = 0
    ) -> None:
        is_central = team.joint and team.reads_state
        heard_size = team.params.message_size if team.communicates and not is_central else 0
        sizes = [group.actions.width + group.actions.continuous_size for group in team.groups]
        # For each number of the joint action: whose it is, as (group, agent).
        owners = [
            (index, agent)
            for index, group in enumerate(team.groups)
            for agent in range(len(group.agents))
            for _ in range(sizes[index])
        ]
        self.teammates = None
        extra = FeatureRow.unmeasured(0)
        encoder = getattr(team.params, "critic_encoder", None) or team.params.encoder
        if is_central and encoder in ENCODERS:
            self.teammates = Teammates(team, sizes)
            owners, extra = [], self.teammates.row
        owners = [*owners, *[(-1, -1)] * other_actions] if is_central else []
        critics = []
        for index, group in enumerate(team.groups):
            own_action = group.actions.continuous_size if tabular else sizes[index]
            joint_inputs = 1 + len(owners) if team.joint else 0  # whether it acts; the joint action
            from_actor = team.actors[index].network.memory_size + heard_size
            appended = from_actor + own_action + joint_inputs
            outputs = 1 + (group.actions.width if tabular else 0)
            twins = [
                _critic_network(team, index, outputs, gain=0.1, extra=extra, appended=appended)
                for _ in range(count)
            ]
            mask = [
                [owner != (index, agent) for owner in owners] for agent in range(len(group.agents))
            ]
            critics.append(_GroupQCritic(twins, np.array(mask, bool)))
        for twins_of_groups in zip(*(critic.networks for critic in critics), strict=True):
            share_across(twins_of_groups, team.params)
        super().__init__(critics)
        self.groups = critics
        joint_size = len(owners) + len(extra.measured)
        self.chunkings = [
            _chunking(team, group, team.joint, joint_size) for group in range(len(critics))
        ]
        self.is_central = is_central
        self.tabular, self.maskers = tabular, [actor.masker for actor in team.actors]
        self.to(team.device)

    def forward(
        self, batch: Batch, action: Any, memories: Sequence[Tree] | None, count: int | None = None
    ) -> Tensor:
        """Q(s, a) by the first `count` networks, or by all: `[N, count]` or `[N, A, count]`.

        `action` comes by group. `memories` has the hidden states of each group's actor, followed
        by what it has heard if a local critic's team communicates. Without either, it is None.
        """
        actions = [
            self._encoded(rows, group_action)
            for rows, group_action in zip(batch.groups, each_group(action), strict=True)
        ]
        joint_action = None
        if self.is_central:
            parts = [torch.cat([a.discrete, a.continuous], 2).detach().flatten(1) for a in actions]
            others = [] if batch.other_actions is None else [batch.other_actions]
            joint_action = torch.cat([*parts, *others], 1)
        values = []
        for place, rows in enumerate(batch.groups):
            group_values = partial(self._group_values, place, count)
            inputs = actions[place], memories and memories[place], joint_action
            values.append(self.chunkings[rows.group].forward(group_values, self, batch, *inputs))
        return batch.join(values)

    def update_normalizer(self, batch: Batch) -> None:
        """Add the batch's observations and states to the statistics of its inputs."""
        for place, rows in enumerate(batch.groups):
            normalizer = self.groups[rows.group].networks[0].normalizer
            for _, chunk in self.chunkings[rows.group].split(batch):
                normalizer.update(self._inputs(chunk, place).features)

    def _inputs(self, batch: Batch, place: int, joint_action: Tensor | None = None) -> Encoded:
        teammates = self.teammates.features(batch, place, joint_action) if self.teammates else None
        return _observation_and_state(batch, batch.groups[place], teammates)

    def _encoded(self, rows: GroupRows, action: Action) -> Action:
        """With one-hot discrete parts, and with zeros where the agent does not act."""
        one_hot = self.maskers[rows.group].one_hot(action.discrete)
        probabilities = one_hot if action.probabilities is None else action.probabilities
        encoded = Action(one_hot, action.continuous, probabilities)
        if rows.seen.acts is None:
            return encoded
        return tree_map(lambda part: part * rows.seen.acts[..., None], encoded)

    def _group_values(
        self,
        place: int,
        count: int | None,
        batch: Batch,
        action: Action,
        memory: Tree,
        joint_action: Tensor | None,
    ) -> Tensor:
        rows = batch.groups[place]
        critic, agent = self.groups[rows.group], rows.agent.flatten()
        raw = self._inputs(batch, place, joint_action)
        features, images = critic.networks[0].prepare(raw, agent)
        acts = rows.seen.acts[..., None] if batch.is_joint else None
        others_actions = None
        if joint_action is not None:
            start, stop = rows.seen.obs.features.shape[-1], raw.features.shape[1]
            features[:, critic.networks[0].prepared_columns(start, stop)] *= CONTEXT_SCALE
            if self.teammates:  # other teams' actions are left
                joint_action = joint_action[:, sum(self.teammates.joint_sizes) :]
            others_actions = joint_action[:, None] * critic.others_mask
        discrete = None if self.tabular else action.probabilities
        appended = [memory, acts, action.continuous, discrete, others_actions]
        flat = [part.flatten(0, -2) for part in appended if part is not None and part.shape[-1]]
        inputs = Encoded(torch.cat([features, *flat], 1), images)
        by_network = [network(inputs, agent)[0] for network in critic.networks[:count]]
        outputs = torch.cat(by_network, 1)
        if batch.is_joint:
            outputs = outputs.unflatten(0, rows.agent.shape)
        if outputs.shape[-1] == len(by_network):
            return outputs
        outputs = outputs.unflatten(-1, (len(by_network), -1))
        # The state's value, then each choice's advantage.
        assert action.probabilities is not None
        return outputs[..., 0] + (outputs[..., 1:] * action.probabilities[..., None, :]).sum(-1)
