"""Guards the Newton method against the poor local minima of spread-out data."""

import numpy as np

from gpflow_vish.sphere.newton import Problems, Solution, lengths, minimise, overwrite

_NUM_DATA_CANDIDATES = 128
_NUM_RANDOM_CANDIDATES = 64
_NUM_RESTARTS = 8
_ROUGH_TOLERANCE = 1e-3
_SAME_BASIN = 0.1  # radians
_MAX_SEARCH_POINTS = 2048
_MAX_SEARCH_ENTRIES = 2**22  # bounds the memory of a large batch


def solve(
    problems: Problems, initial: np.ndarray | None, tolerance: float, max_steps: int
) -> Solution:
    """Descend once, then search further wherever that minimum is not provably global."""
    start = _projected_mean(problems) if initial is None else initial
    solution = minimise(problems, start, tolerance, max_steps)
    for index in _chunks((~solution.certified).nonzero()[0], problems):
        start, promising = _rival_start(problems.select(index), solution.point[index], max_steps)
        index = index[promising]
        if index.size:
            rival = minimise(problems.select(index), start[promising], tolerance, max_steps)
            better = rival.cost < solution.cost[index] * (1 - 1e-14)  # a tie goes to the first
            overwrite(solution, index[better], rival, better)
    return solution


def _rival_start(
    problems: Problems, incumbent: np.ndarray, max_steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best of several rough descents, `[B, d]`, and whether it may beat the incumbent."""
    sample = _thin(problems, _MAX_SEARCH_POINTS)
    starts = _promising_starts(sample)  # [B, restarts, d]
    flat_starts = starts.reshape(-1, starts.shape[-1])
    rough = minimise(sample.repeat(_NUM_RESTARTS), flat_starts, _ROUGH_TOLERANCE, max_steps)
    others = np.stack([_projected_mean(problems), incumbent], axis=1)
    candidates = np.concatenate([rough.point.reshape(starts.shape), others], axis=1)
    costs = _rough_costs(problems, candidates)
    rows, best = np.arange(len(costs)), costs[:, :-1].argmin(axis=-1)
    rival = candidates[rows, best]
    # A rough minimum in another basin deserves polishing even if it is not yet cheaper.
    return rival, (costs[rows, best] < costs[:, -1]) | (lengths(rival - incumbent) > _SAME_BASIN)


def _chunks(index: np.ndarray, problems: Problems) -> list[np.ndarray]:
    _, ambient_dim, num_points = problems.points.shape
    width = _NUM_DATA_CANDIDATES + _NUM_RANDOM_CANDIDATES + _NUM_RESTARTS * ambient_dim
    size = max(1, _MAX_SEARCH_ENTRIES // (num_points * width))
    return [index[start : start + size] for start in range(0, len(index), size)]


def _projected_mean(problems: Problems) -> np.ndarray:
    """The direction of the Euclidean mean, or the heaviest point if the data cancel."""
    mean = (problems.points @ problems.weights[:, :, None])[:, :, 0]
    length = lengths(mean)
    for i in (length < 1e-14).nonzero()[0]:
        mean[i], length[i] = problems.points[i, :, problems.weights[i].argmax()], 1
    return mean / length[:, None]


def _thin(problems: Problems, size: int) -> Problems:
    """At most `size` points per problem, drawn by weight, one from each of `size` strata."""
    if problems.weights.shape[-1] <= size:
        return problems
    levels = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    totals = problems.weights.cumsum(axis=-1)
    chosen = np.stack([np.searchsorted(total, levels * total[-1]) for total in totals])
    points = np.take_along_axis(problems.points, chosen[:, None, :], axis=-1)
    return Problems(points, np.full(chosen.shape, 1 / size), problems.power)


def _promising_starts(problems: Problems) -> np.ndarray:
    """The cheapest, `[B, restarts, d]`, of some data points and some fixed random directions."""
    num_problems, ambient_dim, _ = problems.points.shape
    random = np.random.default_rng(0).normal(size=(_NUM_RANDOM_CANDIDATES, ambient_dim))
    random = np.broadcast_to(random / lengths(random)[:, None], (num_problems, *random.shape))
    data = _thin(problems, _NUM_DATA_CANDIDATES).points.swapaxes(1, 2)
    candidates = np.concatenate([data, random], axis=1)  # [B, C, d]
    cheapest = _rough_costs(problems, candidates).argsort(axis=-1)[:, :_NUM_RESTARTS]
    return np.take_along_axis(candidates, cheapest[:, :, None], axis=1)


def _rough_costs(problems: Problems, candidates: np.ndarray) -> np.ndarray:
    """The costs, `[B, C]`, of `candidates`, `[B, C, d]`, precise enough to rank them."""
    terms = candidates @ problems.points  # [B, C, N]
    np.arccos(terms.clip(-1, 1, out=terms), out=terms)
    terms **= problems.power
    return (terms @ problems.weights[:, :, None])[:, :, 0]
