"""What all teams with networks share: building their actors, acting, and storing weights."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from statistics import fmean
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from runner.config.needs import Needs, needs_learning, needs_setting
from runner.config.ranges import Many
from runner.config.schedules import Coefficient, Schedule
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import InputError, ParamError, suggest
from runner.core.image_parts import Reading, part_name
from runner.core.protocols import Metrics, Weights
from runner.core.spaces import Layout
from runner.core.spec import Spec
from runner.core.stored import stored
from runner.core.trees import Tree
from runner.core.view import View
from runner.data.encoder import ObservationEncoder, Scope, Seen
from runner.data.team_ledgers import Acted
from runner.learn.entity_checks import check_observed_entities
from runner.learn.needs import NETWORK_NEEDS
from runner.learn.optimizer import Optimizer
from runner.learn.policy import Actor, NeuralPolicy
from runner.learn.transfer import transferred, weights_under
from runner.nets.communication import CommunicationParams, connect
from runner.nets.encoders import ENCODERS
from runner.nets.network import Network, seeded, share_across
from runner.state.transfer import Transfer

# Those of the bases' attributes and methods that a subclass might well pick for its own.
RESERVED_NAMES = "actors", "encoder", "groups", "ledgers", "memory", "networks", "policy", "weights"

log = logging.getLogger(__name__)


@stored("neural_team", networks="networks", memory="memory", collector="collector")
class NeuralTeam(ABC):
    """A team with an actor for each group of agents.

    The modules in `self.networks` are stored in its policy files. A checkpoint also holds whatever
    a user's subclass assigns to `self`.
    """

    @dataclass(frozen=True)
    class Params(CommunicationParams):
        lr: Coefficient
        max_grad_norm: Coefficient
        sequence: Many
        action_scale: Literal["auto", "linear"]

        NEEDS: ClassVar[Needs] = (
            needs_learning("lr max_grad_norm sequence"),
            needs_setting("sequence", "recurrent", True),
            *NETWORK_NEEDS,
        )

        def __post_init__(self) -> None:
            """Refuses values that do not go together. An override calls this first."""

    # `team.load` refuses a policy that was learned with other values of these keys.
    architecture_keys: tuple[str, ...] = (
        *(field.name for field in fields(CommunicationParams) if field.name != "normalize_epsilon"),
        "action_scale",
    )
    rollout_ticks = 0  # between its updates, if it learns from the latest decisions alone

    def __init__(self, context: Context, params: Params) -> None:
        self.context, self.params = context, params
        self.rng, self.device, self.clock = context.rng, context.device, context.clock
        is_logarithmic = params.action_scale == "auto"
        self.groups = tuple(
            replace(group, logarithmic_actions=is_logarithmic) for group in context.spec.groups
        )
        self.collector = context.role.collector  # on a Ray actor, it takes the team's decisions
        self.updates_here = context.learn and self.collector is None
        if self.communicates and context.learn:
            self._check_communication()

        scope: Scope = "joint" if self.joint else "central" if self.central else "local"
        reading = Reading(params.read_as, params.image_side)
        _check_part_names(reading, context.spec)
        self.encoder = ObservationEncoder(
            context.spec, reading, scope if context.learn else "local", self._needs_state
        )
        self.reads_entities = params.encoder in ENCODERS  # those that the game declares
        if self.reads_entities:
            check_observed_entities(self.encoder)
        self.reads_state = bool(self.encoder.state_codecs)
        self.obs_sizes = [len(codec.measured) for codec in self.encoder.codecs]
        self.state_size = sum(len(codec.measured) for codec in self.encoder.state_codecs)
        self.memory: Tree = None
        self._encoded: tuple[View, list[Seen]] | None = None
        self._logged: dict[str, list[float]] = {}

        with seeded(self.rng):
            self.actors = [self.make_actor(group) for group in range(len(self.groups))]
            share_across([actor.network for actor in self.actors], params)
            if self.communicates:
                connect([actor.network for actor in self.actors], params)
            for actor in self.actors:
                if not actor.network.normalizer.epsilon:
                    actor.network.normalizer.hide_until_updated()
            self.live_policy = self.make_policy(ObservationEncoder(context.spec, reading))
            self.networks = nn.ModuleDict({"policy": self.live_policy})
            if self.updates_here:
                self._checked_setup()
                self._check_memory()

    def _check_memory(self) -> None:  # noqa: B027
        """Refuse settings whose updates would not fit. All networks have been made by now."""

    def _check_communication(self) -> None:
        if not self.joint:
            raise ParamError(
                "communication",
                f"needs all teammates in one batch, but {type(self).__name__} learns from each "
                "agent's own decisions. Set it to none, or use a learner such as ippo, qmix or "
                "masac. A learner of your own needs joint = True",
            )
        if self.context.spec.turn_based and self.updates_here:
            log.warning(
                "Team %s communicates in a game with turns. Its agents hear only teammates that "
                "act on the same tick, so if they move one at a time, set communication=none.",
                self.context.name,
            )

    def _checked_setup(self) -> None:
        before = dict(vars(self))
        self.setup()
        for name in RESERVED_NAMES:
            if vars(self).get(name) is not before.get(name):
                raise InputError(
                    f"{type(self).__name__}.setup assigns self.{name}, which its base class "
                    "uses. Give yours another name."
                )

    @property
    def communicates(self) -> bool:
        """Whether its agents exchange messages. To learn them, it must be `joint`."""
        return self.params.communication != "none" and len(self.context.spec.agents) > 1

    @property
    def joint(self) -> bool:
        """Whether a decision is the whole team's. Its batches then have an agent axis.

        A subclass sets it as a class attribute: `joint = True`.
        """
        return False

    @property
    def central(self) -> bool:
        """Whether an independent learner's batches have the state, as joint ones usually do.

        A subclass sets it as a class attribute: `central = True`.
        """
        return False

    @property
    def _needs_state(self) -> bool:
        return self.central or self.joint

    @abstractmethod
    def make_actor(self, group: int) -> Actor:
        """Return the `Actor` of `self.groups[group]`, on a network from `make_network`.

        It is called once for each group, before `setup`, and also in frozen copies.
        """

    @abstractmethod
    def setup(self) -> None:
        """Make what only learning needs, such as critics and optimisers. Torch is seeded here."""

    @abstractmethod
    def learn(self, clock: Clock) -> list[Metrics]:
        """Make the updates that are due, and return the metrics of each."""

    def make_policy(self, encoder: ObservationEncoder) -> NeuralPolicy:
        """Return the module that acts for the whole team, with `self.actors`.

        By default each agent acts alone. For agents that choose together, return
        `YourJointPolicy(encoder, self.actors, self.device)`. Torch is seeded here.
        """
        return NeuralPolicy(encoder, self.actors, self.device)

    def make_network(self, group: int, outputs: int, gain: float = 1.0) -> Network:
        """A `Network` from a group's observations to `outputs` numbers.

        The team's keys describe its layers. `gain` scales the initial weights of its head.
        """
        codecs, agents = [self.encoder.codecs[group]], len(self.groups[group].agents)
        return Network(codecs, outputs, agents, self.params, gain)

    def make_optimizer(self, *modules: nn.Module, lr: Schedule | float | None = None) -> Optimizer:
        """An `Optimizer` of these modules, which it moves to the team's device.

        It has the team's `max_grad_norm`. `lr` is a number or a schedule, by default the team's.
        """
        rate = self.params.lr if lr is None else lr
        return Optimizer(
            nn.ModuleList(modules).to(self.device).parameters(),
            lr=lambda: rate(self.clock) if callable(rate) else rate,
            max_grad_norm=lambda: self.params.max_grad_norm(self.clock),
        )

    def log(self, name: str, value: Tensor | float) -> None:
        """Add a number, or a tensor's mean, to the curve `train/TEAM/name`.

        The values of one update are averaged.
        """
        if isinstance(value, Tensor):
            value = _mean(value) if value.ndim else value.item()
        self._logged.setdefault(name, []).append(value)

    def take_metrics(self) -> Metrics:
        """The means of what was logged since the last call."""
        logged, self._logged = self._logged, {}
        means = {name: fmean(values) for name, values in logged.items()}
        return {"lr": self.params.lr(self.clock)} | means

    def act(self, view: View) -> Tree:
        """The team's actions on one tick, as `Team.act` gives them."""
        self.follow_clock()
        seen = self.encode(view)
        chosen, self.memory = self.live_policy.choose(seen, view, self.rng, self.context.mode)
        self.acted = Acted(view, seen, chosen)
        return self.live_policy.decode(chosen)

    def follow_clock(self) -> None:
        """Bring the schedules of exploration up to date."""
        self.clock = self.context.clock
        for actor in self.actors:
            vars(actor)["clock"] = self.clock  # a module's own setattr would slow every tick

    def encode(self, view: View) -> list[Seen]:
        """The view as the networks' inputs: arrays for each group, with a row for each lane."""
        # Unless a copy was reset, the view to act on is the one that was just observed.
        if self._encoded is None or self._encoded[0] is not view:
            self._encoded = (
                view,
                self.live_policy.with_memory(self.encoder(view), view, self.memory),
            )
        return self._encoded[1]

    def policy(self) -> NeuralPolicy:
        """A frozen copy of `live_policy`, which plays the tests."""
        return frozen_copy(self.live_policy)

    def weights(self) -> Weights:
        """The state of all modules in `self.networks`, as named arrays. A policy file holds it."""
        return {name: value.cpu().numpy() for name, value in self.networks.state_dict().items()}

    def load_weights(self, weights: Weights) -> None:
        """Load what `weights` gave.

        The policy must fit. A critic that does not, as in another game, starts afresh.
        """
        for name, network in self.networks.items():
            loaded = state_dict_of(name, weights)
            if _shapes(loaded) == _shapes(network.state_dict()):
                network.load_state_dict(loaded)
            elif network is self.live_policy:
                raise InputError(
                    f"Its weights do not fit {type(self).__name__}. Pick the algorithm that "
                    f"learned them, or play them frozen with team@{self.context.name}=saved."
                )
            elif loaded:
                log.warning(
                    "Team %s has loaded its policy, but the stored weights of its %s do not fit, "
                    "so those start afresh. To keep them, use the stored run's game and keys.",
                    self.context.name,
                    name,
                )

    def transfer_weights(self, weights: Weights, transfer: Transfer) -> Weights:
        """Weights that were learned for other agents or entities, as `load_weights` takes them."""
        return transferred(self.networks, self.params, weights, transfer, self.context.name)

    def acting_weights(self) -> Weights:
        """Those that a copy of the team on a Ray actor needs, for `refresh`."""
        acting = [name for name, part in self.networks.items() if isinstance(part, NeuralPolicy)]
        weights = self.weights().items()
        return {name: array.copy() for name, array in weights if name.partition(".")[0] in acting}

    def refresh(self, weights: Weights) -> None:
        loaded = {name: torch.tensor(array) for name, array in weights.items()}
        self.networks.load_state_dict(loaded, strict=False)

    def decision_bytes(self) -> list[int]:
        """About how much memory one decision of one agent takes, for each group."""
        sizes = []
        for group, codec, actor in zip(self.groups, self.encoder.codecs, self.actors, strict=True):
            sharing_state = self.context.spec.agents if self.joint else group.agents
            state = self.encoder.state_bytes // len(sharing_state)
            mask = group.actions.width if self.context.spec.masked else 0
            sizes.append(2 * (codec.bytes + state + mask + 4 * actor.memory_size) + 40)
        return sizes

    def step_bytes(self) -> int:
        """Likewise for one decision of every agent."""
        sizes = zip(self.groups, self.decision_bytes(), strict=True)
        return sum(len(group.agents) * size for group, size in sizes)


