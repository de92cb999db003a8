"""How wide the intervals must be, from a model's errors on rows that it has not seen."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from gpflow_vish.arrays import Array, ones_like
from gpflow_vish.automatic.candidate import Candidate, Prediction
from gpflow_vish.automatic.families import Gaussian
from gpflow_vish.automatic.gaps import overfit_factor
from gpflow_vish.automatic.search.groups import Layout
from gpflow_vish.automatic.search.growth import standard_error
from gpflow_vish.automatic.search.noise import NoiseFit, search_noise
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.automatic.shape import ErrorShape
from gpflow_vish.automatic.steps import some_rows, variance_rows
from gpflow_vish.data import Batch
from gpflow_vish.data.rows import add_up
from gpflow_vish.models import Sums
from gpflow_vish.parallel import parallel_map

_COVERAGE_LIMITS = (0.935, 0.97)
_ENOUGH_ROWS, _OUTLIER = 2000, 15
_PRIOR_WEIGHTS = 2.0 ** np.arange(-2, 7)


class Widths(NamedTuple):
    """Factors of the predictive variance. They leave the mean alone, so they cannot bias it."""

    constant: np.ndarray  # [P] or [1]
    prior_weight: float = np.inf  # Of the model's variance, against the neighbours' own scatter.
    profile: NoiseFit | None = None  # What is left that depends on the inputs.
    shape: ErrorShape | None = None  # Of the errors over the resulting deviations, unless normal.

    def __call__(self, X: Array, scatter: Array) -> Array:
        """The factors [n, P] at scaled rows whose neighbours have this scatter."""
        factors = (self.profile.profile(X) if self.profile else ones_like(X[:, :1])) * self.constant
        if self.prior_weight == np.inf:
            return factors
        return (
            factors * (self.prior_weight + scatter[:, :-1]) / (self.prior_weight + scatter[:, -1:])
        )

    @classmethod
    def fit(
        cls,
        candidate: Candidate,
        num_held_out: int,
        num_parameters: float,
        layout: Layout,
        settings: Settings,
    ) -> Self:
        """From leave-one-out errors. The parameters were fitted to all but the first rows."""
        widths, rows = cls(np.ones(1)), np.arange(variance_rows(candidate, settings))
        overfit = overfit_factor(num_parameters, candidate.rows.num_rows)
        if not candidate.family.is_continuous:
            return widths
        X, prediction = candidate.rows.X[rows], candidate.cavities(rows)
        squares, variances = Gaussian().errors(candidate.rows.rows(rows), *prediction[:3])
        if candidate.family.is_gaussian:
            # Weights may stand for copies or importance, and then say nothing of a row's error.
            unweighted = prediction.variance + prediction.nugget
            variances = min(variances, unweighted, key=partial(_log_loss, squares))
        ratios = squares / variances
        if settings.local_scatter and candidate.family.is_gaussian:
            widths = widths._replace(prior_weight=_prior_weight(X, prediction, ratios))
        if settings.width_profile and candidate.family.is_gaussian:
            left = ratios / widths(X, prediction.scatter)
            widths = widths._replace(profile=search_variance(X, left, layout))

        # Where held-out rows are few, others join them, with their errors enlarged for what the
        # choices learned from them, as in Akaike's final prediction error.
        ratios = (ratios / widths(X, prediction.scatter))[: max(num_held_out, _ENOUGH_ROWS)]
        ratios[num_held_out:] *= overfit
        # A merged row stands for rows that scatter about it, whose errors the intervals must cover.
        own = candidate.rows.rows(slice(len(ratios)))
        within = own.scatter / own.weights / (squares[: len(ratios)] + 1e-300)
        normals = ndtri((np.arange(20) + 0.5) / 20)[:, None, None]
        errors = abs(np.sqrt(abs(1 - within)) + np.sqrt(within) * normals) * np.sqrt(ratios)
        errors = errors.reshape(-1, ratios.shape[1])
        if not candidate.family.is_gaussian:  # Intervals are for the rows that are not outliers.
            errors = errors[errors[:, 0] <= _OUTLIER * np.median(errors)]
        # The quantiles of few errors are themselves uncertain, as in Student's t.
        doubt = stdtrit(max(len(ratios) - num_parameters, 3), 0.975) / ndtri(0.975)
        widths = widths._replace(constant=(doubt * _constant(errors)) ** 2)

        stddev = np.sqrt(variances * widths(X, prediction.scatter))
        enlarged = doubt * np.where(rows < num_held_out, 1, overfit**0.5)[:, None]
        signed = enlarged * (candidate.rows.Y[rows] - prediction.mean) / stddev
        is_plain = (candidate.rows.counts[rows] == 1)[:, 0]
        if not candidate.family.is_gaussian:
            is_plain &= abs(signed[:, 0]) <= _OUTLIER * np.median(abs(signed))
        return widths._replace(
            shape=ErrorShape.fit(*(a[is_plain] for a in (signed, prediction.mean, stddev)))
        )


def sharpened(
    candidate: Candidate, sums: list[Sums], num_held_out: int
) -> tuple[Candidate, list[Sums]]:
    """
    A classifier with all its variances shrunk by the factor that leave-one-out labels prefer.

    That leaves its latent means as they are. Independent posteriors for the classes overstate the
    variance of their differences, most of all where the classes are nearly separable.
    """
    rows = np.arange(min(candidate.rows.num_rows, max(num_held_out, _ENOUGH_ROWS)))
    mean, variance, nugget, _ = candidate.cavities(rows)
    factors, own = 0.5 ** np.arange(6), candidate.rows.rows(rows)
    losses = np.array([candidate.family.losses(own, mean, f * variance, nugget) for f in factors])
    gains = losses[0] - losses
    factor = factors[np.argmax(gains.mean(axis=1) - 2 * standard_error(gains))]
    groups = [replace(g, log_spectrum=g.log_spectrum + np.log(factor)) for g in candidate.groups]
    sites = candidate.sites._replace(variances=factor * candidate.sites.variances)
    sums = [part.weighted(1 / factor) for part in sums]
    return candidate.times(factor).but(groups=groups, sites=sites).conditioned(sums), sums


def unbiased(
    candidate: Candidate, sums: list[Sums], settings: Settings
) -> tuple[Candidate, list[Sums]]:
    """
    A regression whose residuals add up to zero, though its noise profile favours the quiet rows.

    The coefficients make the move that their posterior minds least, which falls on the noisy rows.
    """
    rows, harmonics = some_rows(candidate, settings.sample[0]), candidate.harmonics
    assert harmonics.root is not None

    def totals(block: np.ndarray) -> list[np.ndarray]:
        ((differences, Y),) = candidate.regressions(block)
        weights = (candidate.rows.weights[block] / differences.factors)[:, 0]
        total = differences.total(weights, harmonics.feature_map, harmonics.scales)
        return [total, weights @ Y, weights @ weights]

    blocks = np.array_split(rows, 2 * (len(rows) // 2**15 + 1))
    direction, target, spread = add_up(parallel_map(totals, blocks))
    movable = np.sum((harmonics.root @ direction) ** 2, axis=1)
    # Where a remainder leads, the coefficients have next to no say in the total, and should stay.
    share = movable / (spread * candidate.levels)
    pull = (target - direction @ harmonics.mean) / movable * share**2 / (share**2 + 0.002)
    sums = [sums[0]._replace(cross=sums[0].cross + np.outer(direction, pull * candidate.levels))]
    return candidate.conditioned(sums), sums


def search_variance(X: np.ndarray, squares: np.ndarray, layout: Layout) -> NoiseFit | None:
    """A profile for these squared errors, with as many features as their number can support."""
    size = int(np.clip(np.sqrt(len(X)), 20, 200))
    return search_noise(Batch(X, squares, np.ones((len(X), 1))), size, layout)


def _prior_weight(X: np.ndarray, prediction: Prediction, ratios: np.ndarray) -> float:
    """The best of a few, if it clearly beats ignoring the neighbours' scatter."""

    def losses(weight: float) -> np.ndarray:
        factors = Widths(np.ones(1), weight)(X, prediction.scatter)
        factors = factors * (np.mean(ratios / factors, axis=0) + 1e-300)
        return np.sum(np.log(factors) + ratios / factors, axis=1)

    gains = losses(np.inf) - np.array(list(map(losses, _PRIOR_WEIGHTS)))
    best = np.argmax(gains.mean(axis=1))
    return _PRIOR_WEIGHTS[best] if gains[best].mean() > 2 * standard_error(gains[best]) else np.inf


def _log_loss(squares: np.ndarray, variances: np.ndarray) -> float:
    """Twice the Gaussian loss of these errors, if the variances are right but for a factor."""
    return np.mean(np.log(variances * (np.mean(squares / variances, axis=0) + 1e-300)))


def _constant(errors: np.ndarray) -> np.ndarray:
    """The most likely factor [P] of the deviations at which 95% intervals cover about 95%."""
    limits = np.quantile(errors, _COVERAGE_LIMITS, axis=0) / ndtri(0.975)
    return np.maximum(np.clip(np.sqrt(np.mean(errors**2, axis=0)), *limits), 0.01)
