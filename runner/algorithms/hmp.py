"""The adapter for classes written for HMP (hmp2g), which have a method `interact_with_env`."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium.vector.utils import batch_space

from runner.config.imports import resolve
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import InputError, RunError
from runner.core.protocols import Event
from runner.core.stored import stored
from runner.core.trees import Array, Tree, take, tree_map, widen
from runner.core.view import Outcome, View
from runner.data.episodes import Episodes

NO_WINNER = -1  # every team's rank after a draw, as in HMP's games


class Spaces(dict[str, Any]):
    """The observation and action spaces, which HMP's classes read by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Plotter:
    """Stands in for HMP's plotter `mcv`, and logs what it is given as the team's metrics."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def rec(self, value: float, name: str) -> None:
        self.context.log(name, value)

    def rec_show(self) -> None:
        """Does nothing, since the runner writes the curves."""


@stored("hmp_ending", reward="reward", obs="obs", info="info")
class Ending(NamedTuple):
    """The last tick of an episode in one copy."""

    reward: Array  # [A]
    obs: Tree
    info: dict[str, Any]


@stored(
    "hmp_phase",
    outcome="outcome",
    hook="hook",
    carried="carried",
    step="step",
    endings="endings",
    is_concluded="is_concluded",
)
class Phase:
    """The state between two calls of `interact_with_env`. Training and tests have one each."""

    def __init__(self, copies: int) -> None:
        self.outcome: Outcome | None = None
        self.hook: Any = None  # the algorithm's `_hook_`, to call with the next outcome
        self.carried: dict[str, Any] = {}  # its entries named `_like_this_`, which it gets back
        self.step = np.zeros(copies, np.int64)  # ticks of each copy's episode; 0 once it has ended
        self.endings: dict[int, Ending] = {}  # by copy, until that copy plays again
        self.is_concluded = True  # whether `conclude_tick` has dealt with the outcome

    def paused(self, view: View) -> Array:
        """`[E]`: the copies in which no episode is being played.

        The other teams' turns are no pause: HMP's classes drop whatever a paused copy pays.
        """
        playing = (self.step > 0) | view.alive.any(1)
        if not (view.test and self.outcome is None):  # a short test leaves copies idle at once
            playing |= view.first
        return ~playing


@stored("hmp_team", algorithm="algorithm", phases="phases")
class HMP:
    """A team that wraps a class written for HMP.

    Such a class gives no snapshot, so the instance that trains also plays the tests.
    """

    handles_tests = True

    def __init__(
        self,
        context: Context,
        wraps: str,
        action_order: Literal["agents_first", "copies_first"] = "agents_first",
        one_reward: bool = False,
        one_observation: bool = False,
        one_action: bool = False,
    ) -> None:
        spec = context.spec
        if len(spec.groups) > 1 or len(spec.groups[0].actions.leaves) > 1:
            raise InputError(
                f"{wraps} is written for HMP, so team {context.name} needs agents of equal spaces, "
                "whose action is one array. Split it with env.teams, or wrap the game."
            )
        self.context = context
        self.agents = len(spec.agents)
        self.agents_first = action_order == "agents_first"
        self.one_reward = one_reward
        self.one_observation = one_observation
        self.one_action = one_action
        action_space = spec.action_space
        if one_action:
            action_space = batch_space(action_space, self.agents)
        spaces = Spaces(obs_space=spec.observation_space, act_space=action_space)
        algorithm_class = resolve(wraps, "algorithm")
        self.algorithm = algorithm_class(
            self.agents, context.copies, spaces, Plotter(context), context.index
        )
        self.phases = [Phase(context.copies), Phase(context.copies)]  # by `view.test`

    def act(self, view: View) -> Tree:
        self.conclude_tick(view, None)
        phase = self.phases[view.test]
        paused = phase.paused(view)
        phase.step[view.first] = 0
        due = [copy for copy in phase.endings if not paused[copy]]
        endings = {copy: phase.endings.pop(copy) for copy in due}
        reward, infos, observations = self._last_tick(view, phase.outcome, endings)

        team_intel = {  # HMP's name for the argument
            **phase.carried,
            **observations,
            "Team_Name": self.context.name,
            "Latest-Reward": reward,
            "Latest-Team-Info": infos,
            "Env-Suffered-Reset": view.first,
            "ENV-PAUSE": paused,
            "Current-Obs-Step": phase.step.copy(),
            "Test-Flag": view.test or not self.context.learn,
        }
        actions, returned = self.algorithm.interact_with_env(team_intel)
        returned = returned or {}
        phase.hook = returned.pop("_hook_", None)
        for key, value in returned.items():
            if key.startswith("_") and key.endswith("_"):
                phase.carried[key] = _keep_paused_rows(paused, phase.carried.get(key), value)
        phase.step += ~paused
        return self._actions(np.asarray(actions), copies=len(paused))

    def observe(self, outcome: Outcome) -> None:
        phase = self.phases[outcome.view.test]
        phase.outcome = outcome
        phase.is_concluded = False

    def conclude_tick(self, view: View, episodes: Episodes | None) -> None:
        """Call the hook. `view` comes after the resets, and `episodes` are those that have ended.

        So no hook is left waiting when a test begins or ends, or at a checkpoint.
        """
        phase = self.phases[view.test]
        outcome = phase.outcome
        if outcome is None or phase.is_concluded:
            return
        phase.is_concluded = True
        phase.step[outcome.done] = 0
        endings = {}
        for place, copy in enumerate(np.flatnonzero(outcome.done).tolist()):
            info = take(dict(outcome.info), copy)
            if episodes is not None:
                info |= self._result(info, _ranking(take(episodes.metrics, place)))
            endings[copy] = Ending(outcome.reward[copy], take(self._obs(outcome.view), copy), info)
        phase.endings |= endings

        hook, phase.hook = phase.hook, None
        if hook is not None:
            reward, infos, observations = self._last_tick(view, outcome, endings)
            hook({"reward": reward, "done": outcome.done.copy(), "info": infos, **observations})
        if view.test and outcome.done.any() and phase.paused(view).all():
            self.phases[True] = Phase(self.context.copies)  # the next test begins afresh

    def learn(self, clock: Clock) -> None:
        """Does nothing, since the algorithm learns inside `interact_with_env` and its hook."""

    def on_event(self, event: Event) -> None:
        if event.kind == "test" and hasattr(self.algorithm, "on_notify"):
            self.algorithm.on_notify(
                "test done", win_rate=event.figures["win_rate"], mean_reward=event.figures["return"]
            )

    def _obs(self, view: View) -> Tree:
        return tree_map(lambda array: array[:, 0] if self.one_observation else array, view.obs)

    def _result(self, info: Mapping[str, Array], ranking: list[int]) -> dict[str, Any]:
        """HMP's keys for the result of an episode. A game's own `win` has the last word."""
        has_won = ranking[self.context.index] == 0
        if "win" in info and not np.isnan(info["win"]).all():
            has_won = bool((info["win"] > 0).any())
        return {"win": has_won, "team_ranking": ranking}

    def _last_tick(
        self, view: View, outcome: Outcome | None, endings: Mapping[int, Ending]
    ) -> tuple[Array, Array, dict[str, Tree]]:
        """The rewards, infos and observations. Of the ended episodes, it tells only `endings`."""
        copies = len(view.acts)
        reward = np.zeros(view.acts.shape)
        game_info: dict[str, Array] = {}
        if outcome is not None:
            reward[~outcome.done] = outcome.reward[~outcome.done]
            game_info = dict(outcome.info)
        arrays = {"avail-act": _masks(view), "state": view.state, "acts": view.acts, **game_info}
        arrays = {name: array for name, array in arrays.items() if array is not None}
        infos = np.array([take(arrays, copy) for copy in range(copies)], object)
        terminal_obs = [None] * copies
        for copy, ending in endings.items():
            reward[copy] = ending.reward
            terminal_obs[copy] = ending.obs
            infos[copy] |= ending.info
        if self.one_reward:
            reward = reward.mean(1)
        return reward, infos, {"Latest-Obs": self._obs(view), "Terminal-Obs-Echo": terminal_obs}

    def _actions(self, actions: Array, copies: int) -> Array:
        """The algorithm's actions as `[E, A, ...]`, after a check of their shape."""
        codec = self.context.spec.groups[0].actions
        swapped = self.agents_first and not self.one_action
        leading = (self.agents, copies) if swapped else (copies, self.agents)
        shape = (*leading, *codec.leaves[0].shape)
        if actions.shape not in (shape, (*shape, 1)):
            raise RunError(
                f"Team {self.context.name}: interact_with_env gave actions of the shape "
                f"{actions.shape}, not {shape}. The key action_order picks agents_first or "
                "copies_first."
            )
        actions = actions.reshape(shape)
        return codec.unflatten([actions.swapaxes(0, 1) if swapped else actions])