def frozen_copy(policy: NeuralPolicy) -> NeuralPolicy:
    return deepcopy(policy, memo={id(policy.spec): policy.spec})


def state_dict_of(network: str, weights: Weights) -> dict[str, Tensor]:
    """The part of a team's weights that belongs to `networks[network]`."""
    arrays = weights_under(f"{network}.", weights)
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _check_part_names(reading: Reading, spec: Spec) -> None:
    """Refuse a `read_as` that names a part which neither the observations nor the state have."""
    if not isinstance(reading.read_as, dict):
        return
    spaces = [group.observation_space for group in spec.groups]
    spaces += [] if spec.state_space is None else [spec.state_space]
    names = [part_name(leaf) for space in spaces for leaf in Layout(space).leaves if leaf.path]
    for name in reading.read_as:
        if name not in names:
            fix = "It has no parts, so give image or numbers"
            if names:
                fix = suggest(name, names).rstrip(".")
            raise ParamError("read_as", f"names {name}, which the observation lacks. {fix}")


def _mean(values: Tensor) -> float:
    """Torch's own takes three times as long for a minibatch, and no booleans."""
    return values.detach().sum().item() / values.numel() if values.numel() else math.nan


def _shapes(weights: dict[str, Tensor]) -> dict[str, Iterable[int]]:
    return {name: tensor.shape for name, tensor in weights.items()}
