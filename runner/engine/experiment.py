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
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.introduction import introduce
from runner.engine.loggers.setup import LoggerSetup
from runner.engine.machine import Machine
from runner.engine.pools.partners import write_partners
from runner.engine.replaced_classes import replaced_class_warnings
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.engine.unused_keys import unused_key_warnings
from runner.parallel.torch_setup import set_up
from runner.reporting.held_log import holding_log
from runner.reporting.summaries import preamble
from runner.reporting.terminal import showing_warnings
from runner.storage.policies import write_policy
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
            self.unused_key_warnings += replaced_class_warnings(
                composition.settings, self.setup.recipes.values()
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

    @property
    def _can_resume(self) -> bool:
        return hasattr(self.flow, "after_restore")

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
        if not (anew or self._can_resume):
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
            raise write_error.then(resume if self._can_resume else "run it again.") from None

    def _run_flow(self, folder: RunFolder, changed: Sequence[str] | None) -> float | None:
        hosts = self.flow.hosts
        run = Run(folder, hosts, self.origin, self.machine.seed)
        early_log = self._early_log
        with closing(run.curves), folder.logging(early_log), showing_warnings(early_log):
            introduce(run, self.setup)
            self._warn_of_unused_settings()
            if changed is not None:
                self._restore(run, changed)
            config = folder.config_file.path.read_text("utf-8")
            settings = self.composition.settings
            run.curves.begin(preamble(folder.path, settings, config), run.clock.steps)
            run.summarize("running")
            if changed is not None:
                run.recall_metrics()
            with self.logger.attached(run, self._can_resume):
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

    def _warn_of_unused_settings(self) -> None:
        if self.config["flow"].get("workers") and not self.setup.is_outside_game:
            log.warning("flow.workers has no effect: a batched game runs in the main process.")
        if self.machine.cluster and self.setup.cluster is None and not self.composition.launched:
            log.warning("cluster has no effect without flow.actors, a team's host=ray or a sweep.")
        for override in self.composition.typed:
            if override.lstrip("+").startswith("team.") and not self.uses_default_team:
                log.warning("%s has no effect: every team has an algorithm of its own.", override)
        for line in self.unused_key_warnings:
            log.warning("%s", line, extra={"shown": self.composition.in_sweep})
