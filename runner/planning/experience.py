"""A team's real transitions, of which some are held out to test its model."""

from typing import NamedTuple

import numpy as np

from runner.core.stored import stored
from runner.core.trees import Array, Tree, gather, some
from runner.core.view import Outcome, View
from runner.data.sequences import follow
from runner.data.team_ledgers import TeamLedger
from runner.learn.replay_buffer import ReplayBuffer
from runner.planning.vectors import JointSpaces, ModelState

MAX_TEST_SEQUENCES = 2000


class Transitions(NamedTuple):
    """N joint decisions, and what each led to."""

    state: ModelState
    u: Array  # [N, U]
    reward: Array  # [N, W]
    next_state: ModelState  # an agent that does not act next keeps its observation
    weight: Array  # [N]: the sample weight in a fit

    @property
    def inputs(self) -> Array:
        """`[N, Z]`: x and u side by side."""
        return np.hstack([self.state.x, self.u])

    @property
    def has_next(self) -> Array:
        """`[N]`: whether the team has observed the next state."""
        return self.next_state.time > self.state.time


@stored("experience", ledger="team_ledger", replay="replay", time="time", held_out="held_out")
class Experience:
    """A replay buffer of real joint decisions, split into training data and held-out data.

    Episodes are cut into segments of `segment_length` decisions, and a fraction `holdout` of the
    segments is never fitted. A row's `chosen` is (u, whether held out, whether from the warm-up).
    """

    def __init__(
        self,
        joint: JointSpaces,
        copies: int,
        holdout: float,
        segment_length: int,
        rng: np.random.Generator,
    ) -> None:
        self.joint = joint
        self.holdout = holdout
        self.segment_length = segment_length
        self.rng = rng
        self.team_ledger = TeamLedger(joint.spec, copies, per_tick=False)
        self.replay = ReplayBuffer("auto")
        self.time = np.zeros(copies, np.int64)  # decisions so far in each copy's episode
        self.held_out = np.zeros(copies, bool)  # of each copy's current segment

    def open(self, view: View, actions: Tree, warmup: bool) -> None:
        """Open a decision in each copy where the team acts."""
        copies = len(self.time)
        self.team_ledger.begin(view)
        self.time = self.time * ~view.first
        state = self._state(view)
        decides = state.acts.sum(1) > 0
        new_segment = decides & (self.time % self.segment_length == 0)
        if some(new_segment):
            hold_out = self.rng.random(copies) < self.holdout
            self.held_out = np.where(new_segment, hold_out, self.held_out)
        u = self.joint.u.zero_inactive(self.joint.u.encode(actions, copies), state.acts)
        self.team_ledger.ledger.open(decides, state, (u, self.held_out, np.full(copies, warmup)))
        self.time = self.time + decides

    def overrule(self, actions: Tree, copies: Array) -> None:
        """Put other actions into the decisions that have just been opened in `copies[E]`."""
        ledger = self.team_ledger.ledger
        state, (u, held_out, warmup) = ledger.held
        taken = self.joint.u.zero_inactive(self.joint.u.encode(actions, len(copies)), state.acts)
        ledger.held = state, (np.where(copies[:, None], taken, u), held_out, warmup)

    def close(self, outcome: Outcome) -> None:
        """Store the decisions that the outcome closes."""
        team_outcome = self.team_ledger.team_outcome(outcome)
        closed = self.team_ledger.ledger.close(team_outcome, self._state(outcome.view), 1.0)
        if closed:
            self.replay.add(closed)

    def starts(self, count: int, rng: np.random.Generator) -> ModelState:
        """A sample of real states, from which to start model rollouts."""
        assert self.replay.rows is not None
        return gather(self.replay.rows.seen, self.replay.sample(count, rng))

    def to_fit(self, random_share: float | None) -> Transitions | None:
        """The training data, in which the warm-up has the total weight `random_share`, if given."""
        if self.replay.rows is None:
            return None
        _, held_out, warmup = self.replay.rows.chosen
        rows = np.flatnonzero(~held_out[: len(self.replay)])
        data = self._transitions(rows)
        warmup = warmup[rows]
        warmup_count = warmup.sum()
        if random_share is not None and 0 < warmup_count < len(rows):
            warmup_weight = random_share / warmup_count
            later_weight = (1 - random_share) / (len(rows) - warmup_count)
            data = data._replace(weight=np.where(warmup, warmup_weight, later_weight))
        return gather(data, np.flatnonzero(data.weight)) if len(rows) else None

    def to_test(self) -> list[tuple[Transitions, Array]]:
        """Held-out sequences, one time step after another.

        Each step's transitions come with a mask of the previous step's sequences that continue.
        """
        if self.replay.rows is None:
            return []
        held_out = self.replay.rows.chosen[1][: len(self.replay)]
        starts = np.flatnonzero(held_out)[-MAX_TEST_SEQUENCES:]
        active = np.ones(len(starts), bool)
        steps = []
        for rows in follow(starts, self.replay.successor, self.segment_length):
            continues = active & (rows >= 0) & held_out[rows]
            if not some(continues):
                break
            steps.append((self._transitions(rows[continues]), continues[active]))
            active = continues
        return steps

    def _state(self, view: View) -> ModelState:
        ended = self.team_ledger.terminated[:, self.joint.group_order]
        return self.joint.to_state(view, self.time)._replace(ended=ended)

    def _transitions(self, rows: Array) -> Transitions:
        decisions = gather(self.replay.rows, rows)
        state, next_state = decisions.seen, decisions.next
        next_state = next_state._replace(
            x=np.where(next_state.acts[:, self.joint.x.owner], next_state.x, state.x),
            ended=next_state.ended | (decisions.discount == 0)[:, None],
        )
        u = decisions.chosen[0]
        return Transitions(state, u, decisions.reward, next_state, weight=np.ones(len(rows)))
