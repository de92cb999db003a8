"""
A stationary GP at one row, given its neighbours. Rows go through side by side, as `lanes`.

The covariance at distance d is a sum of three terms, whose parameters are the `shape`:

    v0 exp(-r0 d) + v1 (1 + d) exp(-d) + v2 exp(-(r2 d)^2 / 2),    shape = (v0, v1, v2, r0, r2)
"""

from math import factorial

import numpy as np

from gpflow_vish.engine.compiler import compiled, inlined, inner
from gpflow_vish.engine.lanes import WIDTH, Lanes, every, floor, lanes, minimum, power_of_two, sqrt
from gpflow_vish.engine.triangles import factorise, row_start, solve, solve_transposed

_REACH = 12
"""The number of neighbours over which their say in the local scatter falls by a factor of e."""

MISSING = 1e100
"""The noise variance of a neighbour that does not exist, and so tells nothing."""

_TAYLOR = tuple(1 / factorial(power) for power in range(12, -1, -1))


@inlined
def _decay(x: Lanes) -> Lanes:
    """exp(-x) for x >= 0, to rounding. The C library's would take one lane at a time."""
    x = -minimum(x, 200.0)
    halvings = floor(x * 1.4426950408889634 + 0.5)
    rest = x - halvings * 0.6931471805599453
    value = every(0.0)
    for coefficient in _TAYLOR:
        value = value * rest + coefficient
    return value * power_of_two(halvings)


@compiled
def to_covariances(shape: np.ndarray, squared: np.ndarray, terms: np.ndarray) -> None:
    """
    Replace squared distances [n, WIDTH] by their covariances.

    `terms` [n or 0, 4, WIDTH] keeps the distances and the three exponentials.
    """
    v0, v1, v2, r0, r2 = shape[0], shape[1], shape[2], shape[3], shape[4]
    values, kept = lanes(squared), lanes(terms)
    for i in range(len(values)):
        d = sqrt(values[i])
        rough, middle, smooth = _decay(r0 * d), _decay(d), _decay(r2 * r2 / 2 * values[i])
        values[i] = v0 * rough + v1 * (1 + d) * middle + v2 * smooth
        if len(kept):
            kept[i, 0], kept[i, 1], kept[i, 2], kept[i, 3] = d, rough, middle, smooth


