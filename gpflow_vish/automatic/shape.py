"""The shape of a regression's errors, for quantiles and for draws of new observations."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr
from scipy.stats import jarque_bera

_SCORES = np.linspace(-4, 4, 33)
_ROWS_PER_BIN, _MAX_BINS = 1500, 6


class ErrorShape(NamedTuple):
    """
    The quantiles of errors over their predicted deviations, at each of the normal scores `_SCORES`.

    Skew and tails often change with the prediction, so there is a set for each of a few knots.
    """

    errors: np.ndarray  # [P, knots, scores]
    knots: np.ndarray  # [P, knots]
    by_mean: bool  # Whether the knots are predicted means. Otherwise they are deviations.

    @classmethod
    def fit(cls, errors: np.ndarray, mean: np.ndarray, stddev: np.ndarray) -> Self | None:
        """From standardised errors [n, P] on unseen rows, or None if they may well be normal."""
        if (
            len(errors) < 50
            or not errors.std(axis=0).all()
            or jarque_bera(errors, axis=0).statistic.max() < 20
        ):
            return None
        count, shapes = int(np.clip(len(errors) // _ROWS_PER_BIN, 1, _MAX_BINS)), []
        for by_mean, values in (False, stddev), (True, mean):
            bins = np.array_split(np.argsort(values, axis=0), count)
            tables = [[_quantiles(e[rows[:, p]]) for rows in bins] for p, e in enumerate(errors.T)]
            knots = [[np.median(v[rows[:, p]]) for rows in bins] for p, v in enumerate(values.T)]
            shapes.append(cls(np.array(tables), np.array(knots), by_mean))

        def pinball(shape: ErrorShape) -> float:
            scores = np.array([-1.3, 0, 1.3])
            misses = errors[..., None] - shape(mean, stddev, scores)
            return np.mean(stddev[..., None] * misses * (ndtr(scores) - (misses < 0)))

        return min(shapes, key=pinball)

    def __call__(self, mean: np.ndarray, stddev: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The standardised errors [n, P, Q] at these normal scores, for predictions [n, P]."""
        place = (scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
        left = np.clip(place, 0, len(_SCORES) - 2).astype(int)  # The ends go on in straight lines.
        targets, total = np.arange(len(self.knots))[:, None], 0
        for knot, indicator in enumerate(np.eye(self.knots.shape[1])):
            pairs = zip((mean if self.by_mean else stddev).T, self.knots, strict=True)
            weights = np.column_stack([np.interp(*pair, indicator) for pair in pairs])[..., None]
            low, high = self.errors[targets, knot, left], self.errors[targets, knot, left + 1]
            total = total + weights * (low + (place - left) * (high - low))
        return np.asarray(total)


def _quantiles(errors: np.ndarray) -> np.ndarray:
    """At `_SCORES`. Where too few errors lie beyond, they go on at the slope of their tail."""
    scores = _SCORES[ndtr(-abs(_SCORES)) * len(errors) >= 2]
    inner = np.quantile(errors, ndtr(scores))
    low, high = (inner[[2, -1]] - inner[[0, -3]]) / (scores[2] - scores[0])
    beyond = _SCORES - np.clip(_SCORES, scores[0], scores[-1])
    return np.interp(_SCORES, scores, inner) + beyond * np.where(beyond < 0, low, high)
