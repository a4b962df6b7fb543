"""Behaviour cloning (Pomerleau 1988): make the actions of a recording as likely as can be.

It plays while it learns, so that its curves show how well it does, but learns nothing from that.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from runner.config.needs import Needs, needs_learning
from runner.config.ranges import Many, Positive
from runner.core.clock import Clock, UpdatePacer
from runner.core.errors import ParamError
from runner.core.protocols import Decisions, Metrics
from runner.core.stored import stored
from runner.core.trees import Array, Tree, gather
from runner.data.sequences import first_covering, follow, pack
from runner.data.trajectories import concatenate, successors
from runner.learn import Actor
from runner.learn.needs import DISTRIBUTION_NEEDS
from runner.learn.other_teams import recorded_decisions
from runner.learn.stochastic_actor import make_stochastic_actor
from runner.learn.team import NeuralTeam
from runner.nets import Action
from runner.nets.devices import tensors, to_device, to_numpy
from runner.parallel import replicas


# A resume reads the recording again.
@stored("cloning", optimizer="optimizer", memories="memories", pace="pace")
class Cloning(NeuralTeam):
    """The team of `team=bc`."""

    @dataclass(frozen=True)
    class Params(NeuralTeam.Params):
        recording: str | None
        batch: Many
        updates_per_step: Positive
        distribution: Literal["gaussian", "beta"]
        initial_std: Positive

        NEEDS: ClassVar[Needs] = (
            needs_learning("recording batch updates_per_step"),
            *DISTRIBUTION_NEEDS,
        )

    params: Params
    label = "behaviour cloning"
    architecture_keys = (*NeuralTeam.architecture_keys, "distribution")
    optimizer: Any = None
    memories: Any = None  # by group: the hidden state before each decision, as it last was
    pace: Any = None

    def make_actor(self, group: int) -> Actor:
        params = self.params
        return make_stochastic_actor(self, group, params.distribution, params.initial_std)

    def setup(self) -> None:
        self.optimizer = self.make_optimizer(self.live_policy)
        self.pace = UpdatePacer(self.params.updates_per_step)
        self.data: dict[int, Decisions] = {}  # by group
        self.successors: dict[int, Array] = {}
        self.memories = {}
        for group, decisions in self._read_recording().items():
            self.data[group] = to_device(decisions, self.device)
            self.successors[group] = successors(decisions.lane, decisions.ends)
            self.memories[group] = decisions.seen.memory

    def learn(self, clock: Clock) -> list[Metrics]:
        if not self.updates_here:
            return []
        if not self.pace.updates:
            for group, decisions in self.data.items():
                features = tensors(decisions.seen.obs.features, self.device)
                self.actors[group].network.normalizer.update(features)
        return [self._update(now) for now in self.pace.due(clock)]

    def _update(self, clock: Clock) -> Metrics:
        self.clock = clock
        loss = torch.stack([self.policy_loss(group) for group in self.data]).mean()
        self.log("actor_grad_norm", self.optimizer.step(loss))
        self.log("policy_loss", loss)
        return self.take_metrics()

    def policy_loss(self, group: int) -> Tensor:
        """-E[log pi(a | s)], over a batch of the recording."""
        params, decisions, successor = self.params, self.data[group], self.successors[group]
        starts = replicas.share(self.rng.integers(len(successor), size=params.batch))
        sequences = follow(starts, successor, params.sequence if params.recurrent else 1)
        rows, sizes = pack(first_covering(sequences, len(starts)))
        seen: Tree = decisions.seen._replace(memory=self.memories[group])
        seen, chosen = tensors(gather((seen, decisions.chosen), rows), self.device)
        actor, agent = self.actors[group], self.live_policy.agents(group, decisions.lane[rows])

        outputs, memory = actor.outputs(seen, agent, sizes)
        if params.recurrent:  # a later sequence that starts there needs the new hidden state
            linked = successor[rows] >= 0
            self.memories[group][successor[rows][linked]] = to_numpy(memory.detach())[linked]
        policy = actor(outputs, seen.legal, agent)
        return -policy.log_prob(Action(chosen.discrete, chosen.continuous)).mean()

    def rejoin(self) -> None:
        """After a restore to an earlier time than the run's: no updates are due for the gap."""
        self.pace.updates = 0

    def _read_recording(self) -> dict[int, Decisions]:
        path = self.params.recording
        if path is None:
            raise ParamError("recording", "should name a run that was made with flow.record=true")
        closed: dict[int, list[Decisions]] = {}
        for by_group in recorded_decisions(
            path, self.context.name, self.live_policy, self.encoder, per_tick=False, gamma=1
        ):
            for group, decisions in enumerate(by_group):
                if decisions is not None:
                    closed.setdefault(group, []).append(decisions._replace(next=None))
        if not closed:
            raise ParamError("recording", "holds no move of this team. Name another team's")
        return {group: concatenate(parts) for group, parts in closed.items()}
