"""What no training row tells of the function at some new rows, and which of them share it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gpflow_vish.arrays import Array, column_squares, library, transpose
from gpflow_vish.automatic.levels import Levels
from gpflow_vish.automatic.transform import InputScaler


class Unknowns(NamedTuple):
    """
    Three Gaussian errors in the scaled latent function. All but the draws work on tensors too.

    :param missing: the variance [N, 1] that missing values add. Each row has its own error.
    :param outside: how far [N, D'] the rows are outside the training rows' range, in each column.
        Harmonics were kept for what they add inside it, so out there each slope is unknown.
    :param effects: for each column with levels, the rows' levels [N] and the variances [N, 1 or L]
        of those levels' effects. Rows of one level share its error.
    """

    missing: Array
    outside: Array
    effects: list[tuple[Array, Array]]

    @classmethod
    def at(cls, X: Array, inputs: InputScaler, levels: Sequence[Levels]) -> tuple[Array, Self]:
        """The scaled rows, and their unknowns."""
        scaled, outside = inputs.with_excess(X)
        categories = inputs.columns.categories if inputs.columns else []
        missing = inputs.columns.missing_variance(X) if inputs.columns else 0 * scaled[:, :1]
        keys = {inputs.position(own.column): own.keys_at(X) for own in categories}
        effects = [
            (key, own.variance(X)) for key, own in zip(keys.values(), categories, strict=True)
        ]
        effects += [(keys.get(own.column, scaled[:, own.column]), own(scaled)) for own in levels]
        # Inputs that never level off belong to a line, whose own variance grows with the distance.
        return scaled, cls(missing, outside * float(np.isfinite(inputs.margin)) / 2, effects)

    def variance(self) -> Array:
        """Of all the errors [N, 1 or L]."""
        of_slopes = column_squares(transpose(self.outside))[:, None]
        return self.missing + of_slopes + sum(variance for _, variance in self.effects)

    def shared_covariance(self) -> Array:
        """Of all the errors but those of missing values [N, N, 1 or L]."""
        xp, covariance = library(self.outside), (self.outside @ transpose(self.outside))[..., None]
        for levels, variance in self.effects:
            is_same = levels[:, None, None] == levels[:, None]
            covariance = covariance + xp.where(is_same, variance, 0 * variance)
        return covariance

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Joint draws of their sum, of shape [N, L, count]."""
        slopes = rng.normal(size=(self.outside.shape[1], *shape[1:]))
        errors = np.tensordot(self.outside, slopes, 1)
        for levels, variance in [(np.arange(shape[0]), self.missing), *self.effects]:
            if variance.any():
                distinct, places = np.unique(levels, return_inverse=True)
                normals = rng.normal(size=(len(distinct), *shape[1:]))
                errors += np.sqrt(variance)[..., None] * normals[places]
        return errors
