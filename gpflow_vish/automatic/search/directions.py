"""The combinations of columns along which the target changes."""

import numpy as np

from gpflow_vish.automatic.search.candidates import MAX_COLUMN_DEGREE, new_group
from gpflow_vish.automatic.search.groups import Group, Layout, feature_map
from gpflow_vish.automatic.search.growth import Growth, schedule
from gpflow_vish.automatic.search.relevance import relevance
from gpflow_vish.automatic.search.spectrum import Fit, condition, tune
from gpflow_vish.automatic.settings import MIN_NOISE
from gpflow_vish.data import ArrayRows, Batch
from gpflow_vish.models import Predictor
from gpflow_vish.models.differences import Regression
from gpflow_vish.models.sums import accumulate
from gpflow_vish.parallel import parallel_map

_MAX_DIRECTIONS = 16
_PILOT_FEATURES = 300
_NOISE_LIMITS = (MIN_NOISE, np.inf)


def find_directions(rows: Batch) -> np.ndarray:
    """
    A linear map [D, K] to coordinates in which one sphere fits the rows well.

    A small model is fitted, space is stretched where its gradient varies, and this is repeated.
    The coordinates come least relevant first, and their variances add up to 1.
    """
    if rows.X.shape[1] < 2:
        return np.zeros((rows.X.shape[1], 0))
    basis = _candidates(rows)
    spreads, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.X @ basis, rowvar=False, bias=True)))
    spreads, axes = spreads[spreads > 1e-8], axes[:, spreads > 1e-8]
    if len(spreads) < 2:
        return np.zeros((rows.X.shape[1], 0))
    whitening = basis @ axes / np.sqrt(spreads + 1e-3)
    white = rows._replace(X=rows.X @ whitening)
    stretch = np.diag((spreads + 1e-3) ** 0.15)
    for _ in range(3):
        stretch = _normalised(stretch, white.X)
        slopes = _slopes(_pilot(white._replace(X=white.X @ stretch)), white.X[:1000], stretch)
        strengths, axes = np.linalg.eigh(slopes.T @ slopes)
        stretch = axes * (abs(strengths) / max(strengths[-1], 1e-300) + 1e-4) ** 0.35
    return whitening @ _normalised(stretch, white.X)


def direction_group(X: np.ndarray, first: int, count: int = 1) -> Group:
    """The group of the columns from `first` on, which `find_directions` made."""
    spreads = X[:5000, first:].std(axis=0) + 1e-12
    limits = np.full(X.shape[1], MAX_COLUMN_DEGREE)
    costs = 1 + np.log(spreads.max() / spreads) / 1.5
    return new_group(tuple(range(first, X.shape[1])), limits, count, 1.2, costs)


def grow_pilot(rows: Batch) -> Fit:
    """A small sum of groups, for standardised rows."""
    growth, fit = Growth(rows.X, Layout(rows.X.shape[1])), Fit.zero(rows.Y.shape[1])
    for size in schedule(min(150, rows.num_rows // 10 + 2)):
        fit = growth.round([Regression.weighted(rows)], fit, size, _NOISE_LIMITS)
    return fit


def _candidates(rows: Batch) -> np.ndarray:
    """All columns or, on a wide table, the most relevant and the direction of the mean slope."""
    identity = np.eye(rows.X.shape[1])
    if len(identity) <= _MAX_DIRECTIONS:
        return identity
    fit, X = grow_pilot(rows), rows.X[:256]
    shares = relevance(lambda X: fit.predictor(X, with_variance=False)[0], X, np.roll(X, 1, 0))
    ranked = np.argsort(-shares)[: _MAX_DIRECTIONS - 1]
    ranked = ranked[shares[ranked] > 10 * fit.noise / rows.num_rows]
    slope = np.linalg.lstsq(rows.X, fit.predictor(rows.X, False)[0][:, :1], rcond=1e-3)[0]
    return np.hstack([identity[:, ranked], slope / (np.linalg.norm(slope) + 1e-12)])


def _normalised(stretch: np.ndarray, X: np.ndarray) -> np.ndarray:
    spreads = (X @ stretch).std(axis=0)
    return stretch[:, np.argsort(spreads)] / np.linalg.norm(spreads)


def _pilot(rows: Batch) -> Predictor:
    groups = [direction_group(rows.X, 0, min(_PILOT_FEATURES, rows.num_rows))]
    sums = [accumulate(ArrayRows(*rows), *feature_map(groups))]
    groups, noise = tune(groups, sums, 0.5, _NOISE_LIMITS, steps=3)
    return condition(groups, sums, noise)


def _slopes(predictor: Predictor, X: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """Gradients [N * P, K], less their mean: the linear term already takes care of that."""
    moved = (X + 1e-4 * np.eye(X.shape[1] + 1, X.shape[1], -1)[:, None]) @ stretch
    # All at once, they could go to a GPU, which would compile a program for this one use.
    values = np.stack(list(parallel_map(predictor.mean_at, moved)))
    slopes = values[1:] - values[0]
    return (slopes - slopes.mean(axis=1, keepdims=True)).reshape(X.shape[1], -1).T
