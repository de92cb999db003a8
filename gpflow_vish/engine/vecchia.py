"""
A stationary GP at one row, given its neighbours.

Each row needs a Cholesky factor far too small for LAPACK to pay. So the innermost loops here run
over a block of rows, the last axis of every work array, and the compiler vectorises them.

The covariance at distance d is a sum of three terms, whose parameters are the `shape`:

    v0 exp(-r0 d) + v1 (1 + d) exp(-d) + v2 exp(-(r2 d)^2 / 2),    shape = (v0, v1, v2, r0, r2)
"""

from math import factorial
from typing import NamedTuple

import numpy as np

from gpflow_vish.engine.compiler import compiled, inlined

JITTER = 1e-12
"""The share by which a covariance's diagonal grows, to outweigh rounding."""

_BLOCK = 32
_REACH = 12
"""The number of neighbours over which their say in the local scatter falls by a factor of e."""

_TAYLOR = tuple(1 / factorial(power) for power in range(12, -1, -1))


@inlined
def _decay(x: float) -> float:
    """exp(-x) for x >= 0, to rounding. The C library's would stop a loop from vectorising."""
    x = -min(x, 200.0)
    halvings = np.floor(x * 1.4426950408889634 + 0.5)
    rest, value = x - halvings * 0.6931471805599453, 0.0
    for coefficient in _TAYLOR:
        value = value * rest + coefficient
    exponent = np.float64(halvings + (2.0**52 + 1023)).view(np.int64) << 52
    return float(value * np.int64(exponent).view(np.float64))


@inlined
def _terms(squared: float, rough_rate: float, smooth_rate: float) -> tuple[float, ...]:
    """The distance and the three exponentials."""
    d = np.sqrt(squared)
    return d, _decay(rough_rate * d), _decay(d), _decay(smooth_rate * smooth_rate * squared / 2)


@compiled
def covariances(shape: np.ndarray, squared: np.ndarray) -> None:
    """Replace squared distances [n] by their covariances."""
    v0, v1, v2, r0, r2 = shape[0], shape[1], shape[2], shape[3], shape[4]
    for i in range(len(squared)):
        d, rough, middle, smooth = _terms(squared[i], r0, r2)
        squared[i] = v0 * rough + v1 * (1 + d) * middle + v2 * smooth


@compiled
def _gather(
    points: np.ndarray, targets: np.ndarray, neighbours: np.ndarray, local: np.ndarray
) -> None:
    """Fill `local` [k + 1, D, B] with the neighbours, and last the target."""
    k = neighbours.shape[1]
    for b in range(len(targets)):
        for j in range(k):
            row = neighbours[b, j]
            for d in range(points.shape[1]):
                local[j, d, b] = points[row, d]
        for d in range(points.shape[1]):
            local[k, d, b] = targets[b, d]


@compiled
def _gather_noise(noise: np.ndarray, neighbours: np.ndarray, diagonal: np.ndarray) -> None:
    """Fill `diagonal` [k + 1, B] likewise. The target has no noise."""
    k = neighbours.shape[1]
    for b in range(len(neighbours)):
        for j in range(k):
            row = neighbours[b, j]
            diagonal[j, b] = noise[row] if row >= 0 else 1e100  # A missing row tells nothing.
        diagonal[k, b] = 0.0


@compiled
def _squared_distances(local: np.ndarray, lower: np.ndarray, width: int) -> None:
    """Fill the lower triangle [(k + 1)(k + 2) / 2, B], row after row."""
    for i in range(len(local)):
        for j in range(i + 1):
            pair = i * (i + 1) // 2 + j
            for b in range(width):
                lower[pair, b] = 0.0
            for d in range(local.shape[1]):
                for b in range(width):
                    offset = local[i, d, b] - local[j, d, b]
                    lower[pair, b] += offset * offset


@compiled
def _factorise(lower: np.ndarray, diagonal: np.ndarray, width: int) -> None:
    """
    The Cholesky factor L of `lower` plus `diagonal`, in place.

    `diagonal` becomes 1 / diag(L). The diagonal of `lower` becomes the conditional variances.
    """
    for i in range(len(diagonal)):
        own = i * (i + 1) // 2
        for b in range(width):
            floor = JITTER * lower[own + i, b]
            lower[own + i, b] += diagonal[i, b] + floor
            diagonal[i, b] = floor
        for j in range(i + 1):
            other = j * (j + 1) // 2
            for m in range(0, j - 3, 4):  # Four at a time, to load and store the sum less often.
                for b in range(width):
                    lower[own + j, b] -= (
                        lower[own + m, b] * lower[other + m, b]
                        + lower[own + m + 1, b] * lower[other + m + 1, b]
                        + lower[own + m + 2, b] * lower[other + m + 2, b]
                        + lower[own + m + 3, b] * lower[other + m + 3, b]
                    )
            for m in range(j - j % 4, j):
                for b in range(width):
                    lower[own + j, b] -= lower[own + m, b] * lower[other + m, b]
            if j < i:
                for b in range(width):
                    lower[own + j, b] *= diagonal[j, b]
        for b in range(width):
            lower[own + i, b] = max(lower[own + i, b], diagonal[i, b], 1e-300)
            diagonal[i, b] = 1 / np.sqrt(lower[own + i, b])


