"""Frozen partners, who play some of a team's agents in place of the team's own policy."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from runner.algorithms.hmp import HMP
from runner.algorithms.saved import Saved
from runner.core.actions import InvalidActionError
from runner.core.agent_subset import AgentSubset
from runner.core.clock import Clock
from runner.core.errors import InputError, RunError
from runner.core.stored import stored
from runner.core.trees import Array, Tree, some, widen
from runner.core.view import Outcome, View
from runner.engine.hosts.recipe import PartnerPool, Recipe
from runner.learn.joint_policy import JointPolicy
from runner.planning.planner import Planner
from runner.planning.team import ModelTeam
from runner.populations.mixture import Mixture
from runner.state.snapshot import PolicyTeam

if TYPE_CHECKING:
    from runner.engine.hosts.inline import InlineHost


@stored("partners", mixture="mixture", own_seats="own_seats")
class Partners:
    """For each episode of each copy, it draws a partner and the seats that the team keeps.

    The team and the partner both see the view of all agents, in which only their own act. So a
    learner opens no decision for a partner's agent: to it, that agent is alive and off turn.
    """

    def __init__(self, recipe: Recipe, pool: PartnerPool, mixture: "InlineHost") -> None:
        """`mixture` is the host of a `Mixture` that has no members yet."""
        self.name = recipe.name
        self.spec = recipe.spec
        self.pool = pool
        self.mixture = mixture
        agents = len(self.spec.agents)
        if isinstance(pool.own_seats, int) and pool.own_seats >= agents:
            raise InputError(
                f"flow.learner_seats={pool.own_seats} leaves none of the {agents} agents of team "
                f"{self.name} to a partner. Lower it, or give the team more agents."
            )
        mixture.team.members = pool.members
        mixture.team.probabilities = np.full(len(pool.members), 1 / len(pool.members))
        self.teams = mixture.team.member_teams()
        for member, team in zip(pool.members, self.teams, strict=True):
            check_separable(team, member.source)
        self.own_seats = np.zeros((mixture.context.copies, agents), bool)  # [E, A]
        self._subset = AgentSubset(self.spec, self.spec)
        self._latest: tuple[View, View] | None = None  # a view, and the team's part of it

    @property
    def may_read_state(self) -> bool:
        return not all(isinstance(team, PolicyTeam) for team in self.teams)

    def continue_draws_of(self, earlier: "Partners") -> None:
        """Go on with the random streams of an earlier stage's partners, rather than repeat them."""
        self.mixture.rng.bit_generator.state = earlier.mixture.rng.bit_generator.state
        self.mixture._global_generators = earlier.mixture._global_generators

    def begin_tick(self, view: View) -> View:
        """Draw the seats where an episode begins, and return the view that the team acts on."""
        if some(view.first):
            self.own_seats[view.first] = self._draw_seats(int(view.first.sum()))
            self._latest = None
        return self._own_view(view)

    def complete(self, own_actions: Tree, view: View, clock: Clock) -> Tree:
        """The actions of all agents: the team's in its own seats, and the partners' elsewhere."""
        spec = self.spec
        checked = [group.actions.blank(len(view.acts), len(group.agents)) for group in spec.groups]
        try:
            self._subset.put_actions(own_actions, self._own_view(view), checked)
        except InvalidActionError as error:
            raise RunError(f"Team {self.name} at step {clock.steps:,}: {error}.") from None
        self.mixture.ask(self._partners_view(view), clock)
        merged = []
        by_group = zip(spec.groups, checked, spec.split(self.mixture.answer()), strict=True)
        for group, own, partners in by_group:
            is_own = self.own_seats[:, group.columns]
            leaves = zip(group.actions.flatten(own), group.actions.flatten(partners), strict=True)
            chosen = [np.where(widen(is_own, mine), mine, theirs) for mine, theirs in leaves]
            merged.append(group.actions.unflatten(chosen))
        return spec.join(merged)

    def observe(self, outcome: Outcome) -> Outcome:
        """Show the partners a tick's outcome, and return the one that the team observes."""
        self.mixture.observe(replace(outcome, view=self._partners_view(outcome.view)))
        return replace(outcome, view=self._own_view(outcome.view))

    def _draw_seats(self, copies: int) -> Array:
        """`[copies, A]`: the seats that the team keeps."""
        columns = np.arange(len(self.spec.agents))
        if not isinstance(self.pool.own_seats, int):
            return np.isin(columns, self.pool.own_seats)
        places = self.mixture.rng.permuted(np.tile(columns, (copies, 1)), axis=1)
        return places < self.pool.own_seats

    def _own_view(self, view: View) -> View:
        # A learner encodes a view only once, if it acts on the object that it has just observed.
        if self._latest is None or self._latest[0] is not view:
            self._latest = view, replace(view, acts=view.acts & self.own_seats)
        return self._latest[1]

    def _partners_view(self, view: View) -> View:
        return replace(view, acts=view.acts & ~self.own_seats)


def check_separable(team: Any, source: str) -> None:
    """Refuse a team whose agents cannot act without each other. `source` names it."""
    if isinstance(team, Saved):
        check_separable(team.team, source)
    elif isinstance(team, Mixture):
        for member in team.member_teams():
            check_separable(member, source)
    elif reason := _why_inseparable(team):
        raise InputError(f"{source} cannot share its team with another policy: {reason}.")


def _why_inseparable(team: Any) -> str | None:
    policy = team.policy() if isinstance(team, PolicyTeam) else getattr(team, "live_policy", None)
    if getattr(policy, "communicates", False):
        return "its agents exchange learned messages. Train with team.communication=none"
    if isinstance(policy, JointPolicy):
        return "each agent's action depends on its teammates'. Use a learner such as mappo or qmix"
    if isinstance(team, ModelTeam) or isinstance(policy, Planner):
        return "its model is of all agents' actions. Use a learner such as mappo or qmix"
    if isinstance(team, HMP):
        return "a class written for HMP acts for all its agents. Use another"
    return None
