"""The base of learners that learn from a replay buffer."""

import logging
import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import nn

from runner.config.limits import check_fits
from runner.config.needs import Need, Needs, needs_learning
from runner.config.ranges import Count, Fraction, Many, NonNegativeInt, Positive, PositiveFraction
from runner.config.schedules import Rate
from runner.core.clock import Clock, UpdatePacer
from runner.core.context import Context
from runner.core.errors import ParamError, RunError
from runner.core.protocols import Decisions, Metrics, Weights
from runner.core.stored import stored
from runner.core.trees import Array, Tree
from runner.core.view import Outcome
from runner.data.shared_rows import expanded
from runner.learn.decision_batches import observation_batch
from runner.learn.footprint import gradient_bytes
from runner.learn.learning_team import LearningTeam
from runner.learn.other_teams import OtherTeam, recorded_decisions, same_spaces
from runner.learn.replay_batches import Sampler
from runner.learn.replay_buffer import ReplayBuffer
from runner.nets.devices import device_memory, to_device

AUTO_PRIORITY = 0.6  # with asynchronous actors (Horgan et al. 2018)
NORMALIZE_EVERY = 100  # updates between refreshes of the input statistics, at least
NORMALIZE_BYTES = 16 << 20  # of decisions that are copied from the buffer for it at a time

log = logging.getLogger(__name__)


