"""Rows with equal inputs, merged. Apart, they would crowd out every other neighbour."""

from typing import NamedTuple, Self

import numpy as np

from gpflow_vish.data import Batch

MANY_REPEATS = 3
"""
The rows for each input from which most new rows will have a known input too.

Merged rows then no longer show the shape of the errors, nor held-out ones the worth of a remainder.
"""


class DistinctRows(NamedTuple):
    """One row for each input, with what the likelihood needs to know of the rows behind it."""

    X: np.ndarray  # [N, D]
    Y: np.ndarray  # The weighted mean [N, P].
    weights: np.ndarray  # Their sum [N, 1].
    counts: np.ndarray  # The number of rows [N, 1].
    scatter: np.ndarray  # The weighted sum of squares about the mean [N, P].

    @classmethod
    def unmerged(cls, batch: Batch) -> Self:
        """Each row on its own, whether or not its input recurs."""
        return cls(*batch, np.ones_like(batch.weights), np.zeros_like(batch.Y))

    def merged(self) -> Self:
        """Equal inputs merged, in the order in which they first occur."""
        first, position = group_rows(self.X)
        if len(first) == self.num_rows:
            return self
        weights, offsets = _add(position, self.weights), self.Y - self.Y[first][position]
        means = _add(position, self.weights * offsets) / weights
        scatter = _add(position, self.scatter + self.weights * (offsets - means[position]) ** 2)
        counts = _add(position, self.counts)
        return type(self)(self.X[first], self.Y[first] + means, weights, counts, scatter)

    def followed_by(self, other: "DistinctRows") -> Self:
        return type(self)(*map(np.concatenate, zip(self, other, strict=True)))

    def updated(self, new: "DistinctRows") -> Self:
        """With later rows. Those that come again are copies, as in `merge_copies`."""
        earlier = group_rows(np.vstack([self.X, new.X]))[1][self.num_rows :, None]
        recurs = earlier < self.num_rows
        is_copy = (
            recurs & np.isclose(new.Y, self.Y[(earlier * recurs)[:, 0]], 1e-12, 0).all(1)[:, None]
        )
        counts = new.counts * ~is_copy if 2 * is_copy.sum() > recurs.sum() else new.counts
        return self.followed_by(new._replace(counts=counts)).merged()

    @property
    def num_rows(self) -> int:
        return len(self.X)

    def rows(self, selection: slice | np.ndarray) -> Self:
        return type(self)(*(array[selection] for array in self))

    def typical(self, most: int) -> np.ndarray:
        """Inputs [n, D] that occur as often as in the table before it was merged."""
        return self.X[in_proportion(self.weights[:, 0], min(most, int(self.counts.sum())))]


def in_proportion(masses: np.ndarray, count: int) -> np.ndarray:
    """Positions [count] in a fixed, shuffled order, each as often as its share of the mass."""
    totals = np.cumsum(masses)
    shares = (np.random.default_rng(0).permutation(count) + 0.5) / count
    return np.searchsorted(totals, shares * totals[-1])


def row_keys(X: np.ndarray) -> np.ndarray:
    """A 64-bit hash [N] of each row. These sort ten times as quickly as the rows would."""
    keys = np.zeros(len(X), np.uint64)
    for column in X.T:
        # The sum turns -0.0 into 0.0, and NaN has many patterns of bits.
        bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        keys = (keys ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def group_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs [U], ascending, and each row's place among them."""
    _, first, position = np.unique(row_keys(X), return_index=True, return_inverse=True)
    is_first = np.zeros(len(X), bool)
    is_first[first] = True
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first][position]


def merge_copies(batch: Batch) -> Batch:
    """
    Count each copy of a row, as a join makes them, towards its weight and not as a measurement.

    Where repeated inputs mostly differ in their targets, the equal ones are measurements too.
    """
    _, position = group_rows(batch.X)
    if position.max(initial=-1) + 1 == batch.num_rows:
        return batch
    first, copy_of = group_rows(np.column_stack([position, batch.Y]))
    if 2 * np.sum(np.bincount(position[first]) > 1) > np.sum(np.bincount(position) > 1):
        return batch
    return batch.rows(first)._replace(weights=_add(copy_of, batch.weights))


def _add(position: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(position, column) for column in values.T])
