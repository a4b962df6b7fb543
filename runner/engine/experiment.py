"""Builds a run from its config and carries it out. `Flow` is what it asks of a flow.

1. `Experiment(config)` makes the `Setup`, and builds the flow that `flow.loop` names. The flow's
   constructor gets `setup`, and the other `flow.*` keys as `params`, checked against the dataclass
   in that parameter's annotation.
2. `start` or `resume` makes the `Run`. A resume restores the newest checkpoint into the flow, the
   run and the teams, and then calls `flow.after_restore(run)`.
3. `flow.run(run)` does the work.
4. The summary is written, and `flow.conclude()` returns the objective, which a sweep optimises.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from runner.config.imports import resolve
from runner.config.params import Section, build, params_for
from runner.config.sections import section
from runner.core.errors import InputError, RunnerError, WriteError, exit_as_error
from runner.core.protocols import Event
from runner.core.shell import resume_command
from runner.core.spec import Spec
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.loggers.setup import LoggerSetup
from runner.engine.machine import Machine
from runner.engine.pools.partners import describe_partners, write_partners
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.engine.unused_keys import unused_key_warnings
from runner.parallel.torch_setup import set_up
from runner.reporting.held_log import holding_log
from runner.reporting.summaries import preamble
from runner.state.snapshot import Snapshot
from runner.storage.policies import game_name, write_policy
from runner.storage.run_folder import RunFolder

TRAIN_TEST = "runner.flows.train_test->train_test"

log = logging.getLogger(__name__)


class Flow(Protocol):
    """What `flow.loop` builds. Its constructor checks its input, and writes no files.

    A flow that can be resumed also declares its state with `@stored`, calls `run.checkpoint`, and
    has a method `after_restore(run)`. `TrainingFlow` does all of this for a flow that trains.
    """

    hosts: Mapping[str, TeamHandle]  # the teams that the run introduces, stores and summarises

    def run(self, run: Run) -> None:
        """Do the flow's work, and report it through `run`."""

    def conclude(self) -> float | None:
        """Warn of what looked wrong, and return the objective."""


@dataclass(frozen=True)
class Composition:
    """How the command line composed a config, for messages and for the run's records."""

    game: str | None = None  # the option of `env`
    tuned: Mapping[str, list[str]] = field(default_factory=dict)  # tuned files, by the key they set
    typed: Sequence[str] = ()  # the overrides on the command line
    settings: Mapping[str, Any] = field(default_factory=dict)  # main options and overrides
    launched: bool = False  # whether Ray's launcher runs it
    tuned_keys: Mapping[str, list[str]] = field(default_factory=dict)  # what `tuned` sets, likewise
    in_sweep: bool = False  # if so, the sweep warns of unused keys, and says how to resume


