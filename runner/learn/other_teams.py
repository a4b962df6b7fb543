"""Turns the moves of another team, live or recorded, into decisions to learn from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from runner.core.errors import ParamError
from runner.core.protocols import Decisions
from runner.core.spaces import describe
from runner.core.spec import Spec, in_words
from runner.core.stored import stored
from runner.core.trees import Tree
from runner.core.view import Move
from runner.data.encoder import Chosen, ObservationEncoder
from runner.data.recordings import read_recording
from runner.data.team_ledgers import Acted, AgentLedgers, JointLedger
from runner.learn.policy import NeuralPolicy

EPISODES_AT_ONCE = 64  # recorded episodes that are replayed side by side


@stored("other_team", ledgers="ledgers", memory="memory")
class OtherTeam:
    """Turns the moves of the agents in `spec` into decisions for a learning team.

    They are encoded with the settings of that team's `encoder`, and get its `policy`'s memory.
    """

    def __init__(
        self,
        policy: NeuralPolicy,
        encoder: ObservationEncoder,
        spec: Spec,
        copies: int,
        per_tick: bool,
    ) -> None:
        self.spec = replace(
            spec,
            masked=encoder.spec.masked,
            state_space=encoder.spec.state_space,
            state_entities=encoder.spec.state_entities,
        )
        encoder = ObservationEncoder(self.spec, encoder.reading, encoder.critic)
        self.policy = NeuralPolicy(encoder, policy.actors, policy.device)
        ledgers_class = JointLedger if encoder.critic == "joint" else AgentLedgers
        self.ledgers = ledgers_class(self.spec, copies, per_tick)
        self.memory: Tree = None

    def record(self, move: Move, gamma: float) -> list[Decisions | None]:
        """The decisions that the move closes.

        Lane L stands for the learning team's agent `L % A`, whatever the other team's size.
        """
        policy = self.policy
        view, actions, outcome = move
        seen = policy.with_memory(policy.encoder(view), view, self.memory)
        if policy.remembers:
            _, self.memory = policy.choose(seen, view, np.random.default_rng(0), "greedy")
        chosen = []
        by_group = zip(self.spec.groups, policy.actors, self.spec.split(actions), strict=True)
        for group, actor, group_actions in by_group:
            lanes = len(view.acts) * len(group.agents)
            discrete, continuous = actor.actions.encode(group_actions, lanes)
            chosen.append(Chosen(discrete, continuous, exploratory=np.ones(lanes, bool)))
        next_seen = policy.with_memory(policy.encoder(outcome.view), outcome.view, self.memory)
        return self.ledgers.record(Acted(view, seen, chosen), outcome, next_seen, gamma)


def same_spaces(encoder: ObservationEncoder, spec: Spec) -> bool:
    """Whether the agents in `spec` have the spaces of the team that uses `encoder`.

    Unless that team's critic is local, their groups must also have the same sizes.
    """

    def signature(team: Spec) -> list[object]:
        groups: list[object] = []
        for group in team.describe():
            size = None if encoder.critic == "local" else len(group["agents"])
            groups.append((size, group["observation_space"], group["action_space"]))
        return groups

    return signature(encoder.spec) == signature(spec)


def recorded_decisions(
    recording: str,
    team: str,
    policy: NeuralPolicy,
    encoder: ObservationEncoder,
    per_tick: bool,
    gamma: float,
) -> Iterator[list[Decisions | None]]:
    """The decisions of a recording, a tick of many episodes at a time."""
    for part in read_recording(recording, team):
        _check_recording(encoder, part.spec)
        # A few at a time, so that a replay overwrites whole episodes rather than all their starts.
        for start in range(0, len(part.lengths), EPISODES_AT_ONCE):
            episodes = slice(start, start + EPISODES_AT_ONCE)
            copies = len(part.lengths[episodes])
            other_team = OtherTeam(policy, encoder, part.spec, copies, per_tick)
            for move in part.moves(episodes):
                yield other_team.record(move, gamma)


def _check_recording(encoder: ObservationEncoder, recorded: Spec) -> None:
    """Refuse a recording with other spaces, or without the state that a central critic reads."""
    spec = encoder.spec
    if not same_spaces(encoder, recorded):
        raise ParamError(
            "recording",
            f"is of {in_words(recorded.describe())}, but this team has "
            f"{in_words(spec.describe())}. Name another team's, or set the game up as it was",
        )
    if encoder.critic == "local" or spec.state_space is None:
        return
    if recorded.state_space is None or describe(recorded.state_space) != describe(spec.state_space):
        raise ParamError("recording", "lacks this game's state. Set the game up as it was")
