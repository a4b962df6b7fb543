"""A team that samples one of several frozen policies for each episode of each copy.

This is how self-play and PSRO sample their opponents from a pool.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runner.core.context import Context
from runner.core.protocols import TestMode, Weights
from runner.core.spec import Group
from runner.core.stored import stored_state_dict
from runner.core.trees import Array, Tree, some, widen
from runner.core.view import Outcome, View
from runner.state.capture import capture
from runner.state.nodes import Captured
from runner.state.restore import restore
from runner.state.snapshot import PolicyTeam, Snapshot
from runner.state.transfer import Transfer

MIXTURE = "runner.populations.mixture->Mixture"
# The name of the members' probabilities among a mixture's weights. Policy files store it.
PROBABILITIES_KEY = "chances"


def mixture_snapshot(
    members: Sequence[Snapshot], probabilities: Array, test_mode: TestMode
) -> Snapshot:
    """The snapshot of a mixture, which holds the members whose probability is above 0."""
    pairs = zip(members, probabilities, strict=True)
    support = [member for member, probability in pairs if probability > 0]
    weights = {PROBABILITIES_KEY: probabilities[probabilities > 0]}
    for index, member in enumerate(support):
        weights |= {f"{index}/{name}": array for name, array in member.weights.items()}
    descriptions: list[dict[str, Any]] = [
        {"algorithm": member.algorithm, "params": member.params} for member in support
    ]
    has_entities = any("entities" in group for member in support for group in member.groups)
    if has_entities or any(member.groups != support[0].groups for member in support):
        for description, member in zip(descriptions, support, strict=True):
            description["groups"] = member.groups  # they may be from different games
    mixture = Snapshot(MIXTURE, {"members": descriptions}, weights, test_mode, support[0].groups)
    return replace(mixture, masked_agents=_masked_agents(support, mixture.groups))


def mixture_for(mixture: Snapshot, groups: list[dict[str, Any]]) -> Snapshot:
    """The same mixture as that of a team with these groups. Its members keep their own."""
    members = [{"groups": mixture.groups, **member} for member in mixture.params["members"]]
    masked_agents = _masked_agents([mixture], groups)
    return replace(mixture, params={"members": members}, groups=groups, masked_agents=masked_agents)


def _masked_agents(members: Sequence[Snapshot], groups: list[dict[str, Any]]) -> tuple[int, ...]:
    agents = sum(len(group["agents"]) for group in groups)  # a member may have had more
    columns = {column for member in members for column in member.masked_agents}
    return tuple(sorted(columns.intersection(range(agents))))


def flatten_mixture(snapshot: Snapshot) -> list[tuple[float, Snapshot]]:
    """The policies in a snapshot, each with its probability. Nested mixtures are flattened."""
    if snapshot.algorithm != MIXTURE:
        return [(1.0, snapshot)]
    probabilities = snapshot.weights[PROBABILITIES_KEY].tolist()
    policies = []
    for member_probability, member in zip(probabilities, _members(snapshot), strict=True):
        for probability, policy in flatten_mixture(member):
            policies.append((member_probability * probability, policy))
    return policies


def _members(mixture: Snapshot) -> list[Snapshot]:
    """The snapshots that `mixture_snapshot` put together."""
    descriptions = mixture.params["members"]
    member_weights: list[dict[str, Array]] = [{} for _ in descriptions]
    for key, array in mixture.weights.items():
        index, slash, name = key.partition("/")
        if slash:
            member_weights[int(index)][name] = array
    return [
        replace(mixture, **description, weights=weights)
        for description, weights in zip(descriptions, member_weights, strict=True)
    ]


@stored_state_dict("mixture", "drawn", "probabilities", "teams")
class Mixture:
    """A team that plays each episode with a member drawn by `probabilities`.

    A member is shown all copies, but its agents act and are alive only in those that drew it.
    `members` may grow, and `probabilities` may change, at any time.
    """

    label = "mixture"

    def __init__(self, context: Context, members: Sequence[Mapping[str, Any]] = ()) -> None:
        self.context = context
        self._descriptions = members  # each one's algorithm and params, for `load_weights`
        self._stored_groups: Any = None  # those of the loaded weights, if they are another team's
        self._spec = context.spec
        self.members: Sequence[Snapshot] = ()
        self.probabilities = np.zeros(0)
        self.drawn = np.zeros(context.copies, np.int64)  # each copy's member
        self._teams: dict[int, Any] = {}  # the members that have been built, by index
        self._blank_actions = [
            group.actions.blank(context.copies, len(group.agents)) for group in context.spec.groups
        ]

    @property
    def watches(self) -> list[str]:
        watched = (getattr(team, "watches", ()) for team in self._teams.values())
        return sorted({name for names in watched for name in names})

    def act(self, view: View) -> Tree:
        if some(view.first):
            self._sample_member_per_episode(view.first)
        playing = np.unique(self.drawn).tolist()
        if len(playing) == 1:
            return self._team(playing[0]).act(view)
        spec = self.context.spec
        actions = self._blank_actions
        for index in playing:
            team = self._team(index)
            copies = self.drawn == index
            member_view = _restrict(view, copies)
            if not some(member_view.acts) and isinstance(team, PolicyTeam) and not team.remembers:
                continue
            member_actions = spec.split(team.act(member_view))
            actions = [
                _merge_actions(group, copies, new, old)
                for group, new, old in zip(spec.groups, member_actions, actions, strict=True)
            ]
        return spec.join(actions)

    def observe(self, outcome: Outcome) -> None:
        for index, team in self._teams.items():
            if not hasattr(team, "observe"):
                continue
            copies = self.drawn == index
            if some(copies):
                team.observe(replace(outcome, view=_restrict(outcome.view, copies)))

    def weights(self) -> Weights:
        return mixture_snapshot(self.members, self.probabilities, self.context.test_mode).weights

    def transfer_weights(self, weights: Weights, transfer: Transfer) -> Weights:
        """They stay as they are: each member is transferred when it is built."""
        self._stored_groups = transfer.stored
        return weights

    def load_weights(self, weights: Weights) -> None:
        params = {"members": self._descriptions}
        groups = self._stored_groups or self._spec.describe()
        mixture = Snapshot(MIXTURE, params, weights, self.context.test_mode, groups, "A member")
        self.members = _members(mixture)
        self.probabilities = weights[PROBABILITIES_KEY]
        self.member_teams()  # fail early if a member cannot be built

    def member_teams(self) -> list[Any]:
        """The team that plays each member."""
        return [self._team(index) for index in range(len(self.members))]

    def state_dict(self) -> dict[str, Any]:
        teams = {index: Captured(capture(team)) for index, team in self._teams.items()}
        return {"drawn": self.drawn, "probabilities": self.probabilities, "teams": teams}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.drawn = state["drawn"]
        self.probabilities = state["probabilities"]
        for index, captured in state["teams"].items():
            restore(self._team(index), captured.node, [])

    def _sample_member_per_episode(self, copies: Array) -> None:
        """Sample a new member for each copy where `copies[E]` is set."""
        cumulative = self.probabilities.cumsum()
        thresholds = cumulative[-1] * self.context.rng.random(np.count_nonzero(copies))
        self.drawn[copies] = cumulative.searchsorted(thresholds, "right")

    def _team(self, index: int) -> Any:
        """The team that plays a member, which is built on first use."""
        if index not in self._teams:
            bit_generator = self.context.rng.bit_generator
            rng_state = bit_generator.state  # play must not depend on when a member was built
            self.context.spec = self._spec  # another member may have put its own entities there
            self._teams[index] = self.members[index].restore(self.context)
            bit_generator.state = rng_state
        return self._teams[index]


def _restrict(view: View, copies: Array) -> View:
    """The view in which agents act and are alive only where `copies[E]` is set."""
    return replace(view, acts=view.acts & copies[:, None], alive=view.alive & copies[:, None])


def _merge_actions(group: Group, copies: Array, new: Tree, old: Tree) -> Tree:
    """A group's `new` actions where `copies[E]` is set, and its `old` ones elsewhere."""
    codec = group.actions
    leaves = zip(codec.flatten(new), codec.flatten(old), strict=True)
    return codec.unflatten(
        np.where(widen(copies, old_leaf), new_leaf, old_leaf) for new_leaf, old_leaf in leaves
    )
