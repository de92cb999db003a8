"""
Columns in which the target is straight, as a total is in its parts or a size in another.

A warp would bend such a line, and stop it short of the largest values, which matter most.
"""

import numpy as np

from gpflow_vish.data import Batch

_CLEARLY = 0.8
"""The share of the squared error that columns must leave when they are not warped."""

_PENALTIES = np.geomspace(1e-8, 1, 9)


def find_lines(rows: Batch, plain: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Those of the scaled rows' `columns` that need a copy, given their `plain` values [N, K]."""
    plain, warped = _standardised(plain), _standardised(rows.X[:, columns])
    is_changed = abs(plain - warped).max(axis=0, initial=0) > 0.01
    if not is_changed.any():
        return columns[:0]
    X = rows.X.copy()
    X[:, columns] = plain
    is_straight = _ridge_error(rows._replace(X=X)) < _CLEARLY * _ridge_error(rows)
    return columns[is_changed & is_straight]


def _standardised(X: np.ndarray) -> np.ndarray:
    X = X / (abs(X).max(axis=0, initial=0) + 1e-300)  # Keeps the squares finite.
    return (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)


def _ridge_error(rows: Batch) -> float:
    """The least leave-one-out error of ridge regression, on centred targets."""
    roots = np.sqrt(rows.weights)
    X, Y = roots * (rows.X - np.average(rows.X, 0, rows.weights[:, 0])), roots * rows.Y
    spreads, axes = np.linalg.eigh(X.T @ X)
    X = X @ axes
    shares = 1 / (abs(spreads) + len(X) * _PENALTIES[:, None])
    leverages = np.minimum(X**2 @ shares.T + rows.weights / rows.weights.sum(), 1 - 1e-9)
    errors = Y - X @ (shares[..., None] * (X.T @ Y))
    return np.mean((errors / (1 - leverages.T[..., None])) ** 2, axis=(1, 2)).min()
