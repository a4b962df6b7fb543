"""One run, from its config as plain data to its summary."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from runner.core.errors import InputError, RunnerError
from runner.core.imports import anchored, resolve
from runner.core.params import Section, build
from runner.core.protocols import Event
from runner.flows.arena import Arena, section
from runner.flows.machine import Machine, seed_shared
from runner.flows.run import Run
from runner.hosts.inline import InlineHost
from runner.storage.run_folder import RunFolder

log = logging.getLogger(__name__)


class Flow(Protocol):
    """Built with the `arena`; building it checks its input, and writes nothing."""

    hosts: Mapping[str, InlineHost]

    def run(self, run: Run) -> None: ...

    def conclude(self) -> float | None:
        """Warn of what looked wrong, and return the objective."""


@dataclass(frozen=True)
class Composition:
    """How a config came about."""

    game: str | None = None  # the option of `env`
    tuned: Mapping[str, str] = field(default_factory=dict)  # the file taken, by the key it sets
    typed: Sequence[str] = ()


class Experiment:
    """Building one checks the whole config, by building the game, the teams and the flow."""

    def __init__(self, config: Mapping[str, Any], composition: Composition | None = None) -> None:
        self.composition = composition = composition or Composition()
        self.machine, _ = Section("", config).take(Machine)
        self.machine.set_up()
        self.config = {**config, "device": self.machine.resolved_device}
        self.arena = Arena(config, self.machine)
        self._read = {"flow", *(recipe.params.key for recipe in self.arena.recipes.values())}
        tuned = sorted({file for key, file in composition.tuned.items() if key in self._read})
        self.origin = {"env_name": composition.game, "env": config.get("env"), "tuned": tuned}
        try:
            named, params = section(config, "flow").part(["loop"])
            factory = resolve(named.values.get("loop"), "flow.loop")
            self.flow: Flow = build(factory, params, arena=self.arena)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.arena.close()

    def claim(self, path: Path) -> RunFolder:
        folder = RunFolder(path)
        try:
            folder.claim(self.config)
        except OSError as error:
            raise InputError(
                f"Cannot write to {path}: {error.strerror}. Set hydra.run.dir."
            ) from None
        return folder

    def run(self, folder: RunFolder) -> float | None:
        """Run in a claimed folder, and return the objective of the last test."""
        hosts = self.flow.hosts
        run = Run(folder, hosts, self.origin)
        with closing(run.curves), folder.logging(), run.terminal.warning():
            run.summarize("running")
            self._introduce(run)
            seed_shared(self.machine.seed, "train")
            try:
                with run.terminal.live():
                    self.flow.run(run)
                for name, host in hosts.items():
                    host.notify(Event("end", run.clock, run.tests.get(name, {})))
            except KeyboardInterrupt:
                run.terminal.conclude(run.summarize("interrupted"), folder.path)
                raise
            except BaseException as error:
                run.summarize("failed")
                # Below the level of warnings, which are printed: the caller shows the error.
                log.info("Failed: %s", error, exc_info=not isinstance(error, RunnerError))
                raise
            run.terminal.conclude(run.summarize("finished"), folder.path)
            return self.flow.conclude()

    def _introduce(self, run: Run) -> None:
        hosts = self.flow.hosts
        run.terminal.introduce({name: (host.spec, _player(host)) for name, host in hosts.items()})
        if self.origin["tuned"]:
            run.terminal.say(f"Tuned settings: {', '.join(self.origin['tuned'])}")
        for line in self.composition.typed:
            if line.lstrip("+").startswith("team.") and "team" not in self._read:
                log.warning("%s has no effect: every team has an algorithm of its own.", line)
        for name, host in hosts.items():
            if (loaded := host.recipe.loaded) is not None:
                run.terminal.say(f"Team {name} has loaded {loaded.source}")
                then, now = (
                    [g["agents"] for g in gs] for gs in (loaded.groups, host.spec.describe())
                )
                if then != now and list(map(sorted, then)) == list(map(sorted, now)):
                    log.warning(
                        "Team %s was stored with its agents in the order %s. A policy goes by "
                        "place, not by id, so they have swapped roles.",
                        name,
                        then,
                    )
            if host.learns and not hasattr(host.team, "weights"):
                log.warning("Team %s has no method weights, so it will not be stored.", name)


def _player(host: InlineHost) -> str:
    """The team's algorithm in a few words."""
    module, _, name = anchored(host.recipe.options.algorithm).rpartition("->")
    label = getattr(host.team, "label", name)
    label = label if module.startswith("runner.") else host.recipe.options.algorithm
    return f"{label} (frozen)" if hasattr(host.team, "learn") and not host.learns else label