class Experiment:
    """One run. Its constructor checks the whole config, by building the game, teams and flow."""

    def __init__(
        self,
        config: Mapping[str, Any],
        composition: Composition | None = None,
        resumed: RunFolder | None = None,
    ) -> None:
        self.composition = composition or Composition()
        with holding_log() as self._early_log:
            self._build(config, resumed)

    def _build(self, config: Mapping[str, Any], resumed: RunFolder | None) -> None:
        composition = self.composition
        self.machine, _ = Section("", config).take(Machine)
        set_up(self.machine.process_settings)
        self.config = {**config, "device": self.machine.resolved_device}
        self.logger = LoggerSetup(self.config, composition.settings)
        self.setup = Setup(config, self.machine, resumed)
        team_sections = {recipe.params.key for recipe in self.setup.recipes.values()}
        self._used_sections = {"flow", *team_sections}
        tuned = {file for key in self._used_sections for file in composition.tuned.get(key, ())}
        self.origin = {
            "env_name": composition.game,
            "env": config.get("env"),
            "tuned": sorted(tuned),
        }
        try:
            loop, params = section(config, "flow").part(["loop"])
            factory = resolve(loop.values.get("loop"), "flow.loop")
            if self.setup.is_external and factory is not resolve(TRAIN_TEST, "flow.loop"):
                raise InputError(
                    "env=external needs flow=train_test: other flows begin episodes themselves, "
                    "and here only simulators can. To play a stored policy, use marl-serve. To "
                    "test one, use flow=train_test team=saved, or name another game with env=."
                )
            self.flow: Flow = build(factory, params, setup=self.setup)
            self.unused_key_warnings = unused_key_warnings(
                composition.typed, config, self.setup, self.flow, params_for(factory, params)
            )
        except BaseException:
            self.close()
            raise

    @property
    def direction(self) -> str | None:
        """The objective's direction, "max" or "min". None if the run will have no objective."""
        has_tests = getattr(self.flow, "tester", None) is not None
        if has_tests and hasattr(self.flow, "objective"):
            return self.flow.objective.direction
        return None

    @property
    def uses_default_team(self) -> bool:
        """Whether any team takes its algorithm from the option `team`."""
        return "team" in self._used_sections

    def close(self) -> None:
        self.setup.close()

    def start(self, folder: RunFolder) -> float | None:
        """Run in a locked, unused folder, and return the objective of the last test."""
        for name, policy in self.setup.loaded_policies.items():
            write_policy(folder.loaded(name), policy, {})  # the original may change or vanish
        for recipe in self.setup.recipes.values():
            write_partners(recipe, folder, self.origin)
        origin = {
            "env_name": self.composition.game,
            "tuned": dict(self.composition.tuned),
            "tuned_keys": dict(self.composition.tuned_keys),
            "settings": dict(self.composition.settings),
        }
        folder.claim(self.config, origin)
        return self._run(folder, None)

    def resume(self, folder: RunFolder, changed: Sequence[str], anew: bool = False) -> float | None:
        """Resume the run in a locked folder. `changed` are the keys that differ from its config.

        With `anew`, a flow that has no checkpoints begins again.
        """
        if not (anew or hasattr(self.flow, "after_restore")):
            raise InputError(f"resume={folder.shown}: its flow has no checkpoints. Run it anew.")
        return self._run(folder, changed)

    def _restore(self, run: Run, changed: Sequence[str]) -> None:
        flow: Any = self.flow
        state = run.folder.checkpoints.newest()
        curve_sizes = state["curves"] if state else {}
        run.curves.check(curve_sizes)
        if state is not None:
            run.restore(flow, state)
            flow.after_restore(run)
        run.folder.config_file.write(self.config)
        run.curves.truncate(curve_sizes)
        run.terminal.say(f"Resuming at step {run.clock.steps:,}.")
        for path in run.folder.changed_sources():
            log.warning("%s has changed since the run began, so it may differ from then.", path)
        for key in {"threads", "kernels", "device", "flow.actors"}.intersection(changed):
            log.warning("With another value of %s, the run may differ from an unbroken one.", key)

    def _run(self, folder: RunFolder, changed: Sequence[str] | None) -> float | None:
        """Carry out the run. `changed` is None for a new one."""
        try:
            return self._run_flow(folder, changed)
        except OSError as error:
            write_error = WriteError.behind(error)
            if write_error is None:
                raise
            if self.composition.in_sweep:  # which says how to resume all its jobs
                raise write_error from None
            resume = f"run {resume_command(folder.shown)}"
            can_resume = hasattr(self.flow, "after_restore")
            raise write_error.then(resume if can_resume else "run it again.") from None

    def _run_flow(self, folder: RunFolder, changed: Sequence[str] | None) -> float | None:
        hosts = self.flow.hosts
        run = Run(folder, hosts, self.origin, self.machine.seed)
        early_log = self._early_log
        with closing(run.curves), folder.logging(early_log), run.terminal.warning(early_log):
            self._introduce(run)
            if changed is not None:
                self._restore(run, changed)
            config = folder.config_file.path.read_text("utf-8")
            settings = self.composition.settings
            run.curves.begin(preamble(folder.path, settings, config), run.clock.steps)
            run.summarize("running")
            if changed is not None:
                run.recall_metrics()
            with self.logger.attached(run, can_resume=hasattr(self.flow, "after_restore")):
                return self._play_and_conclude(run)

    def _play_and_conclude(self, run: Run) -> float | None:
        try:
            with exit_as_error():
                self._play(run)
            run.finish()
        except KeyboardInterrupt:
            run.terminal.conclude(run.summarize("interrupted"), run.folder.shown)
            raise
        except BaseException as error:
            with suppress(OSError):  # a full disk must not hide the error
                run.summarize("failed")
            # Below the level of warnings, which are printed: the caller shows the error.
            with suppress(OSError):
                log.info("Failed: %s", error, exc_info=not isinstance(error, RunnerError))
            raise
        run.terminal.conclude(run.summarize("finished"), run.folder.shown)
        return self.flow.conclude()

    def _play(self, run: Run) -> None:
        with run.terminal.live(), run.global_generators:
            self.flow.run(run)
        for name, host in self.flow.hosts.items():
            host.notify(Event("end", run.clock, run.test_results.get(name, {})))

    def _introduce(self, run: Run) -> None:
        """Print the run's first lines, with warnings about settings that look like mistakes."""
        hosts = self.flow.hosts
        run.terminal.introduce(
            {name: (host.spec, host.traits.label) for name, host in hosts.items()}
        )
        if self.origin["tuned"] and hosts:  # none apply to the players of a tournament
            run.terminal.say(f"Tuned settings: {', '.join(self.origin['tuned'])}")
        for name, host in hosts.items():
            if host.traits.inputs:
                run.terminal.say(f"Inputs of {name}: {host.traits.inputs}")
            if host.traits.kernels:
                run.terminal.say(f"Kernels of {name}: {host.traits.kernels}")
        self._warn_of_unused_settings()
        self._warn_of_missing_masks()
        self._note_other_games(run)
        for line in self.setup.listed_transfers:
            run.terminal.say(line)
        for name, host in hosts.items():
            for line in host.recipe.describe_loaded():
                run.terminal.say(line)
            if host.recipe.loaded is not None:
                _warn_of_reordered_agents(name, host.recipe.loaded, host.spec)
            if host.recipe.partners is not None:
                run.terminal.say(describe_partners(host.recipe))
            if method := host.traits.misnamed_learn:
                log.warning(
                    "Team %s has no method learn, and its %s is never called.", name, method
                )
            if host.traits.learns and not host.traits.has_weights:
                log.warning("Team %s has no method weights, so it will not be stored.", name)

    def _note_other_games(self, run: Run) -> None:
        """Equal spaces need not mean the same in another game, and only the user can tell."""
        loaded = [recipe.loaded for recipe in self.setup.recipes.values() if recipe.loaded]
        policies = reversed([*loaded, *self.setup.listed_policies])
        sources = {policy.game: policy.source for policy in policies if policy.weights}
        this_game = game_name(self.origin)
        for game, source in sources.items():
            if game and this_game and game != this_game:
                run.terminal.say(
                    f"{source} is from another game ({game}). It takes this one's observations "
                    "and actions to mean the same."
                )

    def _warn_of_missing_masks(self) -> None:
        loaded = [recipe.loaded for recipe in self.setup.recipes.values() if recipe.loaded]
        policies = [*loaded, *self.setup.listed_policies]
        sources = list(dict.fromkeys(policy.source for policy in policies if policy.masked_agents))
        if sources and not self.setup.gives_masks():
            log.warning(
                "%s was trained with action masks%s, but this game gives none, so it may pick "
                "illegal actions. Set the game up as it was in training.",
                sources[0],
                f", like {len(sources) - 1} more of the loaded policies" if sources[1:] else "",
            )

    def _warn_of_unused_settings(self) -> None:
        if self.config["flow"].get("workers") and not self.setup.is_outside_game:
            log.warning("flow.workers has no effect: a batched game runs in the main process.")
        if self.machine.cluster and self.setup.cluster is None and not self.composition.launched:
            log.warning("cluster has no effect without flow.actors, a team's host=ray or a sweep.")
        for override in self.composition.typed:
            if override.lstrip("+").startswith("team.") and "team" not in self._used_sections:
                log.warning("%s has no effect: every team has an algorithm of its own.", override)
        for line in self.unused_key_warnings:
            log.warning("%s", line, extra={"shown": self.composition.in_sweep})


def _warn_of_reordered_agents(team: str, loaded: Snapshot, spec: Spec) -> None:
    stored_order = [group["agents"] for group in loaded.groups]
    current_order = [group["agents"] for group in spec.describe()]
    if stored_order == current_order:
        return
    if list(map(sorted, stored_order)) == list(map(sorted, current_order)):
        log.warning(
            "Team %s was stored with its agents in the order %s. A policy goes by position, not "
            "by id, so they have swapped roles.",
            team,
            stored_order,
        )
