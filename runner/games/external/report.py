"""What a simulator reports in one request, once it has been checked against the spaces."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from runner.core.trees import Array


class Report(NamedTuple):
    """One step of one episode. A member of a space is a list with an array for each leaf."""

    observations: Mapping[str, list[Array]]
    masks: Mapping[str, list[Any]]  # a row, or True, for each discrete leaf of the agent's actions
    infos: Mapping[str, Mapping[str, Any]]
    rewards: Mapping[str, float]  # for the step that has led here
    terminated: Collection[str]
    actions: Mapping[str, list[Array]]  # that the simulator takes itself on these observations
    state: list[Array] | None
    is_last: bool  # if so, the agents that are not terminated are truncated

    @property
    def acting(self) -> list[str]:
        """The agents that are to act, or that would have if the episode had gone on."""
        return [agent for agent in self.observations if agent not in self.terminated]
