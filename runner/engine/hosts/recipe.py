"""Everything that it takes to build one team, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from runner.config.imports import is_built_in
from runner.config.options import TeamOptions
from runner.config.params import Section
from runner.core.context import Context, Role
from runner.core.protocols import TestMode
from runner.core.seeds import stream
from runner.core.spec import Spec
from runner.populations.mixture import MIXTURE, flatten_mixture
from runner.state.snapshot import Snapshot

SAVED = "runner.algorithms.saved->Saved"


class PartnerPool(NamedTuple):
    """Frozen policies, one of which plays some of a team's agents in each episode."""

    members: tuple[Snapshot, ...]
    names: tuple[str, ...]
    own_seats: int | tuple[int, ...]  # that the team keeps: how many are drawn, or their columns
    test_mode: TestMode


@dataclass(frozen=True)
class Recipe:
    """A team's part of the config and of the game. A host builds the team from it."""

    name: str
    spec: Spec
    options: TeamOptions
    params: Section
    seed: int
    device: str
    loaded: Snapshot | None = None  # what `options.load` names
    index: int = 0  # among the game's teams
    others: Mapping[str, Spec] = field(default_factory=dict)  # the other teams
    timeout: float | None = None  # seconds that a call of the team may take
    stage: tuple[str, ...] = ()  # tells apart the random streams of teams of one name
    role: Role = field(default_factory=Role)
    partners: PartnerPool | None = None

    @property
    def test_mode(self) -> TestMode:
        return self.options.test_mode or (self.loaded.test_mode if self.loaded else "greedy")

    def is_built_in(self, *policies: Snapshot) -> bool:
        """Whether the team, its loaded policy and these `policies` run no user's code."""
        snapshots = list(policies)
        if self.loaded:
            snapshots.append(self.loaded)
        members = []
        for snapshot in snapshots:
            members += [
                (member.algorithm, member.params) for _, member in flatten_mixture(snapshot)
            ]
        return is_built_in(self.options.algorithm, dict(self.params.values), members)

    def describe_loaded(self) -> list[str]:
        """For the log: the policy that the team loads, and how it plays other agents."""
        if self.loaded is None:
            return []
        lines = [f"Team {self.name} has loaded {self.loaded.source}"]
        if mapping := self.loaded.describe_transfer(self.spec):
            lines.append(f"Transfer to {self.name}: {mapping}")
        return lines

    def frozen(self, snapshot: Snapshot) -> "Recipe":
        """The recipe of this team when a frozen policy plays it."""
        options = TeamOptions(SAVED, learn=False, explore=False)
        return replace(self, options=options, params=Section(self.name, {}), loaded=snapshot)

    def as_mixture(self, test_mode: TestMode, stage: str) -> "Recipe":
        """The recipe of this team when a `Mixture` plays it, which has no members yet."""
        options = TeamOptions(MIXTURE, learn=False, explore=False, test_mode=test_mode)
        params = Section(self.name, {})
        return replace(self, options=options, params=params, loaded=None, stage=(stage,))

    def of_partners(self) -> "Recipe":
        """The recipe of the `Mixture` that plays this team's partners."""
        assert self.partners is not None
        mixture = self.as_mixture(self.partners.test_mode, "partners")
        return replace(mixture, stage=(*self.stage, "partners"), role=Role(), partners=None)

    def context(self, copies: int, test: bool) -> Context:
        """The team's context. Every test gets the same random stream."""
        context = Context(
            name=self.name,
            spec=self.spec,
            copies=copies,
            rng=stream(self.seed, "test" if test else "train", "team", self.name, *self.stage),
            device=self.device,
            learn=self.options.learn and not test,
            explore=self.options.explore and not test,
            test_mode=self.test_mode,
            index=self.index,
            others=self.others,
        )
        context.role = Role() if test else self.role._replace(replicas=self.options.replicas)
        return context
