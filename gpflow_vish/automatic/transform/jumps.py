"""
Thresholds at which the target jumps, as at a tax band or the edge of a zone.

A smooth model blurs a jump however many rows it has. With a flag for each side it need not.
"""

import numpy as np

_DEPTH, _MAX_JUMPS, _MIN_WINDOW = 4, 16, 8


def find_jumps(X: np.ndarray, y: np.ndarray, columns: list[int]) -> list[tuple[int, float]]:
    """
    Those of `columns`, with their thresholds, the clearest first.

    A jump may show in only a part of the table. So a small regression tree proposes parts, and each
    column is tested in each part, less that part's own limits in that column.
    """
    orders = {column: np.argsort(X[:, column]) for column in columns}
    parts: list[list[tuple[int, np.ndarray]]] = [[]]  # Each limit is a column and a mask.
    found = []
    for _ in range(_DEPTH):
        children = []
        for limits in parts:
            splits = []
            for column, order in orders.items():
                is_in = np.logical_and.reduce(
                    [np.ones(len(y), bool), *(m for c, m in limits if c != column)]
                )
                rows = order[is_in[order]]
                gain, place = _best_split(X[rows, column], y[rows])
                if gain > 0:
                    threshold = X[rows[place - 1 : place + 1], column].mean()
                    found.append((_sharpness(X, y, rows, place, column), column, threshold))
                    splits.append((gain * all(c != column for c, _ in limits), column, threshold))
            gain, column, threshold = max(splits, default=(0, 0, 0))
            sides = (X[:, column] > threshold, X[:, column] <= threshold) if gain else ()
            children += [[*limits, (column, side)] for side in sides]
        parts = children
    jumps: list[tuple[int, float]] = []
    for score, column, threshold in sorted(found, reverse=True):
        between = (np.mean((X[:, c] > t) != (X[:, c] > threshold)) for c, t in jumps if c == column)
        if score > 10 and min(between, default=1) > 0.02:
            jumps.append((column, float(threshold)))
    return jumps[:_MAX_JUMPS]


def _best_split(x: np.ndarray, y: np.ndarray) -> tuple[float, int]:
    """The most squared error that a split of sorted rows removes, and how many it puts first."""
    if len(y) < 8 * _MIN_WINDOW:
        return 0, 0
    sizes = np.arange(1, len(y))
    gains = np.cumsum(y - y.mean())[:-1] ** 2 * len(y) / (sizes * sizes[::-1]) * (np.diff(x) > 0)
    gains = gains[_MIN_WINDOW:-_MIN_WINDOW]
    return gains.max(), int(gains.argmax()) + _MIN_WINDOW + 1


def _sharpness(X: np.ndarray, y: np.ndarray, rows: np.ndarray, place: int, column: int) -> float:
    """The step there in standard errors, if it outweighs the scatter and is as large close up."""
    window = min(max(len(rows) // 20, 4 * _MIN_WINDOW), place, len(rows) - place)
    before, after = rows[place - window : place][::-1], rows[place : place + window]
    steps, scatter = y[after] - y[before], np.sqrt(y[before].var() + y[after].var() + 1e-300)
    close, near, far = (steps[:size].mean() for size in (window // 9 + 1, window // 3, window))
    is_sharp = abs(near - far) < 0.2 * abs(far) and close * far > 0.7 * far**2
    # Two clusters side by side differ in the other columns too, which may be the cause.
    others = np.delete(X[after] - X[before], column, axis=1)
    is_balanced = not np.any(others.mean(axis=0) ** 2 * window > 10 * others.var(axis=0))
    return (
        (is_sharp and is_balanced and abs(far) > 1.5 * scatter) * abs(far) / scatter * window**0.5
    )
