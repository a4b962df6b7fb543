"""The main flow with `flow.stages`: the game or the opponents change, and the learners carry on.

The last tick of a stage truncates all episodes, as a time limit would, so no decision stays open.
The next stage begins with the next tick. A checkpoint is therefore always of one stage, which a
resume opens before it restores the game and the teams.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from runner.config.changes import changed_by
from runner.config.params import show
from runner.core.errors import InputError
from runner.core.seeds import stream
from runner.core.stored import stored, stored_state_dict
from runner.core.trees import count, flattened
from runner.engine.evaluation.other_games import OtherGames
from runner.engine.hosts.protocol import Host
from runner.engine.hosts.recipe import Recipe
from runner.engine.platform import Platform
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.engine.stages import UNITS, Stage, check_budget, horizon_of, read_stages
from runner.engine.training import TrainingFlow
from runner.flows.train_test import TrainTestParams
from runner.parallel.watchdog import patience

ALMOST_DONE = 0.9999  # a progress that does not end the run

log = logging.getLogger(__name__)


@stored_state_dict("stage_position", "index", "start", "has_met_target", "is_over")
class StagePosition:
    """Where a run is among its stages. Restoring it calls `open_stage` with the stored index."""

    def __init__(self, open_stage: Callable[[int], object]) -> None:
        self._open_stage = open_stage
        self.begin(0, dict.fromkeys(UNITS, 0))

    def begin(self, index: int, start: Mapping[str, float]) -> None:
        self.index = index
        self.start = start  # the run's steps, episodes and seconds
        self.has_met_target = False
        self.is_over = False

    def state_dict(self) -> dict[str, Any]:
        return {
            "index": self.index,
            "start": self.start,
            "has_met_target": self.has_met_target,
            "is_over": self.is_over,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.begin(state["index"], state["start"])
        self.has_met_target = state["has_met_target"]
        self.is_over = state["is_over"]
        if self.index:
            self._open_stage(self.index)


# Each part comes after those whose restoring replaces it or draws from it.
@stored("curriculum", position="position", platform="platform", rng="rng")
class Curriculum(TrainingFlow[TrainTestParams]):
    """Trains and tests on one stage at a time. `setup` is that stage's."""

    def __init__(self, setup: Setup, params: TrainTestParams) -> None:
        for recipe in setup.recipes.values():
            if recipe.options.host == "ray":
                key = recipe.params.key_of("host")
                raise InputError(f"{key}=ray cannot go with flow.stages. Set {key}=process.")
        self.stages = read_stages(params.stages or (), setup, params)
        check_budget(self.stages, params)
        self.params = params
        self.position = StagePosition(self._open_stage)

        first = self.stages[0]
        with changed_by(first.key):
            self.teams = first.setup.start_teams(params.envs, params.timeout)
        self.learners = {name: host for name, host in self.teams.items() if host.traits.learns}
        other_games = self._check_teams()
        super().__init__(first.setup, params, self.teams, "return", other_games)
        self.horizon = self._planned_budget = horizon_of(self.stages, params)
        for stage in self.stages[1:]:
            with changed_by(stage.key):
                self.objective.check_name(stage.setup)
                if params.video:
                    self._open_tests(stage.setup)
        if params.video:
            self._open_tests(first.setup)
        self._open_game(0)

    def _check_teams(self) -> OtherGames:
        """Try each stage's teams. Returns the games of `flow.test_on`, which vary the last one."""
        started: dict[str, Host] = {}
        for stage in self.stages:
            with changed_by(stage.key):
                self._refuse_changed_learners(stage)
                if stage is self.stages[0]:
                    continue
                for name, learner in self.learners.items():
                    learner.change_game(self._recipe(stage, name), is_trial=True)
                self._release(stage, started)
                started = self._start_opponents(stage)
        last = self.stages[-1]
        opponents = [name for name in self.teams if name not in self.learners]
        other_games = OtherGames(
            last.setup, self.params, self.teams | started, self.params.test_episodes, opponents
        )
        self._release(last, started)
        return other_games

    def _refuse_changed_learners(self, stage: Stage) -> None:
        for name in self.learners:
            if name in stage.changes:
                raise InputError(
                    f"Team {name} learns, and a stage changes only the game and teams that do not. "
                    f"Give its key a schedule, or make it an opponent: team@{name}=scripted."
                )

    def _recipe(self, stage: Stage, team: str) -> Recipe:
        return replace(stage.setup.recipes[team], timeout=self.params.timeout)

    def _start_opponents(self, stage: Stage) -> dict[str, Host]:
        recipes = [stage.setup.recipes[name] for name in self.teams if name not in self.learners]
        if not recipes:
            return {}
        opponents = stage.setup.start_teams(self.params.envs, self.params.timeout, recipes=recipes)
        for name, host in opponents.items():
            if host.traits.learns:
                raise InputError(
                    f"Team {name} would learn here, but not in the first stage. Make it an "
                    f"opponent in all stages, as with team@{name}=scripted."
                )
        return opponents

    def _release(self, stage: Stage, hosts: Mapping[str, Host]) -> None:
        for host in hosts.values():
            stage.setup.release(host)

    def _open_stage(self, index: int) -> list[str]:
        """Replace the games and the opponents, and move the learners. Returns lines for the log."""
        stage = self.stages[index]
        lines = []
        for name, learner in self.learners.items():
            lines += learner.change_game(self._recipe(stage, name))
        opponents = {name: host for name, host in self.teams.items() if name not in self.learners}
        self._release(stage, opponents)
        for name, host in self._start_opponents(stage).items():
            self.teams[name] = host  # in place, as the run and the objective have this dict
            lines += host.recipe.describe_loaded()
        self.setup.release(self.platform.game)
        self.setup = self.objective.setup = stage.setup
        self._open_tests(stage.setup)
        self._open_game(index)
        return lines

    def _open_game(self, index: int) -> None:
        """The first stage has the random stream of a run without stages."""
        setup, params = self.setup, self.params
        self.rng = stream(setup.seed, "train", "game", *([f"stage {index}"] if index else []))
        game = setup.open_game(params.envs, self.rng, params.workers, params.timeout)
        extra_metrics = params.extra_metrics(setup.spec)
        self.platform = Platform(
            game,
            params.envs,
            setup.options,
            self.teams,
            extra_metrics,
            timeout=params.timeout,
            aligned=params.align_episodes,
        )
        self.platforms = [self.platform]
        # The run's target is not met in an easier game.
        self.objective.target = params.target if index == len(self.stages) - 1 else None

    @property
    def _stage(self) -> Stage:
        return self.stages[self.position.index]

    @property
    def _in_last_stage(self) -> bool:
        return self.position.index == len(self.stages) - 1

    @property
    def _is_complete(self) -> bool:
        return self._in_last_stage and self.position.is_over

    def after_restore(self, run: Run) -> None:
        if self._is_complete:
            self.ended = True
            return
        super().after_restore(run)
        if self.params.horizon == "current":
            self.horizon = self._planned_budget

    def _how_to_continue(self, run: Run) -> str:
        if self._is_complete:
            return (
                "Its last stage has reached its own limit, so a larger budget has no effect. To "
                "train on, start a new run with team.load=RUN."
            )
        return super()._how_to_continue(run)

    def _progress(self, run: Run) -> float:
        """Each stage may overrun its budget by a tick, so their sum must not end the run."""
        planned = self._planned_budget.progress(run.clock, run.seconds)
        return max(super()._progress(run), min(planned, ALMOST_DONE))

    def run(self, run: Run) -> None:
        unreached = {"start": None, "end": None, "ended_by": None}
        run.summary_extras.setdefault("stages", [dict(unreached) for _ in self.stages])
        self._announce_stage(run)
        super().run(run)
        if not self._is_objective_comparable and run.objective:
            run.objective |= {"last": None, "best": None}

    def _announce_stage(self, run: Run) -> None:
        index, start = self.position.index, self.position.start["steps"]
        changes = [f"{key}={show(value)}" for key, value in flattened(self._stage.changes).items()]
        run.terminal.say(
            f"Stage {index + 1} of {len(self.stages)}, from step {start:,}: "
            f"{' '.join(changes) or 'as the run is configured'}"
        )
        run.summary_extras["stages"][index]["start"] = start
        run.origin = {**run.origin, "env": self.setup.config["env"]}

    def _advance(self, run: Run) -> None:
        if self.position.is_over:
            self._begin_next_stage(run)
        limit = self._limit_reached(run, coming_steps=count(self.platform.live))
        if limit and not self._in_last_stage:
            self.platform.end_after_next_tick()
        self._tick(self.platform, run.clock, run, self.teams)
        self._learn_if_due(run, self.teams.values())
        if limit:
            self._end_stage(run, limit)
            self._finish_learning(run, list(self.teams.values()))
            self._log(run)  # so that no point of a training curve mixes two stages
            if limit != "target":
                self._test(run, self._progress(run))

    def _limit_reached(self, run: Run, coming_steps: int) -> str | None:
        """The limit for which the coming tick is the stage's last, if any."""
        if self.position.has_met_target:
            return "target"
        now = _counts(run)
        now["steps"] += coming_steps
        for unit in UNITS:
            budget = getattr(self._stage.limits, unit)
            if budget and now[unit] - self.position.start[unit] >= budget:
                return unit
        return None

    def _end_stage(self, run: Run, limit: str) -> None:
        self.position.is_over = True
        entry = run.summary_extras["stages"][self.position.index]
        entry.update(end=run.clock.steps, ended_by=limit)
        if self._in_last_stage:
            self.objective.stop = True

    def _begin_next_stage(self, run: Run) -> None:
        self.position.begin(self.position.index + 1, _counts(run))
        with patience():
            lines = self._open_stage(self.position.index)
        self.platform.stopwatch = run.stopwatch
        self.platform.keep_records(self.experience)
        self.objective.forget_tests()
        self._announce_stage(run)
        for line in lines:
            run.terminal.say(line)

    def _test(self, run: Run, progress: float) -> None:
        if self.last_done_at["test"] == run.clock.steps:  # at the end of a stage
            return
        super()._test(run, progress)
        objective = self.objective
        if self.position.is_over or not objective.meets(self._stage.limits.target):
            return
        self.position.has_met_target = True
        run.terminal.say(f"The stage's target is reached: {objective.name} is {objective.value:g}.")
        if self._in_last_stage:
            self._end_stage(run, "target")

    def _flow_metrics(self) -> dict[str, float]:
        return {"train/stage": self.position.index + 1.0}

    @property
    def _is_objective_comparable(self) -> bool:
        """Whether it was measured on the same game as that of a run which gets further."""
        return self._in_last_stage or self.objective.is_on_other_game

    def conclude(self) -> float | None:
        if not self._in_last_stage:
            log.warning(
                "The run has ended in stage %s of %s, so its last test and its best policies are "
                "of that stage%s. To go on, resume it with a larger budget.",
                self.position.index + 1,
                len(self.stages),
                "" if self._is_objective_comparable else ", and it has no objective",
            )
        if not self._is_objective_comparable:
            self.objective.forget_tests()
        return super().conclude()


def _counts(run: Run) -> dict[str, float]:
    return {"steps": run.clock.steps, "episodes": run.clock.episodes, "seconds": run.seconds}