def covariances(shape: np.ndarray, squared: np.ndarray) -> None:
    """Replace squared distances [n] by their covariances."""
    whole, rest = np.split(squared, [len(squared) // WIDTH * WIDTH])
    padded = np.resize(rest, WIDTH)
    for values in whole, padded:
        to_covariances(shape, values.reshape(-1, WIDTH), np.empty((0, 4, WIDTH)))
    rest[:] = padded[: len(rest)]


@inner
def gather(table: np.ndarray, members: np.ndarray, local: np.ndarray) -> None:
    """Fill `local` [k, C, WIDTH] with rows of `table` [N, C]. Spare lanes repeat the last."""
    for lane in range(WIDTH):
        i = min(lane, len(members) - 1)
        for j in range(members.shape[1]):
            row = members[i, j]
            for c in range(table.shape[1]):
                local[j, c, lane] = table[row, c]


@inner
def _gather_noise(noise: np.ndarray, neighbours: np.ndarray, diagonal: np.ndarray) -> None:
    """Fill `diagonal` [k + 1, WIDTH] likewise. The last is the target's, which has no noise."""
    k = neighbours.shape[1]
    for lane in range(WIDTH):
        for j in range(k):
            row = neighbours[min(lane, len(neighbours) - 1), j]
            diagonal[j, lane] = noise[row] if row >= 0 else MISSING
        diagonal[k, lane] = 0.0


@inner
def squared_distances(local: Lanes, lower: Lanes) -> None:
    """Fill the lower triangle [(k + 1)(k + 2) / 2], row after row."""
    for i in range(len(local)):
        for j in range(i + 1):
            total = every(0.0)
            for d in range(local.shape[1]):
                offset = local[i, d] - local[j, d]
                total += offset * offset
            lower[row_start(i) + j] = total


@compiled
def krige(
    shape: np.ndarray,
    points: np.ndarray,
    noise: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    neighbours: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """
    The neighbours' weights [K, n, k], and the variance [K, n] that they leave at `targets` [n, D].

    :param points: the rows [N, D].
    :param noise: their variances [K, N], for K problems. These share the covariances, which cost
        more than a factorisation does.
    :param values: [N, P], where P may be 0.
    :param neighbours: [n, k], nearest first, with -1 for none.
    :return: also a weighted sum [K, n, P + 1] of the squared standardised errors with which each
        neighbour's values follow from the nearer ones', and last the sum of the weights. An error
        counts for more the nearer it is, and the more its variance resembles the target's.
    """
    (n, k), K, D, P = neighbours.shape, len(noise), points.shape[1], values.shape[1]
    weights, variances, scatter = np.empty((K, n, k)), np.empty((K, n)), np.empty((K, n, P + 1))
    num_pairs, last, reach = (k + 1) * (k + 2) // 2, k * (k + 1) // 2, min(k, 3 * _REACH)
    local, near_values = np.empty((k + 1, D, WIDTH)), np.empty((k, P, WIDTH))
    shared, no_terms = np.empty((num_pairs, WIDTH)), np.empty((0, 4, WIDTH))
    factor, near_noise = np.empty((num_pairs, WIDTH)), np.empty((k + 1, WIDTH))
    lower, diagonal = lanes(factor), lanes(np.empty((k + 1, WIDTH)))
    errors, sums = lanes(np.empty((reach, WIDTH))), np.empty((P + 1, WIDTH))
    for start in range(0, n, WIDTH):
        near = neighbours[start : start + WIDTH]
        gather(points, near, local)
        gather(values, near, near_values)
        for lane in range(WIDTH):
            for d in range(D):
                local[k, d, lane] = targets[min(start + lane, n - 1), d]
        squared_distances(lanes(local), lanes(shared))
        to_covariances(shape, shared, no_terms)
        for problem in range(K):
            _gather_noise(noise[problem], near, near_noise)
            _copy(lanes(shared), lower)
            _copy(lanes(near_noise), diagonal)
            factorise(lower, diagonal)
            _scatter(lower, diagonal, lanes(near_noise), lanes(near_values), errors, lanes(sums))
            solve_transposed(lower, diagonal, lower[last : last + k])
            for lane in range(len(near)):
                variances[problem, start + lane] = factor[last + k, lane]
                for j in range(k):
                    is_row = near[lane, j] >= 0
                    weights[problem, start + lane, j] = factor[last + j, lane] if is_row else 0
                for p in range(P + 1):
                    scatter[problem, start + lane, p] = sums[p, lane]
    return weights, variances, scatter


@inner
def _copy(source: Lanes, target: Lanes) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inner
def _scatter(
    lower: Lanes, diagonal: Lanes, noise: Lanes, values: Lanes, errors: Lanes, sums: Lanes
) -> None:
    """Fill `sums` [P + 1] as `krige` describes, with `errors` as room for the nearest rows'."""
    P = values.shape[1]
    sums[P] = every(0.0)
    for p in range(P):
        for j in range(len(errors)):
            errors[j] = values[j, p]
        solve(lower, diagonal, errors)
        sums[p], sums[P], nearness = every(0.0), every(0.0), 1.0
        for j in range(len(errors)):
            own = lower[-1] + minimum(noise[j], MISSING**0.5)  # A missing row then has no weight.
            ratio = own * diagonal[j] * diagonal[j]
            weight = nearness * minimum(ratio, 1 / ratio)
            sums[p] += weight * errors[j] * errors[j]
            sums[P] += weight
            nearness *= np.exp(-1 / _REACH)


@compiled
def propagate(weights: np.ndarray, neighbours: np.ndarray, values: np.ndarray) -> None:
    """Add to each row of `values` [n, S] in turn the weighted sum of its earlier neighbours'."""
    for i in range(len(values)):
        for j in range(neighbours.shape[1]):
            if neighbours[i, j] >= 0:
                weight, own, other = weights[i, j], values[i], values[neighbours[i, j]]
                for s in range(len(own)):
                    own[s] += weight * other[s]
