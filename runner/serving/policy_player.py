"""Answers requests with a stored policy, in one forward pass for all that arrive together."""

import asyncio
import logging
from typing import Any, NamedTuple

from runner.games.external.report import Report
from runner.inference import policy_episodes
from runner.inference.policy_episodes import PolicyEpisode
from runner.inference.raw_observations import AgentRow, Observed
from runner.inference.standalone import StandalonePolicy
from runner.serving.refusal import RefusalError
from runner.serving.values import to_json

log = logging.getLogger(__name__)


class Request(NamedTuple):
    episode: PolicyEpisode
    report: Report
    answer: "asyncio.Future[dict[str, Any]]"


class PolicyPlayer:
    """The `Player` of `marl-serve`. Each episode has a memory of its own."""

    def __init__(self, policy: StandalonePolicy) -> None:
        self.policy = policy
        self._groups = {agent: group for group in policy.spec.groups for agent in group.agents}
        self._episodes: dict[str, PolicyEpisode] = {}
        self._pending: list[Request] = []

    def act(self, episode: str, report: Report) -> "asyncio.Future[dict[str, Any]]":
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        if not report.acting:
            answer.set_result({})
            return answer
        if episode not in self._episodes:
            self._episodes[episode] = self.policy.new_episode()
        if not self._pending:
            loop.call_soon(self._answer_all)
        self._pending.append(Request(self._episodes[episode], report, answer))
        return answer

    def end(self, episode: str, report: Report | None) -> None:
        self._episodes.pop(episode, None)

    def _answer_all(self) -> None:
        requests, self._pending = self._pending, []
        # A user's class plays one episode at a time, and may fail in one and not in the others.
        batches = policy_episodes.batches([request.episode for request in requests])
        for numbers in batches:
            self._answer([requests[number] for number in numbers])

    def _answer(self, requests: list[Request]) -> None:
        observed = [self._observed(request.report) for request in requests]
        episodes = [request.episode for request in requests]
        try:
            chosen = self.policy.act(observed, episodes=episodes)
        except Exception as error:
            if len(requests) > 1:  # no memory has changed yet, so find the one that is at fault
                for request in requests:
                    self._answer([request])
                return
            log.exception("The policy has failed.")
            problem = f"The policy has failed with {type(error).__name__}. The server says more."
            requests[0].answer.set_exception(RefusalError(500, None, problem))
            return
        for request, actions in zip(requests, chosen, strict=True):
            for agent, leaves in request.report.actions.items():
                actions[agent] = self._groups[agent].actions.unflatten(leaves)
            request.answer.set_result(to_json(actions))

    def _observed(self, report: Report) -> Observed:
        """The report as the policy's input. It has been checked already."""
        rows = {}
        for agent in report.acting:
            all_legal = [True for leaf in self._groups[agent].actions.leaves if leaf.discrete]
            legal: list[Any] = report.masks.get(agent, all_legal)
            rows[agent] = AgentRow(report.observations[agent], legal, agent in report.masks)
        return Observed(rows, {agent: agent for agent in rows})
