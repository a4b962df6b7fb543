"""A stored policy that plays from a game's raw observations, in one episode or in many."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from runner.algorithms.scripted import Scripted
from runner.config.imports import resolve
from runner.core.context import Context
from runner.core.errors import InputError, suggest, warn
from runner.core.spec import Spec
from runner.core.stored import stored
from runner.core.view import View
from runner.games.adapters.agent_column import MASK
from runner.inference import policy_episodes
from runner.inference.policy_episodes import PolicyEpisode
from runner.inference.policy_outputs import Values, team_probabilities
from runner.inference.raw_observations import (
    ObservationError,
    ObservationReader,
    Observed,
    read_states,
)
from runner.populations.mixture import flatten_mixture
from runner.state.snapshot import Snapshot
from runner.storage.key_order import with_key_order
from runner.storage.policies import StoredPolicy, find_policy, ignores_pick

Episodes = Sequence[PolicyEpisode] | None


class _Batch(NamedTuple):
    """The episodes of one forward pass."""

    numbers: list[int]  # their places among those of the call
    episodes: list[PolicyEpisode]
    observed: list[Observed]
    view: View

    @property
    def teams(self) -> list[Any]:
        return [episode.team for episode in self.episodes]


@stored("loaded_policy", team="_team", first="_first")
class StandalonePolicy:
    """A stored policy that plays from a game's raw observations. `runner.load_policy` returns it.

    It plays one episode of its own, which `reset` ends. To play several side by side, get each
    from `new_episode`, and give a list of them as `episodes`. It is not thread-safe.

    `agents` lists the ids of its team, as strings, and `spec` is their `Spec`.
    """

    def __init__(
        self, path: str | Path, team: str | None, pick: str, seed: int, strict: bool = False
    ) -> None:
        self._stored = snapshot, origin = find_teams_policy(path, team, pick)
        _warn_of_unused_choices(path, team, pick, origin)
        self.spec = spec_of(self._stored)
        self.agents = list(self.spec.agents)
        self.reader = ObservationReader(self.spec, strict)
        rng = np.random.default_rng(seed)
        self._context = Context(
            origin.get("team", "red"), self.spec, 1, rng, test_mode=snapshot.test_mode
        )
        self._team = restore_outside_game(snapshot, self._context)
        self._episode = PolicyEpisode(self._team, self._context)
        # The agents for which a missing mask is worth a warning, until one has been given.
        self._expects_mask = {self.agents[column] for column in snapshot.masked_agents}

    @property
    def _first(self) -> bool:
        """For the checkpoint of a user's team that holds this policy."""
        return self._episode.first

    @_first.setter
    def _first(self, first: bool) -> None:
        self._episode.first = first

    def reset(self) -> None:
        """Begin its own episode anew, with empty memory. Call it when the game is reset."""
        self._episode = PolicyEpisode(self._team, self._context)

    def new_episode(self) -> PolicyEpisode:
        """Return one more episode, with empty memory, to give to a method in `episodes`.

        To end it and free its memory, drop it.
        """
        team = policy_episodes.team_for_episode(self._team, self._stored.snapshot, self._context)
        return PolicyEpisode(team, self._context)

    def act(self, observations: Any, infos: Any = None, *, episodes: Episodes = None) -> Any:
        """Choose the actions of one step, and move the policy's memory on.

        It is greedy or samples as in its run's tests. Calling the policy itself does the same.

        - `observations`: a dict by agent, as the game gives it. Those of the policy's `agents`
          that are in it act. A team of one also takes a bare observation.
        - `infos`: the game's infos, in the same form. They may hold an `action_mask`.
        - `episodes`: a list of episodes from `new_episode`, to play in place of the policy's own.
          `observations`, `infos` and the result are then lists with an entry for each.

        Returns a dict with the action of each agent that acts, or a bare action for a bare
        observation. If an observation or a mask does not fit, it raises `InputError`, and no
        episode takes a step.
        """

        def answer(batch: _Batch) -> list[Any]:
            actions = policy_episodes.act(batch.episodes, batch.view)
            for episode, now in zip(batch.episodes, batch.observed, strict=True):
                episode.first = False
                episode.latest |= now.rows
            return self.reader.actions(actions, batch.observed)

        return self._for_each_episode(answer, observations, infos, episodes)

    __call__ = act

    def probabilities(
        self, observations: Any, infos: Any = None, *, episodes: Episodes = None
    ) -> Any:
        """Return the probability of each discrete choice, even if the policy acts greedily.

        It takes the arguments of `act`, but takes no step and draws no random number, so call it
        before `act`.

        The result has an array `[choices]` for each agent. For a nested action, the arrays are
        nested alike, with `None` for a `Box`. A `MultiDiscrete` has all its elements' choices in
        one array. A policy without probabilities raises `InputError`.
        """
        if not any(group.actions.width for group in self.spec.groups):
            raise InputError("This policy's actions are continuous, and so have no probabilities.")

        def answer(batch: _Batch) -> list[Any]:
            tables = team_probabilities(batch.teams, batch.view)
            return self.reader.choices(tables, batch.observed)

        return self._for_each_episode(answer, observations, infos, episodes)

    def q_values(self, observations: Any, infos: Any = None, *, episodes: Episodes = None) -> Any:
        """Return the Q-value of each discrete choice, in the game's rewards.

        It takes the arguments of `act`, and takes no step. The result is as that of
        `probabilities`, with `-inf` for an illegal choice. A policy that does not act on Q-values,
        as those of DQN and QMIX do, raises `InputError`.
        """

        def answer(batch: _Batch) -> list[Any]:
            tables = self._values.q_values(batch.teams, batch.view)
            return self.reader.choices(tables, batch.observed)

        return self._for_each_episode(answer, observations, infos, episodes)

    def values(
        self, observations: Any, infos: Any = None, *, state: Any = None, episodes: Episodes = None
    ) -> Any:
        """Return the discounted return that each agent expects, in the game's rewards.

        That is its critic's value, or its highest Q-value. It takes the arguments of `act`, and
        takes no step. A central critic also needs the game's global `state`, which with `episodes`
        is a list.

        The result has a float for each agent. A policy with neither a critic nor Q-values raises
        `InputError`.
        """
        state_space = self._values.state_space
        if state_space is not None and state is None:
            raise ObservationError(
                "state", f"This policy's critic is central. Give the game's `state`: {state_space}."
            )

        def answer(batch: _Batch) -> list[Any]:
            if state_space is not None:
                states = [state] if episodes is None else _one_for_each(episodes, state, "state")
                batch.view.state = read_states(state_space, [states[n] for n in batch.numbers])
            values = self._values.values(batch.teams, batch.view)
            return self.reader.numbers(values, batch.observed)

        return self._for_each_episode(answer, observations, infos, episodes)

    @cached_property
    def _values(self) -> Values:
        return Values(self._stored, self._context)

    def _for_each_episode(
        self,
        answer: Callable[[_Batch], list[Any]],
        observations: Any,
        infos: Any,
        episodes: Episodes,
    ) -> Any:
        """The answer for the policy's own episode, or a list of those for `episodes`."""
        playing, observed = self._read(observations, infos, episodes)
        answers: list[Any] = [None] * len(playing)
        for numbers in policy_episodes.batches(playing):
            together = [playing[number] for number in numbers]
            shown = [observed[number] for number in numbers]
            first = np.array([episode.first for episode in together])
            view = self.reader.view(shown, [episode.latest for episode in together], first)
            batch = _Batch(numbers, together, shown, view)
            for number, result in zip(numbers, answer(batch), strict=True):
                answers[number] = result
        return answers[0] if episodes is None else answers

    def _read(
        self, observations: Any, infos: Any, episodes: Episodes
    ) -> tuple[list[PolicyEpisode], list[Observed]]:
        """The episodes and their checked observations. A fault in any leaves all as they were."""
        if episodes is None:
            playing = [self._episode]
            observed = [self.reader.read(observations, infos)]
        else:
            playing = self._checked_episodes(episodes)
            observed = []
            observations = _one_for_each(playing, observations, "observations")
            infos = [None] * len(playing) if infos is None else infos
            for number, info in enumerate(_one_for_each(playing, infos, "infos")):
                try:
                    observed.append(self.reader.read(observations[number], info))
                except ObservationError as error:
                    raise ObservationError(error.field, f"episodes[{number}]: {error}") from None
        for now in observed:
            for agent, row in now.rows.items():
                if agent in self._expects_mask and not row.has_mask:
                    self._warn_of_missing_mask(agent)
        return playing, observed

    def _checked_episodes(self, episodes: Any) -> list[PolicyEpisode]:
        if isinstance(episodes, PolicyEpisode):
            raise InputError("Give `episodes` as a list, and the observations as a list too.")
        episodes = list(episodes)
        for number, episode in enumerate(episodes):
            if not (isinstance(episode, PolicyEpisode) and episode.context is self._context):
                raise InputError(f"episodes[{number}] is not from this policy's new_episode().")
        if len(set(episodes)) < len(episodes):
            raise InputError("An episode is twice in `episodes`. Give each step a call of its own.")
        return episodes

    def _warn_of_missing_mask(self, agent: Any) -> None:
        self._expects_mask = set()
        warnings.warn(
            f"This policy was trained with action masks, but got none for {agent!r}, so it may "
            "pick illegal actions. Pass the game's infos too, as in act(observations, infos), or "
            f"put the mask in the agent's info yourself, as {{{MASK!r}: mask}}.",
            stacklevel=5,  # the caller of `act`
        )


