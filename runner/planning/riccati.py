"""The backward pass of LQR and iLQR, for N problems at once, of T decisions each."""

from typing import NamedTuple

import numpy as np

from runner.core.trees import Array, every

ROUNDS = 8  # of guessing which actions are at a bound


class Expansion(NamedTuple):
    """Around a path, with z for the deviations of x and u from it:

    x' = slope z + gap,    cost = gradient z + z hessian z / 2
    """

    slope: Array  # [T, N, X, Z]
    gap: Array  # [T, N, X]
    gradient: Array  # [T, N, Z]
    hessian: Array  # [T, N, Z, Z]


def convex(hessian: Array) -> Array:
    """The nearest matrices without negative curvature."""
    values, vectors = np.linalg.eigh((hessian + hessian.mT) / 2)
    return vectors * values.clip(0)[..., None, :] @ vectors.mT


def bounded_step(
    curve: Array, slope: Array, cross: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """The k within `low` and `high` that minimises slope k + k curve k / 2, and the feedback K.

    An action that a bound holds back gets no feedback (Tassa et al. 2014). All are `[N, U, ...]`.
    """
    k, free, eye = np.zeros_like(slope), np.ones(slope.shape, bool), np.eye(slope.shape[1])
    for _ in range(ROUNDS):
        wanted = np.concatenate([slope + curve @ k, cross], 2) * free
        solved = -np.linalg.solve(np.where(free & free.mT, curve, eye), wanted)
        aim = k + solved[..., :1]
        k = aim.clip(low, high)
        push = slope + curve @ k
        before, free = free, ~((k <= low) & (push > 0) | (k >= high) & (push < 0))
        if every(before == free) and every(k == aim):
            break
    return k, solved[..., 1:]


def backward(
    local: Expansion, gamma: float, damping: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """The best deviations u = k + K x: `k[T, N, U]` and `K[T, N, U, X]`.

    With the cost to go v x + x V x / 2, and F for the slope, each time has

        Q = hessian + gamma F'VF,    q = gradient + gamma F'(V gap + v)
        k = -(Q_uu + damping)^-1 q_u,    K = -(Q_uu + damping)^-1 Q_ux
        V = G'QG,    v = G'(q + Q_u k),    where G stacks the identity on K
    """
    _, count, size, width = local.slope.shape
    V, v, steps = np.zeros((count, size, size)), np.zeros((count, size, 1)), []
    eye, added = V + np.eye(size), damping[:, None, None] * np.eye(width - size)
    for F, gap, gradient, hessian, *bounds in reversed(list(zip(*local, low, high, strict=True))):
        Q = hessian + gamma * F.mT @ V @ F
        q = gradient[..., None] + gamma * F.mT @ (V @ gap[..., None] + v)
        given = Q[:, size:, size:] + added, q[:, size:], Q[:, size:, :size]
        k, K = bounded_step(*given, *(bound[..., None] for bound in bounds))
        G = np.concatenate([eye, K], 1)
        V, v = G.mT @ Q @ G, G.mT @ (q + Q[..., size:] @ k)
        V = (V + V.mT) / 2
        steps.append((k[..., 0], K))
    offsets, gains = zip(*reversed(steps), strict=True)
    return np.array(offsets), np.array(gains)
