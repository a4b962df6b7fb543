"""The episodes that a loaded policy plays side by side, each with a memory of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.core.context import Context
from runner.core.protocols import Policy, Team
from runner.core.stored import is_built_in_class, stored
from runner.core.trees import Tree, take, tree_map
from runner.core.view import View
from runner.data.trajectories import concatenate
from runner.inference.raw_observations import AgentRow
from runner.populations.mixture import Mixture
from runner.state.snapshot import PolicyTeam, Snapshot


@stored("policy_episode", team="team", first="first")
class PolicyEpisode:
    """The memory of one episode, as `new_episode` returns it. Only the caller holds it."""

    def __init__(self, team: Team, context: Context) -> None:
        self.team = team  # of one copy
        self.context = context  # of the policy that it belongs to
        self.first = True
        self.latest: dict[str, AgentRow] = {}  # what each agent saw when it last acted


def team_for_episode(team: Any, snapshot: Snapshot, context: Context) -> Team:
    """A team that plays as `team` does, with a memory of its own. A mixture draws its member."""
    if isinstance(team, Mixture):
        probabilities = team.probabilities.astype(np.float64)
        probabilities /= probabilities.sum()
        drawn = int(context.rng.choice(len(probabilities), p=probabilities))
        return team_for_episode(team.member_teams()[drawn], team.members[drawn], context)
    if isinstance(team, PolicyTeam):
        return PolicyTeam(context, team.policy())
    return snapshot.restore(context)  # it keeps its state in its own attributes


def batches(episodes: Sequence[PolicyEpisode]) -> list[list[int]]:
    """The numbers of the episodes, in lists that one forward pass can serve."""
    by_player: dict[int, list[int]] = {}
    for number, episode in enumerate(episodes):
        player = _batchable_policy(episode.team) or episode
        by_player.setdefault(id(player), []).append(number)
    return list(by_player.values())


def _batchable_policy(team: Team) -> Policy | None:
    """None for a user's policy, whose memory need not be arrays that can be joined and split."""
    if not isinstance(team, PolicyTeam):
        return None
    policy = team.policy()
    return policy if any(map(is_built_in_class, type(policy).__mro__)) else None


def act(episodes: Sequence[PolicyEpisode], view: View) -> Tree:
    """The actions in one of the `batches`. The episodes' memories move on."""
    if len(episodes) == 1:
        return episodes[0].team.act(view)
    teams: list[Any] = [episode.team for episode in episodes]
    context, policy = teams[0].context, teams[0].policy()
    actions, memory = policy.act(view, joined_memory(teams), context.rng, context.mode)
    for copy, team in enumerate(teams):
        team.memory = take(memory, [copy])  # a copy, or it would keep the whole batch's alive
    return actions


def joined_memory(teams: Sequence[PolicyTeam]) -> Tree:
    """`[E, ...]`, with zeros for a team that has none yet: `view.first` marks those."""
    known = next((team.memory for team in teams if team.memory is not None), None)
    if known is None or len(teams) == 1:
        return known
    empty = tree_map(np.zeros_like, known)
    memories = [empty if team.memory is None else team.memory for team in teams]
    return concatenate(memories)
