"""A team's ledgers: one for each group of agents, or one for the team as a whole."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runner.core.observations import Encoded
from runner.core.protocols import Decisions
from runner.core.spec import Group, Spec
from runner.core.stored import stored
from runner.core.trees import Array, Tree, tree_map
from runner.core.view import Outcome, View
from runner.data.encoder import Chosen, Seen
from runner.data.ledger import Ledger


class Acted(NamedTuple):
    """A team's view on one tick, with its encoded observations and actions by group."""

    view: View
    seen: Sequence[Seen]
    chosen: Sequence[Chosen]
    others: Tree = None  # [E, F]: other teams' actions, if a joint learner asks for them


@stored("agent_ledgers", ledgers="ledgers")
class AgentLedgers:
    """A ledger for each group, in which each agent's decisions are separate."""

    def __init__(self, spec: Spec, copies: int, per_tick: bool) -> None:
        self.groups = spec.groups
        self.ledgers = [Ledger(copies * len(group.agents), per_tick) for group in spec.groups]

    def record(
        self, acted: Acted, outcome: Outcome, after: Sequence[Seen], gamma: float
    ) -> list[Decisions | None]:
        """The decisions that a tick closes, by ledger. `after` is `outcome.view`, encoded."""
        if len(self.ledgers) == 1:  # the view and the outcome are the group's
            acts, seen, chosen = acted.view.acts, acted.seen[0], acted.chosen[0]
            return [self.ledgers[0].record(acts, seen, chosen, outcome, after[0], gamma)]
        closed = []
        for index, group in enumerate(self.groups):
            acts = acted.view.acts[:, group.index]
            seen, chosen = acted.seen[index], acted.chosen[index]
            group_outcome = _group_outcome(group, outcome)
            ledger = self.ledgers[index]
            closed.append(ledger.record(acts, seen, chosen, group_outcome, after[index], gamma))
        return closed


@stored("joint_observation", groups="groups", ended="ended", state="state")
class JointObservation(NamedTuple):
    """All agents' observations in N joint decisions."""

    groups: list[Seen]  # [N, A, ...] each, with `acts` and without the state
    ended: Tree  # [N, W]: the agents, group after group, to whom no more reward will come
    state: Encoded | None  # [N, ...]


@stored("joint_action", groups="groups", exploratory="exploratory", others="others")
class JointAction(NamedTuple):
    """All agents' actions in N joint decisions."""

    groups: list[Chosen]  # [N, A, ...] each; meaningless where an agent does not act
    exploratory: Tree  # [N]: whether n-step returns must stop short of it
    others: Tree = None  # [N, F]


@stored(
    "team_ledger",
    ledger="ledger",
    terminated="terminated",
    stopped="stopped",
    just_truncated="just_truncated",
)
class TeamLedger:
    """One ledger for a whole team, with a lane for each copy.

    The team decides whenever any of its agents acts, until all have ended. A decision has a reward
    for each of the W agents, group after group.
    """

    def __init__(self, spec: Spec, copies: int, per_tick: bool) -> None:
        self.groups = spec.groups
        self.order = [column for group in spec.groups for column in group.columns]
        agents = len(self.order)
        self.ledger = Ledger(copies, per_tick, rewards=agents)
        self.terminated = np.zeros((copies, agents), bool)  # so far in the episode
        self.stopped = np.zeros((copies, agents), bool)  # terminated or truncated so far
        # Where an agent has just been truncated. Its value is bootstrapped there, or never.
        self.just_truncated = np.zeros(copies, bool)

    def begin(self, view: View) -> None:
        """Clear the flags of agents that are alive or in a new episode. Call it before a tick."""
        absent = ~(view.alive | view.first[:, None])
        self.terminated = self.terminated & absent
        self.stopped = self.stopped & absent

    def team_outcome(self, outcome: Outcome) -> Outcome:
        """A tick's outcome for the team as one agent, for the ledger. Call it after every tick."""
        self.terminated |= outcome.terminated
        self.stopped |= outcome.terminated | outcome.truncated
        view = outcome.view
        ends = ~_any_agent(~self.stopped)
        self.just_truncated = _any_agent(outcome.truncated & view.acts) & ~ends
        acts = view.acts & (ends[:, None] | ~outcome.truncated)
        # Every end counts as a truncation: the ledger bootstraps one only if someone is alive.
        return Outcome(
            view=View(None, _any_agent(acts), _any_agent(view.alive)),
            reward=outcome.reward[:, self.order],
            terminated=np.zeros(len(ends), bool),
            truncated=ends,
            done=outcome.done,
            waiting=outcome.waiting,
        )


class JointLedger(TeamLedger):
    """A team ledger whose decisions hold a `JointObservation` and a `JointAction`."""

    def record(
        self, acted: Acted, outcome: Outcome, after: Sequence[Seen], gamma: float
    ) -> list[Decisions | None]:
        """As `AgentLedgers.record`, with one ledger."""
        view = acted.view
        self.begin(view)
        action = self._joint_action(acted)
        # An agent's return must not run on past its truncation. An n-step return stops before what
        # is `exploratory`. A policy gradient's actions have no such flag, so there it has ended.
        ended = self.stopped if action.exploratory is None else self.terminated
        joint_obs = self._joint_observation(view, acted.seen, ended)
        self.ledger.open(_any_agent(view.acts), joint_obs, action)
        team_outcome = self.team_outcome(outcome)  # first, as it updates `terminated`
        next_joint_obs = self._joint_observation(outcome.view, after, self.terminated)
        return [self.ledger.close(team_outcome, next_joint_obs, gamma)]

    def _joint_observation(
        self, view: View, seen: Sequence[Seen], ended: Array
    ) -> JointObservation:
        groups = joint_groups(self.groups, view, seen)
        return JointObservation(groups, ended[:, self.order], seen[0].state)

    def _joint_action(self, acted: Acted) -> JointAction:
        groups = [_by_copy(chosen, len(self.stopped)) for chosen in acted.chosen]
        if groups[0].exploratory is None:  # an on-policy learner's
            return JointAction(groups, None, acted.others)
        exploratory = np.concatenate([chosen.exploratory for chosen in groups], axis=1)
        anyone_explores = (exploratory & acted.view.acts[:, self.order]).any(1)
        return JointAction(groups, anyone_explores | self.just_truncated, acted.others)


def joint_groups(groups: Sequence[Group], view: View, seen: Sequence[Seen]) -> list[Seen]:
    """The `groups` of a `JointObservation`, from each group's rows by lane."""
    joint = []
    for group, group_seen in zip(groups, seen, strict=True):
        by_copy = _by_copy(group_seen._replace(state=None), len(view.acts))
        joint.append(by_copy._replace(acts=view.acts[:, group.columns]))
    return joint


def _by_copy(tree: Tree, copies: int) -> Tree:
    """Reshape `[L, ...]` to `[E, A, ...]`."""

    def reshape(array: Array) -> Array:
        return array.reshape(copies, len(array) // copies, *array.shape[1:])

    return tree_map(reshape, tree)


def _any_agent(flags: Array) -> Array:
    return np.asarray(flags.any(1))


def _group_outcome(group: Group, outcome: Outcome) -> Outcome:
    """The flags and rewards of one group, which is all that a ledger reads."""
    view = outcome.view
    columns = group.index
    return Outcome(
        View(None, view.acts[:, columns], view.alive[:, columns]),
        outcome.reward[:, columns],
        outcome.terminated[:, columns],
        outcome.truncated[:, columns],
        outcome.done,
        waiting=outcome.waiting,
    )