@stored(
    "off_policy",
    replays="replays",
    target_networks="target_networks",
    updates="updates",
    pace="pace",
    other_teams="other_teams",
)
class OffPolicy(LearningTeam):
    """The base of off-policy learners. It calls `update` with batches from a replay buffer.

    A subclass writes `make_actor`, and `update(batch)`, which may return the TD errors as the
    batch's priorities. Its `setup` puts its critics into `self.networks`, and calls `make_targets`.
    A subclass of `OffPolicy.Params` adds config keys.
    """

    @dataclass(frozen=True)
    class Params(LearningTeam.Params):
        n_step: Many | Literal["auto"]
        reward_scale: Positive
        replay: Count | Literal["auto"]
        warmup: NonNegativeInt
        batch: Count
        updates_per_step: Positive
        target_every: Count
        tau: PositiveFraction
        priority: Fraction | Literal["auto"]
        priority_correction: Rate
        recording: str | None
        learn_from_others: bool

        NEEDS: ClassVar[Needs] = (
            needs_learning(
                "n_step reward_scale replay warmup batch updates_per_step target_every tau"
            ),
            needs_learning("priority priority_correction recording learn_from_others"),
            Need(
                "priority_correction",
                "a priority above 0",
                lambda _, team: any(replay.priority for replay in team.replays),
            ),
        )

    params: Params
    label = "off-policy learner"
    _spreads_epsilon = True

    def __init__(self, context: Context, params: Params) -> None:
        if params.learn_from_others:  # the game's state does not tell whose side a decision is on
            context.spec = replace(context.spec, state_space=None)
        self.replays: list[ReplayBuffer] = []  # one for each ledger
        self.target_networks: Any = None
        self.updates = 0  # that have begun
        self.pace: Any = None
        self.other_teams: dict[str, OtherTeam] = {}
        self.watches: Sequence[str] = ()
        self._target_pairs: list[tuple[torch.Tensor, torch.Tensor]] = []
        super().__init__(context, params)
        if context.learn and params.learn_from_others:
            self._watch_other_teams()
        if self.updates_here:
            self._read_recording()

    def setup(self) -> None:
        super().setup()
        params, available = self.params, device_memory(self.device)
        self.row_bytes = self.step_bytes() if self.joint else sum(self.decision_bytes())
        if self.encoder.critic == "central":  # see `_as_replay_holds`
            self.row_bytes += 2 * self.encoder.state_bytes * len(self.groups)
        if params.replay != "auto":
            check_fits(params.replay * self.row_bytes, available, "replay")
        self.replays = [self.empty_replay() for _ in range(1 if self.joint else len(self.groups))]
        self.pace = UpdatePacer(params.updates_per_step)
        if params.normalize_rewards == "auto" and not 0.1 <= params.reward_scale <= 10:
            log.warning(
                "Team %s normalises its rewards to a size of about 1, and then multiplies them by "
                "reward_scale=%g, which may keep it from learning. Drop reward_scale, or set "
                "normalize_rewards=false.",
                self.context.name,
                params.reward_scale,
            )

        # Longer returns help with discrete actions. With continuous ones, they mislead the actor.
        usual_n_step = 1 if any(group.actions.continuous_size for group in self.groups) else 5
        changes_rewards = type(self).rewards is not LearningTeam.rewards
        self._sample = Sampler(
            self.live_policy,
            size=params.batch,
            n_step=usual_n_step if params.n_step == "auto" else params.n_step,
            sequence=params.sequence if params.recurrent else 0,
            reward_scale=params.reward_scale,
            rewards=self.rewards if changes_rewards else None,
        )

    def _check_memory(self) -> None:
        params = self.params
        rows = [params.batch * (len(group.agents) if self.joint else 1) for group in self.groups]
        held = params.batch + (0 if params.replay == "auto" else params.replay)
        for_statistics = 2 * min(params.warmup * self.row_bytes, NORMALIZE_BYTES)
        size = held * self.row_bytes + for_statistics + gradient_bytes(self, rows)
        check_fits(size, device_memory(self.device), "batch", "Lower it, or replay")

    def make_targets(self, *names: str) -> None:
        """Give these of `self.networks` a target network, in `self.target_networks[name]`.

        They follow the keys `target_every` and `tau`. A second call replaces the first, so it
        names them all again.
        """
        online = nn.ModuleDict({name: self.networks[name] for name in names}).to(self.device)
        # Only the weights lag behind: the input statistics are shared.
        shared = [*online.buffers(), self.live_policy.encoder, self.live_policy.spec]
        self.target_networks = deepcopy(online, memo={id(part): part for part in shared})
        self.target_networks.requires_grad_(False)
        pairs = zip(self.target_networks.parameters(), online.parameters(), strict=True)
        self._target_pairs = list(pairs)

    @property
    def target_every(self) -> int:
        """Updates between two moves of the target networks."""
        return self.params.target_every

    @torch.no_grad()
    def update_targets(self, tau: float) -> None:
        """target = (1 - tau) * target + tau * online."""
        for target, online in self._target_pairs:
            target.lerp_(online, tau)

    def add(self, decisions: Sequence[Decisions | None], ticks: float, source: int = 0) -> None:
        """Store each ledger's decisions. Each `source`, this team or another, has its own lanes."""
        for replay, closed in zip(self.replays, decisions, strict=True):
            if closed is not None:
                replay.add(closed, source)
                self._update_reward_unit(closed)

    def learn(self, clock: Clock) -> list[Metrics]:
        """Make the updates that `updates_per_step` makes due. Returns the metrics of each."""
        if not self.updates_here:
            return []
        warm = [replay if replay.added >= self.params.warmup else None for replay in self.replays]
        return [self.learn_from(warm, now) for now in self.pace.due(clock, ready=any(warm))]

    def learn_from(self, replays: Sequence[ReplayBuffer | None], clock: Clock) -> Metrics:
        """One update, from the team's buffers or others like them. Empty ones are left out."""
        self.clock, params = clock, self.params
        # The input statistics change only when the target networks have just moved.
        normalize_every = self.target_every * math.ceil(NORMALIZE_EVERY / self.target_every)
        if self.updates % normalize_every == 0:
            self._normalize_new_decisions()
        if self.updates == 0:  # weights may have been loaded since the targets were made
            self.update_targets(tau=1)
        self.updates += 1
        for ledger, replay in enumerate(replays):
            if replay:
                self._update_from(replay, ledger)
        if self.updates % self.target_every == 0:
            self.update_targets(params.tau)
        return self.take_metrics()

    def _update_from(self, replay: ReplayBuffer, ledger: int) -> None:
        correction = self.params.priority_correction(self.clock)
        batch, rows = self._sample(replay, ledger, correction, self.reward_unit, self.rng)
        td_error = self.update(batch)
        if td_error is None:
            return
        if not isinstance(td_error, torch.Tensor) or td_error.shape[:1] != (len(rows),):
            raise RunError(
                f"{type(self).__name__}.update must return None, or the TD errors as a tensor with "
                f"the batch's {len(rows)} rows. To report a loss, call self.log(NAME, VALUE)."
            )
        size = td_error.detach().abs()
        self.log("td_error", size)
        if replay.priority:
            replay.update_priorities(rows, size.reshape(len(rows), -1).mean(1).cpu().numpy())

    def _normalize_new_decisions(self) -> None:
        at_once = math.ceil(NORMALIZE_BYTES / self.row_bytes)
        for ledger, replay in enumerate(self.replays):
            while (new := replay.unread(at_once)) is not None:
                self._update_input_statistics(
                    observation_batch(self.live_policy, ledger, new.seen, new.lane)
                )

    def empty_replay(self, capacity: int | None = None) -> ReplayBuffer:
        priority = self.params.priority
        if priority == "auto":
            priority = AUTO_PRIORITY if self.context.role.lagging else 0
        return ReplayBuffer(capacity or self.params.replay, priority, self._as_replay_holds)

    def _as_replay_holds(self, decisions: Decisions) -> Decisions:
        if self.encoder.critic == "central":  # rows are overwritten singly, so none can be shared
            decisions = expanded(decisions)
        return to_device(decisions, self.device)

    def rejoin(self) -> None:
        """After a restore to an earlier time than the run's: no updates are due for the gap."""
        self.pace.updates = 0

    def overrule(self, actions: Tree, reported: Array) -> None:
        """Where `reported[E, A]` is set, the game has taken `actions`, not those of `act`."""
        taken = []
        for index, group_actions in enumerate(self.context.spec.split(actions)):
            lanes = reported[:, self.groups[index].index].ravel()
            chosen = self.acted.chosen[index]
            discrete, continuous = self.actors[index].actions.encode(group_actions, len(lanes))
            chosen = chosen._replace(
                discrete=np.where(lanes[:, None], discrete, chosen.discrete),
                continuous=np.where(lanes[:, None], continuous, chosen.continuous),
            )
            if chosen.exploratory is not None:  # an n-step return must stop before it
                chosen = chosen._replace(exploratory=chosen.exploratory | lanes)
            taken.append(chosen)
        self.acted = self.acted._replace(chosen=taken)

    def observe(self, outcome: Outcome) -> None:
        super().observe(outcome)
        for source, (name, other_team) in enumerate(self.other_teams.items(), 1):
            closed = other_team.record(outcome.others[name], self.params.gamma(self.context.clock))
            (self.collector or self).add(closed, ticks=0, source=source)

    def load_weights(self, weights: Weights) -> None:
        super().load_weights(weights)
        if self.updates_here and self.params.recurrent:
            self._read_recording()  # the stored hidden states must be the loaded network's

    def _watch_other_teams(self) -> None:
        context, per_tick = self.context, self.params.discount_per == "tick"
        for name, spec in context.others.items():
            if same_spaces(self.encoder, spec):
                self.other_teams[name] = OtherTeam(
                    self.live_policy, self.encoder, spec, context.copies, per_tick
                )
        self.watches = list(self.other_teams)
        if not self.watches:
            raise ParamError(
                "learn_from_others", f"finds no other team with the spaces of {context.name}"
            )

    def _read_recording(self) -> None:
        params, name = self.params, self.context.name
        if params.recording is None:
            return
        self.replays = [self.empty_replay() for _ in self.replays]
        per_tick, gamma = params.discount_per == "tick", params.gamma(self.context.clock)
        for closed in recorded_decisions(
            params.recording, name, self.live_policy, self.encoder, per_tick, gamma
        ):
            self.add(closed, ticks=0)
        if lost := sum(replay.added - len(replay) for replay in self.replays):
            log.warning(
                "The replay buffer of team %s has no room for the first %s decisions of its "
                "recording. To keep them, raise `replay`.",
                name,
                f"{lost:,}",
            )