@compiled
def _solve(lower: np.ndarray, diagonal: np.ndarray, values: np.ndarray, width: int) -> None:
    """L^-1 `values` [k, B], in place, for the neighbours' part of the factor."""
    for i in range(len(values)):
        for j in range(i):
            for b in range(width):
                values[i, b] -= lower[i * (i + 1) // 2 + j, b] * values[j, b]
        for b in range(width):
            values[i, b] *= diagonal[i, b]


@compiled
def _solve_transposed(
    lower: np.ndarray, diagonal: np.ndarray, values: np.ndarray, width: int
) -> None:
    """The same with L^-T."""
    for i in range(len(values) - 1, -1, -1):
        for b in range(width):
            values[i, b] *= diagonal[i, b]
        for j in range(i):
            for b in range(width):
                values[j, b] -= lower[i * (i + 1) // 2 + j, b] * values[i, b]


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
    (n, k), K, B, P = neighbours.shape, len(noise), min(_BLOCK, len(targets)), values.shape[1]
    weights, variances, scatter = np.empty((K, n, k)), np.empty((K, n)), np.zeros((K, n, P + 1))
    local, diagonal = np.zeros((k + 1, points.shape[1], B)), np.empty((k + 1, B))
    shared, last = np.empty(((k + 1) * (k + 2) // 2, B)), k * (k + 1) // 2
    errors = np.empty((min(k, 3 * _REACH), B))
    for start in range(0, n, _BLOCK):
        near, width = neighbours[start : start + B], min(B, n - start)
        _gather(points, targets[start : start + B], near, local)
        _squared_distances(local, shared, B)
        covariances(shape, shared.reshape(-1))
        for problem in range(K):
            lower = shared if problem == K - 1 else shared.copy()
            _gather_noise(noise[problem], near, diagonal)
            _factorise(lower, diagonal, width)
            for p in range(P):
                for b in range(width):
                    for j in range(len(errors)):
                        errors[j, b] = values[near[b, j], p]
                _solve(lower, diagonal, errors, width)
                for j in range(len(errors)):
                    nearness = np.exp(-j / _REACH)
                    for b in range(width):
                        own = lower[last + k, b] + noise[problem, near[b, j]]
                        ratio = own * diagonal[j, b] ** 2
                        weight = nearness * min(ratio, 1 / ratio)
                        scatter[problem, start + b, p] += weight * errors[j, b] ** 2
                        scatter[problem, start + b, P] += weight / P
            _solve_transposed(lower, diagonal, lower[last : last + k], width)
            for b in range(width):
                variances[problem, start + b] = lower[last + k, b]
                for j in range(k):
                    weights[problem, start + b, j] = lower[last + j, b] if near[b, j] >= 0 else 0
    return weights, variances, scatter


@compiled
def propagate(weights: np.ndarray, neighbours: np.ndarray, values: np.ndarray) -> None:
    """Add to each row of `values` [n, S] in turn the weighted sum of its earlier neighbours'."""
    for i in range(len(values)):
        for j in range(neighbours.shape[1]):
            if neighbours[i, j] >= 0:
                weight, own, other = weights[i, j], values[i], values[neighbours[i, j]]
                for s in range(len(own)):
                    own[s] += weight * other[s]


class Sample(NamedTuple):
    """Rows whose densities, each given its neighbours, measure how well a remainder fits."""

    rows: np.ndarray  # [n]
    neighbours: np.ndarray  # [n, k]
    values: np.ndarray  # [N, 2 P]: residuals, and then draws of their errors.
    nugget_shares: np.ndarray  # The noise variance [N] is this times the nugget,
    known_noise: np.ndarray  # plus this [N].
    is_robust: bool  # Whether that only says how far to trust a neighbour, and not a row itself.
    penalties: np.ndarray  # The loss [N] for each unit of squared error, beside the density's.


@compiled
def misfit(
    shape: np.ndarray, nugget: float, dof: float, points: np.ndarray, sample: Sample
) -> tuple[np.ndarray, np.ndarray]:
    """
    Each row's negative log density and penalty [n, 2], and the gradient of their sum.

    With u = [-K^-1 k; 1], the conditional variance is u'Cu and the error is u'y. Their derivatives
    add up to u' dC t for one more vector t, so one factor gives the whole gradient.

    :param dof: the degrees of freedom of the conditionals, which are Student-t.
    :return: the gradient [D + 6, n] is in the logs of: a factor of each coordinate, `shape`, and
        the nugget.
    """
    rows, neighbours, values, shares, known_noise, is_robust, penalties = sample
    (n, k), D, B, P = neighbours.shape, points.shape[1], _BLOCK, values.shape[1] // 2
    num_pairs, last = (k + 1) * (k + 2) // 2, k * (k + 1) // 2
    noise = nugget * shares + known_noise
    local, diagonal, targets = np.zeros((k + 1, D, B)), np.ones((k + 1, B)), np.empty((B, D))
    lower, terms = np.zeros((num_pairs, B)), np.zeros((4, num_pairs * B))
    u, t, pulls = np.zeros((k + 1, B)), np.zeros((k + 1, B)), np.zeros(B)
    slopes, losses, gradient = np.zeros((D + 6, B)), np.empty((n, 2)), np.empty((D + 6, n))
    for start in range(0, n, B):
        width = min(B, n - start)
        for b in range(width):
            for d in range(D):
                targets[b, d] = points[rows[start + b], d]
        _gather(points, targets[:width], neighbours[start : start + B], local)
        _gather_noise(noise, neighbours[start : start + B], diagonal)
        _squared_distances(local, lower, B)
        _covariances_and_terms(shape, lower.reshape(-1), terms)
        _factorise(lower, diagonal, width)
        _solve_transposed(lower, diagonal, lower[last : last + k], width)

        for b in range(width):
            own, squares = rows[start + b], 0.0
            variance, u[k, b], t[k, b] = lower[last + k, b] + nugget * shares[own], 1.0, 0.0
            variance += 0.0 if is_robust else known_noise[own]
            for j in range(k):
                u[j, b], t[j, b] = -lower[last + j, b], 0.0
            for p in range(2 * P):
                error = values[own, p]
                for j in range(k):
                    error += u[j, b] * values[neighbours[start + b, j], p]
                for j in range(k):
                    t[j, b] -= error * values[neighbours[start + b, j], p]
                squares += error * error
            trust = (dof + P) / (dof * variance + squares)  # The weight of the squared error.
            density = P * np.log(variance) + (dof + P) * np.log1p(squares / (dof * variance))
            losses[start + b, 0], losses[start + b, 1] = density / 2, penalties[own] * squares
            pulls[b] = (P - trust * squares) / (2 * variance)
            for j in range(k):
                t[j, b] *= trust + 2 * penalties[own]
        _solve(lower, diagonal, t[:k], width)
        _solve_transposed(lower, diagonal, t[:k], width)
        for b in range(width):
            for d in range(D + 6):
                slopes[d, b] = 0.0
            for j in range(k + 1):
                t[j, b] += pulls[b] * u[j, b]
                row = neighbours[start + b, j] if j < k else rows[start + b]
                slopes[D + 5, b] += u[j, b] * t[j, b] * nugget * shares[row]
        _add_slopes(shape, local, terms, u, t, slopes, width)
        for d in range(D + 6):
            for b in range(width):
                gradient[d, start + b] = slopes[d, b]
    return losses, gradient


@compiled
def _covariances_and_terms(shape: np.ndarray, squared: np.ndarray, terms: np.ndarray) -> None:
    """`covariances`, which also keeps the distances and the three exponentials [4, n]."""
    v0, v1, v2, r0, r2 = shape[0], shape[1], shape[2], shape[3], shape[4]
    for i in range(len(squared)):
        d, rough, middle, smooth = _terms(squared[i], r0, r2)
        terms[0, i], terms[1, i], terms[2, i], terms[3, i] = d, rough, middle, smooth
        squared[i] = v0 * rough + v1 * (1 + d) * middle + v2 * smooth


@compiled
def _add_slopes(
    shape: np.ndarray,
    local: np.ndarray,
    terms: np.ndarray,
    u: np.ndarray,
    t: np.ndarray,
    slopes: np.ndarray,
    width: int,
) -> None:
    """Add u' dC t to `slopes` [D + 5, B], for the factors of the coordinates and for `shape`."""
    v0, v1, v2, r0, r2 = shape[0], shape[1], shape[2], shape[3], shape[4]
    D, sums = local.shape[1], np.zeros(6 * _BLOCK)
    for i in range(len(local)):
        for j in range(i + 1):
            first, share = (i * (i + 1) // 2 + j) * _BLOCK, 0.5 if i == j else 1.0
            distances, roughs = terms[0, first:], terms[1, first:]
            middles, smooths = terms[2, first:], terms[3, first:]
            for b in range(width):
                r, weight = distances[b], share * (u[i, b] * t[j, b] + u[j, b] * t[i, b])
                rough, middle = weight * v0 * roughs[b], weight * v1 * middles[b]
                smooth = weight * v2 * smooths[b]
                sums[b] += rough
                sums[_BLOCK + b] += (1 + r) * middle
                sums[2 * _BLOCK + b] += smooth
                sums[3 * _BLOCK + b] -= r0 * r * rough
                sums[4 * _BLOCK + b] -= r2 * r2 * r * r * smooth
                sums[5 * _BLOCK + b] = r0 * rough / (r + 1e-100) + middle + r2 * r2 * smooth
            for d in range(D):
                for b in range(width):
                    offset = local[i, d, b] - local[j, d, b]
                    slopes[d, b] -= sums[5 * _BLOCK + b] * offset * offset
    for position in range(5):
        for b in range(width):
            slopes[D + position, b] += sums[position * _BLOCK + b]
