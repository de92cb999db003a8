"""Forward selection of features by what each adds to those already chosen."""

from collections.abc import Sequence

import numpy as np

from gpflow_vish.blas import product
from gpflow_vish.models import Sums
from gpflow_vish.models.coefficients import natural_parameters

_SHORTLIST = 128


def select(
    sums: Sequence[Sums], stddevs: np.ndarray, noise: float, count: int, min_gain: float = 0.0
) -> np.ndarray:
    """
    The gain [M] of each of up to `count` chosen features, the first among them, and NaN elsewhere.

    This is a pivoted Cholesky factorisation of the posterior precision. A feature's gain, in units
    of half a nat, is the misfit that it would remove plus the information that the rows would give
    about it. The second part favours features that the prior expects to matter, which guards
    against chance fits. Pivots come from a shortlist, so that most of the work is matrix products.
    """
    precision = np.empty((len(sums), *sums[0].gram.shape))
    shift = np.empty((len(sums), *sums[0].cross.shape))
    for position, problem in enumerate(sums):
        precision[position], shift[position] = natural_parameters(problem, stddevs, noise)
    count = min(count, len(stddevs))
    pivots = np.diagonal(precision, axis1=1, axis2=2).copy()  # [K, M]
    factor = np.zeros((len(sums), count, len(stddevs)))
    chosen: list[int] = []
    result = np.full(len(stddevs), np.nan)
    while len(chosen) < count:
        gains = _gains(pivots, shift)
        gains[chosen] = -np.inf
        shortlist = np.argsort(-gains)[: min(_SHORTLIST, len(gains) - len(chosen))]
        shortlist = shortlist if chosen else np.zeros(1, int)
        if chosen and gains[shortlist[0]] < min_gain:
            break
        floor = max(min_gain, gains[shortlist[-1]] if len(shortlist) == _SHORTLIST else 0)
        done = factor[:, : len(chosen)]
        overlap = done[:, :, shortlist]
        block = precision[:, shortlist[:, None], shortlist] - overlap.swapaxes(1, 2) @ overlap
        picks, corner = _select_within(block, shift[:, shortlist], floor, count - len(chosen))

        inverse, new = np.linalg.inv(corner), shortlist[list(picks)]
        result[new] = list(picks.values())
        left = precision[:, new] - [product(part[:, new].T, part) for part in done]
        rows = np.stack(list(map(product, inverse, left)))
        factor[:, len(chosen) : len(chosen) + len(new)] = rows
        shift = shift - rows.swapaxes(1, 2) @ (inverse @ shift[:, new])
        pivots -= np.einsum("kij,kij->kj", rows, rows)
        chosen.extend(new)
    return result


def _gains(pivots: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The gains [M]. The prior alone makes a pivot 1: any less is rounding."""
    pivots = np.maximum(pivots, 1)
    return np.sum(np.mean(shift**2, axis=2) / pivots + np.log(pivots), axis=0)


def _select_within(
    block: np.ndarray, shift: np.ndarray, floor: float, count: int
) -> tuple[dict[int, float], np.ndarray]:
    """The pivots of a small block that gain more than `floor`, and their Cholesky factor."""
    pivots = np.diagonal(block, axis1=1, axis2=2).copy()
    factor = np.zeros_like(block)
    picks: dict[int, float] = {}
    while len(picks) < min(count, block.shape[1]):
        gains = _gains(pivots, shift)
        gains[list(picks)] = -np.inf
        best, step = int(np.argmax(gains)), len(picks)
        if picks and gains[best] < floor:
            break
        root = np.sqrt(np.maximum(pivots[:, best, None], 1))
        row = (block[:, best] - (factor[:, None, :step, best] @ factor[:, :step])[:, 0]) / root
        row[:, best] = root[:, 0]
        factor[:, step] = row
        shift = shift - row[..., None] * (shift[:, best] / root)[:, None]
        pivots -= row**2
        picks[best] = gains[best]
    return picks, np.tril(factor[:, : len(picks), list(picks)].swapaxes(1, 2))
