"""One run, from its config as plain data to its summary."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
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


class Experiment:
    """Building one checks the whole config, by building the game, the teams and the flow."""

    def __init__(
        self, config: Mapping[str, Any], game_name: str | None = None, tuned: Sequence[str] = ()
    ) -> None:
        """`game_name` is the option of `env` that was picked; `tuned`, the tuned files taken."""
        self.machine, _ = Section("", config).take(Machine)
        self.machine.set_up()
        self.config = {**config, "device": self.machine.resolved_device}
        self.origin = {"env_name": game_name, "env": config.get("env"), "tuned": list(tuned)}
        self.arena = Arena(config, self.machine)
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
        for name, host in hosts.items():
            if host.recipe.loaded is not None:
                run.terminal.say(f"Team {name} has loaded {host.recipe.loaded.source}")
            if host.learns and not hasattr(host.team, "weights"):
                log.warning("Team %s has no method weights, so it will not be stored.", name)


def _player(host: InlineHost) -> str:
    """The team's algorithm in a few words."""
    module, _, name = anchored(host.recipe.options.algorithm).rpartition("->")
    label = getattr(host.team, "label", name)
    label = label if module.startswith("runner.") else host.recipe.options.algorithm
    return f"{label} (frozen)" if hasattr(host.team, "learn") and not host.learns else label
