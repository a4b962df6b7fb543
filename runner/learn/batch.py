"""Decisions as tensors: what every loss is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from runner.core.errors import RunError
from runner.core.observations import Encoded
from runner.core.trees import Array, Tree, tree_map
from runner.data.encoder import Seen
from runner.data.shared_rows import SharedRows
from runner.data.trajectories import successors_among
from runner.learn.batch_origins import Origin, Unrolled
from runner.learn.policy import Actor, Outputs, communicate
from runner.nets.devices import select_rows

# The fields that have an entry for each row, and that `with_fields` may replace.
PER_ROW = "action", "log_prob", "reward", "discount", "weight", "other_actions"


class GroupRows(NamedTuple):
    """What the agents of one group have observed. Tensors are `[N, ...]`, or `[N, A, ...]`."""

    group: int
    agent: Tensor  # the number of each row's agent within the group
    seen: Seen

    @property
    def state(self) -> Encoded | None:
        """An independent learner's, with a row for each decision."""
        return tree_map(_expanded, self.seen.state)


@dataclass(eq=False)
class Batch:
    """N decisions as tensors. A decision is a transition from one action of an agent to its next.

    Learners make batches, and pass them to the methods that a subclass overrides. An independent
    learner's has the decisions of one group's agents, and `...` in a shape is then `N`. A joint
    learner's has decisions of the whole team of A agents, and `...` is `N, A`.

    `obs`, `images`, `legal`, `action` and `agent` come by group: where a joint batch has several
    groups, each is a list with an entry for each. `each_group` makes it a list in any case.

    PPO's minibatches also have `advantage`, `value` and `value_target`, each `[N]` and normalised.
    With asynchronous actors, a rollout's `log_prob` is the present policy's, and `extras` has
    `behaviour_ratio`: that policy's probability over the probability of the one which acted.
    """

    groups: list[GroupRows]
    joint_state: Encoded | None = None  # a joint batch's state with its images, for a mixer
    action: Any = None  # an `Action`
    log_prob: Any = None  # `[...]`: of the action when it was taken; on-policy only
    reward: Any = None  # `[...]`: off-policy, the discounted sum over n steps
    # `[...]`: gamma, or gamma^n after n steps; 0 after a termination, but not after a truncation
    discount: Any = None
    # `[...]`: of each row in a loss, which is the importance weight of prioritised replay; 0 for an
    # agent that has terminated, and on-policy for a truncated one
    weight: Any = None
    other_actions: Any = None  # `[N, F]`: those of other teams, for a critic that sees them
    # `[N]`, in numpy: the row of the episode's next decision, or -1; only a whole rollout has it
    successor: Any = None
    extras: dict[str, Any] = field(default_factory=dict)  # what `with_fields` has added, by name
    make_next: Callable[[], "Batch"] | None = None

    # A recurrent network needs `sizes`, for sequences packed by time with so many rows at each
    # time, or `unrolled`. Without either, each row starts from its stored memory.

    sizes: Sequence[int] = ()
    unrolled: Unrolled | None = None
    origin: Origin | None = None

    def __len__(self) -> int:
        return len(self.groups[0].agent)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("extras", ()):
            return self.extras[name]
        raise AttributeError(f"This batch has no {name}. Add it with with_fields({name}=...).")

    @property
    def is_joint(self) -> bool:
        """Whether a row is a decision of the whole team, so that tensors have an agent axis."""
        return self.groups[0].agent.ndim == 2

    @property
    def group(self) -> int:
        """The number of its group among the team's. A joint batch of several groups has none."""
        if len(self.groups) > 1:
            raise RunError(
                "This joint batch has no one group, as its agents' spaces differ. Loop over "
                "batch.split(), whose parts have one each."
            )
        return self.groups[0].group

    @property
    def agent(self) -> Any:
        """`[...]`: the number of each row's agent within its group."""
        return by_group([rows.agent for rows in self.groups])

    @property
    def obs(self) -> Any:
        """`[..., F]`: all of an observation but its images, in float32 and not normalised.

        Discrete parts are one-hot.
        """
        return by_group([rows.seen.obs.features.float() for rows in self.groups])

    @property
    def images(self) -> Any:
        """A tuple with `[..., C, H, W]` for each image of an observation."""
        return by_group([rows.seen.obs.images for rows in self.groups])

    @property
    def legal(self) -> Any:
        """`[..., K]`: the action mask over all K discrete choices. None in a game without masks."""
        return by_group([rows.seen.legal for rows in self.groups])

    @property
    def state(self) -> Any:
        """`[N, S]`: the global state, or else the team's observations, without images.

        It is None unless the learner is `joint` or `central`. The built-in learners have it only
        with a mixer or `critic=central`.
        """
        state = self.joint_state or self.groups[0].state
        return state and state.features.float()

    @cached_property
    def acts(self) -> Tensor:
        """`[...]`: who takes part in each decision. In a joint one, some may be dead or off turn.

        Their observations, actions and `log_prob` mean nothing.
        """
        if not self.is_joint:
            return torch.ones_like(self.groups[0].agent, dtype=torch.bool)
        return self.join([rows.seen.acts for rows in self.groups])

    @cached_property
    def next(self) -> "Batch":
        """What each decision bootstraps from, as a batch of observations."""
        assert self.make_next is not None, "This batch has observations only."
        return self.make_next()

    @property
    def next_obs(self) -> Any:
        """`[..., F]`: the same as `next.obs`."""
        return self.next.obs

    @property
    def next_state(self) -> Any:
        """`[N, S]`: the same as `next.state`."""
        return self.next.state

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        """Concatenate a tensor `[N, A, ...]` of each group along the agent axis.

        A single group's tensor comes back as it is.
        """
        return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors), 1)

    def mean(self, values: Tensor) -> Tensor:
        """The mean of `values[...]`, which has the shape of `acts`, over the agents that act."""
        if not self.is_joint:
            return values.mean()
        if values.shape != self.acts.shape:  # it might broadcast without an error
            raise RunError(
                f"batch.mean takes a value for each agent, {list(self.acts.shape)}, but got "
                f"{list(values.shape)}. For a value of the whole team, use its own .mean()."
            )
        return torch.where(self.acts, values, 0).sum() / self.acts.sum()

    def as_team(self) -> "Batch":
        """A batch whose `reward`, `discount` and `weight` are the team's, `[N]`.

        The reward is the agents' mean, and the discount is 0 once all of them have terminated. An
        independent learner's batch comes back as it is.
        """
        if not self.is_joint:
            return self
        return replace(
            self,
            reward=self.reward.mean(1),
            discount=self.discount.amax(1),
            weight=self.weight.amax(1),
        )

    def with_team_reward(self) -> "Batch":
        """A joint batch in which each agent has the values of `as_team`, even after its end."""
        team = self.as_team()
        return replace(
            self,
            reward=team.reward[:, None].expand_as(self.reward),
            discount=team.discount[:, None].expand_as(self.reward),
            weight=team.weight[:, None].expand_as(self.reward),
        )

    def with_fields(self, **values: Tensor) -> "Batch":
        """A batch with more attributes, each a tensor `[N, ...]`. Minibatches carry them along.

        It can also replace `action`, `log_prob`, `reward`, `discount` and `weight`.
        """
        for name, value in values.items():
            if isinstance(value, Tensor) and value.shape[:1] != (len(self),):
                raise RunError(
                    f"with_fields needs an entry of {name} for each of the batch's {len(self)} "
                    f"rows, but it has the shape {list(value.shape)}."
                )
        known = {name: values.pop(name) for name in PER_ROW if name in values}
        for name in values:
            if hasattr(Batch, name) or name in vars(self):
                raise RunError(f"with_fields cannot replace a batch's {name}. Pick another name.")
        changed: Batch = replace(self, **known, extras=self.extras | values)  # type: ignore[arg-type]
        return changed

    def select(self, rows: Array, sizes: Sequence[int] = ()) -> "Batch":
        """A batch of those `rows`, which are indices or a mask `[N]`, in numpy.

        With `sizes`, they are sequences packed by time, with that many rows at each time step.
        """
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows

        def rows_of(values: Tree) -> Tree:
            return tree_map(partial(_select, rows), values)

        return Batch(
            [GroupRows(group, rows_of(agent), rows_of(seen)) for group, agent, seen in self.groups],
            **{name: rows_of(getattr(self, name)) for name in (*PER_ROW, "joint_state", "extras")},
            make_next=self.make_next and (lambda: self.next.select(rows)),
            sizes=sizes,
            unrolled=self.unrolled and self.unrolled._replace(rows=rows_of(self.unrolled.rows)),
            origin=self.origin and self.origin.select(rows),
        )

    def split(self, where: Tensor | None = None) -> list["Batch"]:
        """A joint batch as an independent learner's, one for each group that has rows.

        The rows are those where `where[N, A]` is set: by default, those of the agents that act.
        Their networks still run on the whole team. Fields from `with_fields` must be `[N]` or
        `[N, A, ...]`. A batch that is not joint gives a list of itself.
        """
        if not self.is_joint:
            return [self]
        included = (self.acts if where is None else where).cpu().numpy()
        batches, start = [], 0
        for place, rows in enumerate(self.groups):
            stop = start + rows.agent.shape[1]
            if (of_group := included[:, start:stop]).any():
                decision, agent = np.nonzero(of_group)
                batch = self._rows_at(Origin(self, place, decision, agent, start + agent))
                if self.successor is not None:
                    batch.successor = successors_among(self.successor, of_group)
                batches.append(batch)
            start = stop
        return batches

    def of_agent(self, agent: int) -> "Batch | None":
        """One agent's decisions in a joint batch, or None. Its network runs on these alone.

        `agent` is its place along the agent axis.
        """
        where = torch.zeros_like(self.acts)
        where[:, agent] = self.acts[:, agent]
        batches = self.split(where)
        return replace(batches[0], origin=None) if batches else None

    def merge(self, parts: Sequence["Batch"], *names: str) -> "Batch":
        """The inverse of `split`: this batch, with the fields of those `names` from its `parts`.

        Agents that have no row in any part get zeros.
        """
        if not self.is_joint:
            return parts[0]
        fields: dict[str, Tensor] = {}
        for part in parts:
            assert part.origin is not None
            for name in names:
                values = getattr(part, name)
                if name not in fields:
                    fields[name] = values.new_zeros(*self.acts.shape, *values.shape[1:])
                fields[name][part.origin.decision, part.origin.column] = values
        return self.with_fields(**fields)

    @property
    def team(self) -> "Batch":
        """The joint batch that this one was split from, or else this one."""
        return self.origin.team if self.origin else self

    def from_team(self, values: Tensor) -> list[Tensor]:
        """Take its own rows out of `values[N, A, ...]`, a tensor over the joint batch `team`.

        It returns a list with a tensor for each of this batch's groups.
        """
        if self.origin:
            return [self.origin.of_team(values)]
        return list(values.split([rows.agent.shape[1] for rows in self.groups], 1))

    def _rows_at(self, origin: Origin) -> "Batch":
        group, agent, seen = self.groups[origin.place]
        state = tree_map(lambda table: SharedRows(table, origin.decision), self.joint_state)
        seen = origin.of_group(seen._replace(acts=None))._replace(state=state)
        batch = Batch([GroupRows(group, origin.of_group(agent), seen)], origin=origin)
        if self.action is not None:
            batch.action = origin.of_group(each_group(self.action)[origin.place])
        for name in "log_prob", "reward", "discount", "weight":
            setattr(batch, name, origin.of_team(getattr(self, name)))
        batch.extras = origin.of_team(self.extras)
        if self.make_next:
            batch.make_next = lambda: self.next._rows_at(origin._replace(team=self.next))
        return batch

    def forward(self, actors: Sequence[Actor]) -> list[Outputs]:
        """Run the networks of `actors`, which are those of all the team's groups, on the batch.

        It returns a named tuple for each of the batch's groups: `values` are the network's outputs
        `[..., outputs]`, `memory` its hidden state after each row, and `heard` the last round of
        messages. Those two are None unless it is recurrent, or communicates.
        """
        if self.origin is not None:
            return [self.origin.of_group(self.origin.team.forward(actors)[self.origin.place])]
        if self.unrolled is not None:
            return self.unrolled.forward(actors)
        outputs = [self._forward(actors[rows.group], rows) for rows in self.groups]
        if actors[0].network.communication is None:
            return outputs
        if not self.is_joint:
            raise RunError("This team communicates, so its networks need a batch of all agents.")
        return communicate(actors, outputs, [rows.seen.acts for rows in self.groups])

    def each_actor(self, actors: Sequence[Actor]) -> list[tuple[Any, Tensor, Any]]:
        """Run the networks, and give `(actor, outputs, legal)` for each of the batch's groups.

        `actors` is as in `forward`. `outputs` is a tensor `[..., outputs]`, and `legal` the mask.
        """
        return [
            (actors[rows.group], outputs.values, rows.seen.legal)
            for rows, outputs in zip(self.groups, self.forward(actors), strict=True)
        ]

    def _forward(self, actor: Actor, rows: GroupRows) -> Outputs:
        if not self.is_joint:
            return Outputs(*actor.outputs(rows.seen, rows.agent, self.sizes))
        decisions, agents = rows.agent.shape
        seen = rows.seen._replace(state=None)
        seen, agent = tree_map(lambda tensor: tensor.flatten(0, 1), (seen, rows.agent))
        outputs = Outputs(*actor.outputs(seen, agent, [size * agents for size in self.sizes]))
        return tree_map(lambda tensor: tensor.view(decisions, agents, tensor.shape[1]), outputs)


def _select(rows: Array, values: Tensor | SharedRows) -> Tensor | SharedRows:
    if isinstance(values, SharedRows):  # a minibatch shares the table of its rollout
        return SharedRows(values.table, values.index[rows])
    return select_rows(rows, values)


def _expanded(values: Tensor | SharedRows) -> Tensor:
    return select_rows(values.index, values.table) if isinstance(values, SharedRows) else values


def shaped_like(expected: Tensor, result: Any, method: str) -> Tensor:
    """What an overridable `method` has returned. Another shape would broadcast without an error."""
    shape = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
    if shape != list(expected.shape):
        raise RunError(
            f"{method} must return a tensor of shape {list(expected.shape)}, but gave {shape}."
        )
    return result


def by_group(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else list(parts)


def each_group(value: Any) -> list[Any]:
    """A list with an entry for each group, from what comes by group, such as `batch.obs`."""
    return value if isinstance(value, list) else [value]