def _ranking(teams: Mapping[str, Mapping[str, Array]]) -> list[int]:
    """From each team's metrics of one episode: 0 for the winners, then the others by return."""
    losers = [team["return"] for team in teams.values() if not team["win_rate"]]
    if len(losers) == len(teams):
        return [NO_WINNER] * len(teams)
    ranking = []
    for team in teams.values():
        ahead = sum(bool(other > team["return"]) for other in losers)
        ranking.append(0 if team["win_rate"] else 1 + ahead)
    return ranking


def _masks(view: View) -> Tree:
    """The class picks actions off turn too, so there an empty mask becomes a full one."""

    def filled(legal: Array) -> Array:
        is_stuck = ~view.acts & ~legal.reshape(*view.acts.shape, -1).any(2)
        return legal | widen(is_stuck, legal)

    return tree_map(filled, view.legal)


def _keep_paused_rows(paused: Array, old: Any, new: Any) -> Any:
    """`new`, but with the rows of `old` for paused copies.

    `new` may have a row for every copy, or for the unpaused ones alone. Anything else is returned
    as it is.
    """
    if not (paused.any() and isinstance(new, np.ndarray) and new.ndim):
        return new
    merged = np.zeros((len(paused), *new.shape[1:]), new.dtype) if old is None else old.copy()
    if len(new) == len(paused):
        return np.where(widen(paused, new), merged, new)
    if len(new) != (~paused).sum():
        return new
    merged[~paused] = new
    return merged
