"""How much a function depends on each column."""

from collections.abc import Callable

import numpy as np


def relevance(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
    """The variance [D] that `function` owes to each column, found by shuffling that column."""
    values, variances = function(X), []
    for column in range(X.shape[1]):
        shuffled = X.copy()
        shuffled[:, column] = np.roll(X[:, column], 1)
        # Shuffling a correlated column makes impossible rows, whose values could be anything.
        moved = np.clip(function(shuffled), values.min(axis=0), values.max(axis=0))
        variances.append(np.mean((moved - values) ** 2) / 2)
    return np.array(variances)