def find_teams_policy(
    path: str | Path, team: str | None, pick: str, key: str = "path", team_key: str = "`team`"
) -> StoredPolicy:
    """As `find_policy`, but a run of several teams needs `team`. The keys are for messages."""
    folder = Path(path, "policies").expanduser()
    teams = sorted(entry.name for entry in folder.glob("*") if entry.is_dir())
    if team is None and len(teams) > 1:
        raise InputError(
            f"{path} has several teams, so give one as {team_key}. {suggest('', teams)}"
        )
    return find_policy(str(path), team, pick, key)


def _warn_of_unused_choices(
    path: str | Path, team: str | None, pick: str, origin: Mapping[str, Any]
) -> None:
    """A policy file leaves nothing to choose, and the only team of a run stands in for any."""
    stored_team = origin.get("team", team)
    if team not in (None, stored_team):
        warn(f"{path} has no policy of a team {team}, so that of {stored_team} is used.")
    if ignores_pick(path, pick):
        warn(f"The pick {pick} has no effect: {path} is a policy file, not a run.")


def spec_of(policy: StoredPolicy) -> Spec:
    """The spec of its team, whose ids are strings."""
    snapshot, origin = policy
    agents = [agent for group in snapshot.groups for agent in group["agents"]]
    if set(agents) == set(origin.get("agents", ())):  # a shared pool's member may be another seat's
        agents = origin["agents"]  # in the game's order
    return with_key_order(Spec.rebuild(agents, snapshot.groups, masked=True), origin)


def restore_outside_game(snapshot: Snapshot, context: Context) -> Any:
    """The team of a snapshot, where there is no game."""
    for _, member in flatten_mixture(snapshot):
        if resolve(member.algorithm, f"{snapshot.source}: algorithm") is Scripted:
            raise InputError(
                f"{snapshot.source} plays by its game's script, which is a part of the game and "
                "not of the file. Play it in a run, with team=saved, or record it and clone it "
                "with team=bc."
            )
    return snapshot.restore(context)


def _one_for_each(episodes: Sequence[PolicyEpisode], values: Any, field: str) -> Any:
    is_list = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
    if not is_list or len(values) != len(episodes):
        found = f"there are {len(values)}" if is_list else f"they are a {type(values).__name__}"
        raise ObservationError(
            field,
            f"Give the {field} as a list, with one for each of {len(episodes)} episodes, "
            f"but {found}.",
        )
    return values
