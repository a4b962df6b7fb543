"""The game and the teams that a config describes, from which a flow builds its platforms."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from runner.config.changes import changed
from runner.config.imports import import_files, resolve
from runner.config.needs import unmet_needs
from runner.config.options import GameOptions, TeamOptions
from runner.config.params import params_for
from runner.config.sections import section, team_section, unknown_key_error
from runner.config.teams import RESERVED, divide
from runner.core.context import Role
from runner.core.errors import InputError
from runner.core.protocols import Game
from runner.core.seeds import stream
from runner.core.spec import Spec
from runner.core.trees import flattened
from runner.engine.hosts.building import with_loaded_scales
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.engine.hosts.inline import InlineHost
from runner.engine.hosts.process import ProcessHost, TeamServer
from runner.engine.hosts.protocol import Host
from runner.engine.hosts.recipe import Recipe
from runner.engine.machine import Machine
from runner.engine.masks import gives_masks
from runner.engine.platform import innermost
from runner.games.adapters.batched_envs import BatchedEnvs
from runner.games.adapters.workers import Workers
from runner.games.declared_entities import declared_spec
from runner.games.external.game import External
from runner.games.factory import make_game, with_signal
from runner.parallel.cluster.connection import Cluster
from runner.parallel.processes import Child
from runner.parallel.watchdog import patience
from runner.populations.exploitability import BestResponseValues, Exploitability
from runner.state.migrations import with_inherited_keys
from runner.state.snapshot import Snapshot
from runner.storage.policies import find_policy, ignores_pick
from runner.storage.recorder import Recorder
from runner.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from runner.parallel.cluster.worker_pool import WorkerPool

T = TypeVar("T")

log = logging.getLogger(__name__)


class Setup:
    """Opens games and starts teams as the config describes them, and closes them all at the end.

    `spec` and `options` are the game's, and `recipes` says how to build each team. `resumed` is
    the folder of a resumed run, from which teams load the run's copies of their initial policies.
    """

    def __init__(
        self, config: Mapping[str, Any], machine: Machine, resumed: RunFolder | None
    ) -> None:
        self.seed = machine.seed
        self.process_settings = machine.process_settings
        self.resumed = resumed
        self._device = machine.resolved_device
        self._opened: list[Any] = []
        self._cluster_address = machine.cluster
        self.cluster: Cluster | None = None
        self.listed_policies: list[Snapshot] = []  # those of a flow's pools and stages
        self.listed_transfers: list[str] = []  # for the log: how those play other agents
        self.loaded_policies: dict[str, Snapshot] = {}  # by the name of the run's copy of each
        team_specs = self._read_game(config)
        for key, value in config.items():
            if key not in team_specs and key not in RESERVED:
                raise unknown_key_error(key, value, list(team_specs))
        self.recipes = {name: self._read_recipe(name, team_specs, name) for name in team_specs}

    def _read_game(self, config: Mapping[str, Any]) -> dict[str, Spec]:
        """Open the game once to see what it is, and return the spec of each team."""
        self.config = config
        self.options, game_params = section(config, "env").take(GameOptions)
        self._game_params = game_params
        self._make_game = partial(make_game, self.options.game, game_params)
        probe = self.open_game(1, stream(self.seed, "probe"))
        self.spec = declared_spec(probe, self.options)
        self.is_external = isinstance(innermost(probe), External)  # simulators play it, over HTTP
        self.is_outside_game = isinstance(innermost(probe), BatchedEnvs)
        self.release(probe)
        if self.spec.endless and self.options.max_steps is None:
            raise InputError("env.max_steps=null: this game never ends by itself. Give a number.")

        team_specs = divide(self.spec, self.options.teams)
        self.exploitability = None
        exact = getattr(probe, "exact", None)
        if exact is not None and exact.ticks <= (self.options.max_steps or exact.ticks):
            self.exploitability = Exploitability(exact, self.spec, team_specs)
        return team_specs

    def variant(self, changes: Mapping[str, Mapping[str, Any]], key: str) -> "Setup":
        """The setup with other keys of `env` or of some teams, which stand under `key`.

        A team's keys that name an algorithm replace all of its own. What the variant opens is
        closed with this setup.
        """
        config = dict(self.config)
        for name, keys in changes.items():
            is_replaced = name != "env" and "algorithm" in keys
            config[name] = changed({} if is_replaced else config.get(name) or {}, keys)
        variant = object.__new__(Setup)  # `copy.copy` would go through `__getstate__`
        vars(variant).update(vars(self))
        team_specs = variant._read_game(config)
        if list(team_specs) != list(self.recipes):
            raise InputError(
                f"That game has the teams {', '.join(team_specs)}, but the run has "
                f"{', '.join(self.recipes)}. Change only keys that keep the teams."
            )
        variant.recipes = {}
        for name, recipe in self.recipes.items():
            if name in changes:
                host = recipe.options.host
                recipe = variant._read_recipe(name, team_specs, f"{name}.{key}")
                recipe = replace(recipe, options=replace(recipe.options, host=host))
                if recipe.loaded:
                    self.listed_policies.append(recipe.loaded)
            others = _without(team_specs, name)
            variant.recipes[name] = replace(recipe, spec=team_specs[name], others=others)
        for name, need in variant.unmet_game_needs().items():
            if name in changes.get("env", ()):
                log.warning("%s: %s has no effect. It needs %s.", key, name, need)
        return variant

    def _read_recipe(self, name: str, team_specs: Mapping[str, Spec], copy_name: str) -> Recipe:
        """`copy_name` is that of the run's own copy of the policy that the team loads."""
        options, params = team_section(self.config, name).take(TeamOptions)
        loaded = None
        if options.load is not None:
            path = str(self.resumed.loaded(copy_name)) if self.resumed else options.load
            loaded = find_policy(path, name, options.pick, params.key_of("load")).snapshot
            if not self.resumed and ignores_pick(path, options.pick):
                setting = f"{params.key_of('pick')}={options.pick}"
                log.warning("%s has no effect: %s is a policy file, not a run.", setting, path)
            self.loaded_policies[copy_name] = loaded
            params = with_loaded_scales(params, loaded)
        return Recipe(
            name=name,
            spec=team_specs[name],
            options=options,
            params=params,
            seed=self.seed,
            device=self._device,
            loaded=loaded,
            index=list(team_specs).index(name),
            others=_without(team_specs, name),
        )

    def open_game(
        self,
        copies: int,
        rng: np.random.Generator,
        workers: int = 0,
        timeout: float | None = None,
        rendered: bool = False,
    ) -> Game:
        """Open `copies` of the game. Only outside games use `workers`.

        A batched game is faster without them.
        """
        with GlobalGenerators(self.seed, "game"):
            if workers and self.is_outside_game:
                make = partial(self._make_game, rng=stream(self.seed, "unused"))
                game = Workers(make, copies, rng, workers, timeout)
            else:
                game = self._make_game(copies, rng, rendered)
        self._opened.append(game)
        return with_signal(game, self.options, copies, rng)

    def unmet_game_needs(self) -> dict[str, str]:
        """What each key of `env` needs, for those that have no effect. See `config/needs.py`."""
        factory = resolve(self.options.game, "env.game")
        params = params_for(factory, with_inherited_keys(factory, self._game_params))
        unmet = unmet_needs(self.options) | unmet_needs(params, self.spec)
        if self._ignores_declared_entities():
            need = "an encoder that reads them, such as team.encoder=attention"
            unmet |= dict.fromkeys(["obs_entities", "state_entities"], need)
        return unmet

    def _ignores_declared_entities(self) -> bool:
        """Whether some teams take an encoder, and none of them names one."""
        encoders = [
            value
            for recipe in self.recipes.values()
            for key, value in flattened(recipe.params.values).items()
            if key.removeprefix("learner.") in ("encoder", "critic_encoder")
        ]
        return bool(encoders) and all(name in (None, "auto", "none") for name in encoders)

    def gives_masks(self) -> bool:
        """Whether the game gives action masks. An outside game is opened to find out."""
        if not (self.spec.masked and self.is_outside_game):
            return self.spec.masked
        rng = stream(self.seed, "probe")
        probe = innermost(self.open_game(1, rng))
        assert isinstance(probe, BatchedEnvs)
        try:
            with GlobalGenerators(self.seed, "game"):
                return gives_masks(probe, rng)
        finally:
            self.release(probe)

    def start_teams(
        self,
        copies: int,
        timeout: float | None,
        test: bool = False,
        recipes: Iterable[Recipe] = (),
        role: Role | None = None,
    ) -> dict[str, Host]:
        """Start all teams, or those of `recipes`, and return their hosts by name."""
        hosts: dict[str, Host] = {}
        for recipe in recipes or self.recipes.values():
            recipe = replace(recipe, timeout=timeout, role=role or Role())
            if recipe.options.replicas > 1 and not recipe.role.fed:
                raise InputError(
                    f"{recipe.params.key_of('replicas')}={recipe.options.replicas} needs actors "
                    "that feed them. Use flow=distributed."
                )
            hosts[recipe.name] = self._start_team(recipe, copies, test)
            self._opened.append(hosts[recipe.name])
        for host in hosts.values():
            if isinstance(host, ProcessHost):
                host.wait()
        return hosts

    def _start_team(self, recipe: Recipe, copies: int, test: bool) -> Host:
        if recipe.options.host == "inline":
            return InlineHost.start(recipe, copies, test)
        if recipe.options.host == "process":
            return self._start_in_process(recipe, copies, test)
        return self._start_on_ray(recipe, copies, test)

    def _start_in_process(self, recipe: Recipe, copies: int, test: bool) -> Host:
        teams = [name for name, team in self.recipes.items() if team.options.host == "process"]
        settings = self.process_settings.shared_by(len(teams))
        threads = settings.torch_threads
        place = teams.index(recipe.name), len(teams)
        make_server = partial(TeamServer, recipe, copies, test, settings)
        child = Child(f"Team {recipe.name}", make_server, threads, recipe.timeout, place)
        return ProcessHost(recipe, child)

    def _start_on_ray(self, recipe: Recipe, copies: int, test: bool) -> Host:
        cluster = self.connect(f"{recipe.params.key_of('host')}=ray")
        from runner.engine.hosts.on_ray import Replica, Replicas  # only now, as it imports Ray

        threads = self.process_settings.torch_threads  # the cores that Ray reserves for each
        settings = self.process_settings._replace(kernel_threads=threads)
        make_replica = partial(Replica, recipe, copies, test, settings)
        return ProcessHost(recipe, Replicas(cluster, recipe, make_replica, threads))

    def connect(self, setting: str) -> Cluster:
        """Connect to Ray, once. `setting` is the one that needs Ray, for error messages."""
        if self.cluster is None:
            for recipe in self.recipes.values():  # so that the files which they name are sent too
                import_files((recipe.options.algorithm, dict(recipe.params.values)))
            self.cluster = Cluster(self._cluster_address, setting)
            self._opened.insert(0, self.cluster)
        return self.cluster

    def start_worker_pool(self, factories: Sequence[Callable[[], Any]]) -> "WorkerPool":
        """Start a Ray actor for each factory, and wait until all have built their objects."""
        cluster = self.connect(f"flow.actors={len(factories)}")
        from runner.parallel.cluster.worker_pool import WorkerPool  # only now, as it imports Ray

        worker_pool = WorkerPool(cluster, factories)
        self._opened.append(worker_pool)
        worker_pool.wait()
        return worker_pool

    def __getstate__(self) -> dict[str, Any]:
        """A Ray actor gets only what it needs to build games and teams."""
        return vars(self) | {"_opened": [], "cluster": None, "exploitability": None}

    def keep(self, resource: T) -> T:
        """Have a flow's own resource, such as a server, closed with the games and the teams."""
        self._opened.append(resource)
        return resource

    def release(self, resource: Any) -> None:
        """Close a team's host or a game before the run is over."""
        resource = innermost(resource)
        self._opened.remove(resource)
        if hasattr(resource, "close"):
            resource.close()

    def evaluate_exactly(
        self, snapshots: Mapping[str, Snapshot | None]
    ) -> BestResponseValues | None:
        """Exact returns and best responses, if the game and these policies allow them."""
        if self.exploitability is None:
            return None
        if any(recipe.partners for recipe in self.recipes.values()):
            return None  # it would evaluate a learner beside itself
        with GlobalGenerators(self.seed, "test"), patience():
            return self.exploitability(snapshots)

    def recorder(self, copies: int) -> Recorder:
        return Recorder({name: recipe.spec for name, recipe in self.recipes.items()}, copies)

    def close(self) -> None:
        with ExitStack() as closers:
            while self._opened:  # the last to be opened is the first to be closed
                resource = self._opened.pop(0)
                if close := getattr(resource, "close", None):
                    closers.callback(close)


def _without(team_specs: Mapping[str, Spec], name: str) -> dict[str, Spec]:
    return {other: spec for other, spec in team_specs.items() if other != name}
