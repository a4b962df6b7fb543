"""The stationary distribution of a Markov chain, by state reduction (Grassmann et al. 1985).

State reduction only adds, multiplies and divides, so even the smallest rate keeps its precision.
Every array here holds logarithms, since rates such as e^-1000 decide the result. States are taken
out half at a time, which turns the work into matrix products.

`rates[i, j]` belongs to the move from state i to state j, and is -inf if there is none. Its
diagonal is ignored.
"""

import math

import numpy as np
from scipy import special

from runner.core.compiled import FAST_MATH, compiled
from runner.core.trees import Array

SMALLEST_FACTOR = -340.0  # the product of two such factors is still a normal float
SMALLEST_PRODUCT = math.exp(SMALLEST_FACTOR + 50)  # below it, the dropped factors may count
NEGLIGIBLE = -50.0  # a term this far below the largest one does not change a sum


def stationary_distribution(log_rates: Array) -> Array:
    """`[N]` probabilities, for a chain `[N, N]` in which every state can reach every other."""
    return special.softmax(_weights(log_rates))


def _weights(rates: Array) -> Array:
    """`[N]`: the stationary distribution, times a constant."""
    if len(rates) == 1:
        return np.zeros(1)
    kept, removed = _halves(len(rates))
    inflows = rates[removed, kept]
    time_removed = _time_spent(rates[removed, removed], _row_sums(inflows))
    detours = _product(rates[kept, removed], time_removed)
    weights = _weights(np.logaddexp(rates[kept, kept], _product(detours, inflows)))
    return np.concatenate([weights, _product(weights[None], detours)[0]])


def _time_spent(rates: Array, exits: Array) -> Array:
    """`[N, N]`: the mean time in state j, from a start in i, until the chain leaves these states.

    `exits[N]` are the rates at which it leaves. This is the inverse of a matrix, by its blocks.
    """
    if len(rates) == 1:
        return -exits[:, None]
    kept, removed = _halves(len(rates))
    inflows = rates[removed, kept]
    time_removed = _time_spent(
        rates[removed, removed], np.logaddexp(exits[removed], _row_sums(inflows))
    )
    detours = _product(rates[kept, removed], time_removed)
    time_kept = _time_spent(
        np.logaddexp(rates[kept, kept], _product(detours, inflows)),
        np.logaddexp(exits[kept], _row_sums(detours + exits[removed])),
    )
    time = np.empty_like(rates)
    time[kept, kept] = time_kept
    time[kept, removed] = _product(time_kept, detours)
    time[removed, kept] = _product(_product(time_removed, inflows), time_kept)
    time[removed, removed] = np.logaddexp(time_removed, _product(time[removed, kept], detours))
    return time


def _halves(count: int) -> tuple[slice, slice]:
    return slice(count // 2), slice(count // 2, None)


def _row_sums(matrix: Array) -> Array:
    return np.logaddexp.reduce(matrix, 1)


def _product(left: Array, right: Array) -> Array:
    """log(exp(left) @ exp(right)). Only the entries that would underflow are summed one by one."""
    columns = np.ascontiguousarray(right.T)
    left_factors, left_scale = _scaled(left)
    right_factors, right_scale = _scaled(columns)
    plain = left_factors @ right_factors.T
    product = np.log(plain.clip(SMALLEST_PRODUCT)) + left_scale + right_scale.T
    _sum_exactly(np.ascontiguousarray(left), columns, plain < SMALLEST_PRODUCT, product)
    return product


def _scaled(matrix: Array) -> tuple[Array, Array]:
    """Plain numbers, with 1 as the largest of each row; and the rows' scales `[N, 1]`."""
    scale = np.nan_to_num(matrix.max(1, keepdims=True), neginf=0)
    relative = matrix - scale
    return np.exp(relative, out=np.zeros(matrix.shape), where=relative > SMALLEST_FACTOR), scale


@compiled(fastmath=FAST_MATH | {"nnan", "nsz"})  # so that the maximum vectorises
def _sum_exactly(rows: Array, columns: Array, underflows: Array, product: Array) -> None:
    """Where `underflows[i, j]`, set `product[i, j]` to logsumexp(rows[i] + columns[j])."""
    for i in range(len(rows)):
        for j in range(len(columns)):
            if not underflows[i, j]:
                continue
            row, column = rows[i], columns[j]
            largest = -np.inf
            for k in range(len(row)):
                term = row[k] + column[k]
                largest = term if term > largest else largest
            product[i, j] = largest
            if largest == -np.inf:
                continue
            total = 0.0
            for k in range(len(row)):
                gap = (row[k] + column[k]) - largest
                if gap > NEGLIGIBLE:
                    total += math.exp(gap)
            product[i, j] += math.log(total)
