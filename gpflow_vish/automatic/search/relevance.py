"""How much a function depends on each column."""

from collections.abc import Callable

import numpy as np


def relevance(
    function: Callable[[np.ndarray], np.ndarray],
    X: np.ndarray,
    donors: np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """
    The variance [D] that `function` owes to each column, found by shuffling that column.

    :param donors: as many other rows, which lend their values.
    :param weights: of the rows X [n], if they are no uniform sample.
    """
    values, variances = function(X), []
    for column in range(X.shape[1]):
        shuffled = X.copy()
        shuffled[:, column] = donors[:, column]
        # Shuffling a correlated column makes impossible rows, whose values could be anything.
        moved = np.clip(function(shuffled), values.min(axis=0), values.max(axis=0))
        variances.append(np.average((moved - values) ** 2, 0, weights).mean() / 2)
    return np.array(variances)
