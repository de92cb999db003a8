"""How well a remainder predicts rows from their neighbours, and the gradient of that."""

from typing import NamedTuple

import numpy as np

from gpflow_vish.engine.compiler import compiled, inner
from gpflow_vish.engine.lanes import WIDTH, Lanes, every, lanes
from gpflow_vish.engine.triangles import factorise, row_start, solve, solve_transposed
from gpflow_vish.engine.vecchia import MISSING, gather, squared_distances, to_covariances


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
    (n, k), D, P = neighbours.shape, points.shape[1], values.shape[1] // 2
    num_pairs, last = (k + 1) * (k + 2) // 2, k * (k + 1) // 2
    losses, gradient = np.empty((n, 2)), np.empty((D + 6, n))
    members, local = np.empty((WIDTH, k + 1), np.int32), np.empty((k + 1, D, WIDTH))
    near_values, terms = np.empty((k + 1, 2 * P, WIDTH)), np.empty((num_pairs, 4, WIDTH))
    noise, nuggets = np.empty((k + 1, WIDTH)), np.empty((k + 1, WIDTH))
    factor, slopes = np.empty((num_pairs, WIDTH)), np.empty((D + 6, WIDTH))
    penalty, moments = np.empty((1, WIDTH)), np.empty((2, WIDTH))
    lower, diagonal = lanes(factor), lanes(noise)
    u, t = lower[last:], lanes(np.empty((k + 1, WIDTH)))
    for start in range(0, n, WIDTH):
        for lane in range(WIDTH):
            i = min(start + lane, n - 1)
            penalty[0, lane] = penalties[rows[i]]
            for j in range(k + 1):
                row = members[lane, j] = neighbours[i, j] if j < k else rows[i]
                nuggets[j, lane] = nugget * shares[row]
                known = 0.0 if j == k and is_robust else known_noise[row]
                noise[j, lane] = nuggets[j, lane] + known if row >= 0 else MISSING
        gather(points, members, local)
        gather(values, members, near_values)
        squared_distances(lanes(local), lower)
        to_covariances(shape, factor, terms)
        own_noise, diagonal[k] = diagonal[k], every(0.0)
        factorise(lower, diagonal)
        solve_transposed(lower, diagonal, u[:k])
        variance, u[k] = u[k] + own_noise, every(1.0)
        for j in range(k):
            u[j] = -u[j]

        squares = _errors(u, lanes(near_values), t)
        solve(lower, diagonal, t[:k])
        solve_transposed(lower, diagonal, t[:k])
        trust = (dof + P) / (dof * variance + squares)  # The density's weight of the squared error.
        by_error, by_variance = (
            trust + 2 * lanes(penalty)[0],
            (P - trust * squares) / (2 * variance),
        )
        for j in range(k + 1):
            t[j] = by_error * t[j] + by_variance * u[j]
        _slopes(shape, lanes(local), lanes(terms), lanes(nuggets), u, t, lanes(slopes))

        lanes(moments)[0], lanes(moments)[1] = variance, squares
        for lane in range(min(WIDTH, n - start)):
            spread, square = moments[0, lane], moments[1, lane]
            density = P * np.log(spread) + (dof + P) * np.log1p(square / (dof * spread))
            losses[start + lane, 0] = density / 2
            losses[start + lane, 1] = penalty[0, lane] * square
            for d in range(D + 6):
                gradient[d, start + lane] = slopes[d, lane]
    return losses, gradient


@inner
def _errors(u: Lanes, y: Lanes, t: Lanes) -> Lanes:
    """The sum of the squares of u'y. `t` becomes minus the neighbours' y times those errors."""
    squares = every(0.0)
    for j in range(len(t)):
        t[j] = every(0.0)
    for p in range(y.shape[1]):
        error = every(0.0)
        for j in range(len(u)):
            error += u[j] * y[j, p]
        for j in range(len(u) - 1):
            t[j] -= error * y[j, p]
        squares += error * error
    return squares


@inner
def _slopes(
    shape: np.ndarray, local: Lanes, terms: Lanes, nuggets: Lanes, u: Lanes, t: Lanes, slopes: Lanes
) -> None:
    """Fill `slopes` [D + 6] with u' dC t, for each parameter. This spoils `terms`."""
    v0, v1, v2, r0, r2 = shape[0], shape[1], shape[2], shape[3], shape[4]
    by_v0 = by_v1 = by_v2 = by_r0 = by_r2 = by_nugget = every(0.0)
    for i in range(len(local)):
        by_nugget += u[i] * t[i] * nuggets[i]
        for j in range(i + 1):
            pair = row_start(i) + j
            d, weight = terms[pair, 0], u[i] * t[j] + u[j] * t[i] if j < i else u[i] * t[i]
            rough, middle = weight * v0 * terms[pair, 1], weight * v1 * terms[pair, 2]
            smooth = weight * v2 * terms[pair, 3]
            by_v0, by_v1, by_v2 = by_v0 + rough, by_v1 + (1 + d) * middle, by_v2 + smooth
            by_r0, by_r2 = by_r0 - d * rough, by_r2 - d * d * smooth
            terms[pair, 0] = r0 * rough / (d + 1e-100) + middle + r2 * r2 * smooth  # -k'(d) / d
    D = local.shape[1]
    slopes[D], slopes[D + 1], slopes[D + 2] = by_v0, by_v1, by_v2
    slopes[D + 3], slopes[D + 4], slopes[D + 5] = r0 * by_r0, r2 * r2 * by_r2, by_nugget
    for c in range(D):
        total = every(0.0)
        for i in range(len(local)):
            for j in range(i):
                offset = local[i, c] - local[j, c]
                total -= terms[row_start(i) + j, 0] * offset * offset
        slopes[c] = total
