"""Gross outliers in the target: values far beyond the rest that the inputs do not explain."""

import numpy as np

from gpflow_vish.automatic.search.groups import Layout
from gpflow_vish.automatic.search.growth import Search, schedule
from gpflow_vish.automatic.search.objectives import LeastSquares
from gpflow_vish.data import Batch

MAX_OUTLIER_SHARE = 0.05
"""More extreme rows than this are a part of the distribution."""


def find_fences(rows: Batch) -> np.ndarray:
    """Limits [2, P] for each target, which are infinite unless it has gross outliers."""
    return np.column_stack([_fences(rows.X[:20_000], target) for target in rows.Y.T])


def _fences(X: np.ndarray, target: np.ndarray) -> np.ndarray:
    low, median, high = np.quantile(target, [0.1, 0.5, 0.9])
    distances = abs(target - median)
    fence = (
        _gap(np.sort(distances), 2 * (high - low))
        if len(target) >= 50 and low < median < high
        else np.inf
    )
    is_extreme = distances > fence
    if is_extreme.mean() > MAX_OUTLIER_SHARE or (
        is_extreme.any() and _is_predictable(X, is_extreme[: len(X)])
    ):
        fence = np.inf
    return median + np.array([-fence, fence])


def _gap(distances: np.ndarray, start: float) -> float:
    """
    The least distance beyond which rows are both separate from the rest and dominate the variance.

    In any tail that has a mean, more rows lie between t / 2 and t than beyond t.
    """
    for fence in start * 2 ** np.arange(0, 30, 0.5):
        inner, outer = np.searchsorted(distances, [fence / 2, fence], side="right")
        if len(distances) - outer > 2 * (outer - inner):
            squares = np.minimum(distances / fence, 1e100) ** 2
            return fence if squares[outer:].sum() > squares[:outer].sum() / 2 else np.inf
    return np.inf


def _is_predictable(X: np.ndarray, is_extreme: np.ndarray) -> bool:
    """Whether a small model, fitted to half of the rows, picks out the other half's extremes."""
    order = np.argsort(is_extreme, kind="stable")
    labels = (is_extreme - is_extreme.mean()) / (is_extreme.std() + 1e-12)
    rows = Batch(X, labels[:, None], np.ones((len(X), 1)))
    train, test = rows.rows(np.sort(order[::2])), rows.rows(order[1::2])
    search = Search(LeastSquares(), train, test.rows(slice(0)), Layout(X.shape[1]))
    search.run(schedule(60), 60)
    scores = search.best().predictor(test.X, with_variance=False)[0][:, 0]
    ranks = (np.argsort(np.argsort(scores)) / len(scores))[is_extreme[order[1::2]]]
    return len(ranks) > 1 and ranks.mean() > 0.85
