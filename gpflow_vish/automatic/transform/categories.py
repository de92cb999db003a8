"""
Categories with any number of levels.

Each gives two kinds of column. A level's *place* tells it from the others, for interactions. Its
*effect* is a random effect on the target, which shrinks a rare level towards the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gpflow_vish.arrays import Array, clip, elementary, library, search_sorted, take

NUM_FOLDS = 8

_MISSING = np.finfo(float).max
"""The key of a missing value, which is a level like any other."""

_MIN_ROWS, _MAX_EFFECTS = 3, 3

_MANY_ROWS = 20
"""
One row hardly sways the effect of a level with this many, so all its folds share one.

A model could otherwise tell its folds apart, and go astray at the value that new rows have.
"""


class Category(NamedTuple):
    """Tables have an entry for each of L levels, and a last one for any other."""

    column: int
    keys: np.ndarray  # Ascending [L].
    places: np.ndarray  # [L + 1]
    effects: np.ndarray  # [1 + NUM_FOLDS, L + 1, E]: from all the rows, and without each fold.
    variances: np.ndarray  # Of the effects [L + 1], beyond the average of the training rows'.

    @classmethod
    def fit(cls, column: int, values: np.ndarray, counts: np.ndarray) -> Self:
        """Levels take their places in order of size. The very rare ones share the last."""
        keys, first, levels = np.unique(_keys(values), return_index=True, return_inverse=True)
        sizes = np.bincount(levels, counts)
        places = np.argsort(np.lexsort([first, -sizes]))
        places = np.append(
            np.minimum(places, np.sum(sizes >= _MIN_ROWS)), np.sum(sizes >= _MIN_ROWS)
        )
        none = np.zeros((1 + NUM_FOLDS, len(places), 0))
        return cls(column, keys, 1.0 * places, none, np.zeros(len(places)))

    def __call__(self, X: Array, folds: np.ndarray | None) -> tuple[Array, Array]:
        """The places [N, 1] and the effects [N, E]."""
        levels = self.levels(X)
        effects = (
            take(self.effects[0], levels) if folds is None else self.effects[1 + folds, levels]
        )
        return take(self.places[:, None], levels), effects

    def variance(self, X: Array) -> Array:
        return take(self.variances[:, None], self.levels(X))

    def keys_at(self, X: Array) -> Array:
        """Each row's key [N], which also tells new levels apart."""
        return _keys(X[:, self.column])

    def levels(self, X: Array) -> Array:
        """Each row's entry [N] in the tables."""
        keys, L = self.keys_at(X), len(self.keys)
        found = clip(search_sorted(self.keys, keys), 0, L - 1)
        return library(X).where(take(self.keys, found) == keys, found, L)


def with_effects(
    categories: Sequence[Category],
    X: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray,
) -> list[Category]:
    """The categories with their effects on merged rows' Y [N, P], by backfitting."""
    residuals, levels = (
        Y - np.average(Y, axis=0, weights=weights),
        [c.levels(X) for c in categories],
    )
    effects, fitted = [np.zeros_like(Y) for _ in categories], list(categories)
    for _ in range(3):
        for i, category in enumerate(categories):
            residuals += effects[i]
            fitted[i], table = _shrunk(category, levels[i], residuals, weights, counts, folds)
            effects[i] = table[levels[i]]
            residuals -= effects[i]
    return fitted


def _shrunk(
    category: Category,
    levels: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray,
) -> tuple[Category, np.ndarray]:
    """One category's random effects, and their table [L + 1, P] for all the targets."""
    L = len(category.places)

    def by_fold(values: np.ndarray) -> np.ndarray:
        """Sums [1 + NUM_FOLDS, L] over all of each level's rows, and without each fold's."""
        parts = np.bincount(folds * L + levels, values, NUM_FOLDS * L).reshape(-1, L)
        return parts.sum(axis=0) - np.vstack([np.zeros(L), parts])

    sizes, totals = by_fold(weights), np.stack([by_fold(weights * y) for y in Y.T], axis=-1)
    # Two rows of one level covary by the effects' variance. An ID has no such pairs, so no effect.
    products = np.mean(totals[0] ** 2, axis=1) - np.bincount(
        levels, weights**2 * np.mean(Y**2, axis=1), L
    )
    pairs, total = (
        sizes[0] ** 2 - np.bincount(levels, weights**2, L),
        np.mean(weights @ Y**2) + 1e-300,
    )
    total /= weights.sum()
    shares = 1 / (sizes[0] + 1)  # Large levels should not have all the say.
    variance = np.clip(shares @ products / (shares @ pairs + 1), 0, 0.99 * total)
    shrinkage = variance / (total - variance + variance * sizes)
    table = shrinkage[..., None] * totals
    # Repeats of one input share a fold, so a level that has only those has no others to go by.
    is_one_input = np.bincount(levels, minlength=L) == 1
    is_shared = np.bincount(levels, counts, L) >= np.where(is_one_input, _MIN_ROWS, _MANY_ROWS)
    table[1:, is_shared] = table[0, is_shared]
    axes = (
        np.linalg.svd(table[0], full_matrices=False)[2][:_MAX_EFFECTS].T
        if Y.shape[1] > 1
        else np.ones((1, 1))
    )
    unknown = shrinkage[0] * (total - variance)
    unknown = np.maximum(unknown - np.average(unknown, weights=sizes[0]), 0)
    # If no rare levels stand in for a new one, it goes just beside the most ordinary level.
    places = category.places.copy()
    if sizes[0][places == places[-1]].sum() < _MIN_ROWS * NUM_FOLDS:
        means = np.sum(totals[0] ** 2, axis=1) / (sizes[0] ** 2 + 1e-300) + total / (
            sizes[0] + 1e-300
        )
        places[-1] = places[np.argmin(means)] + 0.01
    return category._replace(places=places, effects=table @ axes, variances=unknown), table[0]


def _keys(values: Array) -> Array:
    return library(values).where(elementary(values).isnan(values), _MISSING, values)
