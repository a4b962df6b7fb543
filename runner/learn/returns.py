"""Returns and advantages, as pure functions of the tensors of N decisions. `gae` has the arguments.

`data/ledger.py` tells a termination from a truncation, and sets the discount, so these formulas
need no special case. Each function hands its tensors to a compiled loop, to which every agent's
decisions are a trajectory of their own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from runner.core.compiled import compiled
from runner.core.errors import RunError
from runner.core.trees import Array
from runner.data.trajectories import reverse_time_order


def gae(
    reward: Tensor,
    discount: Tensor,
    value: Tensor,
    next_value: Tensor,
    successor: Array | Sequence[int],
    gae_lambda: float,
) -> Tensor:
    """Generalised advantage estimates (Schulman et al. 2016, eq. 16), without a gradient.

        delta[t] = reward[t] + discount[t] * next_value[t] - value[t]
        A[t] = delta[t] + gae_lambda * discount[t] * A[t + 1]

    The tensors and the result have one shape: `[N]`, or `[N, A]` with an agent axis. `discount` is
    gamma, or 0 after a termination. After a truncation, `next_value` is the final observation's.

    `successor[N]` is the row t + 1, of the same agent's next decision in the episode. It is -1
    where that is not among the rows, and the term with t + 1 is then left out. For one trajectory
    in order of time, it is `[1, 2, ..., -1]`.
    """
    arrays = _flat(reward=reward, discount=discount, value=value, next_value=next_value)
    links = _flat_successors(successor, reward)
    return _like(reward, _gae(*arrays, links, _checked_order(links), float(gae_lambda)))


@compiled
def _gae(
    reward: Array,
    discount: Array,
    value: Array,
    next_value: Array,
    successor: Array,
    order: Array,
    gae_lambda: float,
) -> Array:
    advantage = np.empty(len(reward), reward.dtype)
    for t in order:
        delta = reward[t] + discount[t] * next_value[t] - value[t]
        next_advantage = advantage[successor[t]] if successor[t] >= 0 else 0.0
        advantage[t] = delta + gae_lambda * discount[t] * next_advantage
    return advantage


def td_lambda(
    reward: Tensor,
    discount: Tensor,
    value: Tensor,
    next_value: Tensor,
    successor: Array | Sequence[int],
    trace_decay: float,
) -> Tensor:
    """The lambda-return (Sutton and Barto 2018, section 12.1): `value` plus its `gae`.

        G[t] = reward[t] + discount[t] * ((1 - lambda) * next_value[t] + lambda * G[t + 1])

    `trace_decay` is lambda, and the other arguments are as in `gae`. Where there is no successor,
    `next_value[t]` stands for G[t + 1]. Elsewhere it must be `value[t + 1]`.
    """
    return value.detach() + gae(reward, discount, value, next_value, successor, trace_decay)


def vtrace(
    reward: Tensor,
    discount: Tensor,
    value: Tensor,
    next_value: Tensor,
    successor: Array | Sequence[int],
    trace_decay: float,
    ratio: Tensor,
) -> Tensor:
    """V-trace targets (Espeholt et al. 2018, eq. 1), with both truncation levels at 1.

        rho[t] = min(1, ratio[t])
        v[t] - value[t] = rho[t] * (delta[t] + lambda * discount[t] * (v[t + 1] - value[t + 1]))

    `ratio` is the policy's probability of the action over that of the policy which took it.
    `trace_decay` is lambda. The other arguments, and delta, are as in `gae`.
    """
    arrays = _flat(
        reward=reward, discount=discount, value=value, next_value=next_value, ratio=ratio
    )
    links = _flat_successors(successor, reward)
    return _like(reward, _vtrace(*arrays, links, _checked_order(links), float(trace_decay)))


@compiled
def _vtrace(
    reward: Array,
    discount: Array,
    value: Array,
    next_value: Array,
    ratio: Array,
    successor: Array,
    order: Array,
    trace_decay: float,
) -> Array:
    target = np.empty(len(reward), reward.dtype)
    for t in order:
        rho = 1.0 if ratio[t] > 1 else ratio[t]
        delta = reward[t] + discount[t] * next_value[t] - value[t]
        following = successor[t]
        correction = target[following] - value[following] if following >= 0 else 0.0
        target[t] = value[t] + rho * (delta + trace_decay * discount[t] * correction)
    return target


class NStepReturns(NamedTuple):
    """The target of row t is `reward[t] + discount[t] * next_value[last[t]]`."""

    reward: Tensor
    discount: Tensor
    last: Array  # [N]: the row of the last decision whose reward is counted


def n_step_returns(
    reward: Tensor, discount: Tensor, successor: Array | Sequence[int], n: int
) -> NStepReturns:
    """The discounted rewards of up to `n` decisions (Sutton and Barto 2018, section 7.1).

        R[t] = reward[t] + discount[t] * (reward[t + 1] + discount[t + 1] * (... + reward[last]))
        D[t] = discount[t] * discount[t + 1] * ... * discount[last]

    The arguments are as in `gae`. It returns a named tuple of `reward` (R), `discount` (D) and
    `last[N]`, the last row that is counted. The target is `R + D * next_value[last]`.
    """
    rewards, discounts = _flat(reward=reward, discount=discount)
    links = _flat_successors(successor, reward)
    total, weight, last = n_step_loop(rewards.reshape(-1, 1), discounts, links, int(n), len(links))
    agents = reward.shape[1:].numel()
    return NStepReturns(_like(reward, total), _like(reward, weight), last[::agents] // agents)


@compiled
def n_step_loop(
    reward: Array, discount: Array, successor: Array, n: int, count: int
) -> tuple[Array, Array, Array]:
    """`n_step_returns` of the first `count` rows. The K rewards of `[N, K]` share a discount."""
    total = np.empty((count, reward.shape[1]), reward.dtype)
    total_discount = np.empty(count, discount.dtype)
    last = np.empty(count, successor.dtype)
    for t in range(count):
        for k in range(reward.shape[1]):
            total[t, k] = reward[t, k]
        weight, row, steps = discount[t], t, 1
        while steps < n and successor[row] >= 0:
            row = successor[row]
            for k in range(reward.shape[1]):
                total[t, k] += weight * reward[row, k]
            weight *= discount[row]
            steps += 1
        total_discount[t], last[t] = weight, row
    return total, total_discount, last


def _flat(**tensors: Tensor) -> list[Array]:
    """The tensors as arrays `[N * A]` of float32, or of float64 if any has that type."""
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    if any(shape != shapes["reward"] for shape in shapes.values()):
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise RunError(f"A return needs tensors of one shape, [N] or [N, A], but got {listed}.")
    is_double = any(tensor.dtype == torch.float64 for tensor in tensors.values())
    dtype = torch.float64 if is_double else torch.float32
    return [tensor.to(dtype).numpy(force=True).ravel() for tensor in tensors.values()]


def _flat_successors(successor: Array | Sequence[int], reward: Tensor) -> Array:
    """The successors among the `[N * A]` rows of `_flat`."""
    rows, agents = len(reward), reward.shape[1:].numel()
    links = np.ascontiguousarray(successor, np.int64)
    if links.shape != (rows,) or links.max(initial=-1) >= rows:
        raise RunError(f"successor must hold, for each of the {rows} rows, one of them or -1.")
    if agents == 1:
        return links
    return np.where(links[:, None] < 0, -1, links[:, None] * agents + np.arange(agents)).ravel()


def _checked_order(successor: Array) -> Array:
    """From the ends of all trajectories back to their starts."""
    order: Array = reverse_time_order(successor)
    if len(order) < len(successor):
        raise RunError("successor must form trajectories: no cycle, and no row in it twice.")
    return order


def _like(tensor: Tensor, array: Array) -> Tensor:
    return torch.as_tensor(array.reshape(tensor.shape), device=tensor.device)
