"""
What the fit needs to know of a likelihood.

Every likelihood becomes a regression: a row's *site* is the Gaussian observation of its latent
value that has the same effect as the row. Sites are found from the *cavity*, which is the
prediction for that row from all the others, as in expectation propagation.
"""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import gpflow
import numpy as np
from scipy.special import expit, gammaln, logit, softmax

from gpflow_vish.automatic.distinct import MANY_REPEATS, DistinctRows, merge_copies
from gpflow_vish.automatic.settings import MIN_NOISE
from gpflow_vish.automatic.transform import TargetScaler
from gpflow_vish.checks import check_integer, check_rows
from gpflow_vish.data import Batch
from gpflow_vish.likelihoods import Logistic, Softmax, class_probabilities

MAX_CLASSES = 100
MAX_LOG_RATE = 40.0

_DAMPING = 0.8
"""Neighbours' sites all move at once, and would overshoot."""


class Sites(NamedTuple):
    """Gaussian observations [N, L] of the latent values, and their variances [N, L] or [N, 1]."""

    values: np.ndarray
    variances: np.ndarray


class Family(ABC):
    """Beside its site's variance, a row has noise of its own on its latent value: the nugget."""

    name: ClassVar[str]
    is_gaussian: ClassVar[bool] = False
    is_continuous: ClassVar[bool] = False  # Whether the latent value plus the nugget is observed.
    nugget_limits: tuple[float, float] = (MIN_NOISE, 1e3)

    def encode(self, batch: Batch) -> Batch:
        """The checked rows, with one target for each latent function."""
        return batch

    def merge(self, batch: Batch) -> DistinctRows:
        return DistinctRows.unmerged(batch).merged()

    def given(self, rows: DistinctRows) -> Self:
        """This family, with what rows of equal inputs tell of it."""
        return self

    def sizes(self, rows: DistinctRows) -> np.ndarray:
        """How many rows [N, 1] each stands for. For labels and counts, the weights tell."""
        return rows.counts if self.is_continuous else np.maximum(rows.weights, 1)

    def target_scaler(self, rows: DistinctRows) -> TargetScaler:
        return TargetScaler.weights_only(rows)

    def latent_gain(self, unexplained: float) -> float:
        """The latent function over a regression on the first sites that leaves this share."""
        return 1.0

    def damped(self, old: Sites, new: Sites) -> Sites:
        """A step from one set of sites towards another, in natural parameters."""
        kept, taken = (1 - _DAMPING) / old.variances, _DAMPING / new.variances
        return Sites((kept * old.values + taken * new.values) / (kept + taken), 1 / (kept + taken))

    @abstractmethod
    def first_sites(self, rows: DistinctRows) -> Sites:
        """Sites for rows of which nothing is known yet."""

    @abstractmethod
    def sites(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> Sites:
        """Sites, given the cavities [N, L] and the nugget of a row of weight 1."""

    @abstractmethod
    def losses(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> np.ndarray:
        """The negative log density [N] of unseen rows, given the same."""

    @abstractmethod
    def likelihood(self, nugget: float) -> gpflow.likelihoods.Likelihood:
        """The GPflow likelihood."""


class Gaussian(Family):
    """Rows are their own sites, and all their noise is the nugget."""

    name, is_gaussian, is_continuous = "Gaussian", True, True

    def merge(self, batch: Batch) -> DistinctRows:
        return super().merge(merge_copies(batch))

    def target_scaler(self, rows: DistinctRows) -> TargetScaler:
        return TargetScaler.fit(rows)

    def first_sites(self, rows: DistinctRows) -> Sites:
        return Sites(rows.Y, np.zeros_like(rows.weights))

    def sites(self, rows: DistinctRows, *_: np.ndarray) -> Sites:  # type: ignore[override]
        return self.first_sites(rows)

    def losses(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> np.ndarray:
        return squared_error_losses(rows, mean)

    def errors(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The squared error [N, P] of a typical row behind each merged one, and its prediction."""
        squares = (rows.Y - mean) ** 2 + rows.scatter / rows.weights
        return squares, variance + nugget * rows.counts / rows.weights

    def likelihood(self, nugget: float) -> gpflow.likelihoods.Likelihood:
        return gpflow.likelihoods.Gaussian(nugget)


class StudentT(Family):
    """A Gaussian whose variance is uncertain. A site adds the variance that its error implies."""

    name, is_continuous = "Student-t", True
    dof = 4.0

    def encode(self, batch: Batch) -> Batch:
        _one_target(batch)
        return batch

    def merge(self, batch: Batch) -> DistinctRows:
        """An average would mix an outlier with the good rows that share its input."""
        return DistinctRows.unmerged(merge_copies(batch))

    def target_scaler(self, rows: DistinctRows) -> TargetScaler:
        return TargetScaler.robust(rows)

    def damped(self, old: Sites, new: Sites) -> Sites:
        return new

    def first_sites(self, rows: DistinctRows) -> Sites:
        return self.sites(rows, np.zeros(1), np.ones(1), np.zeros(1))

    def sites(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> Sites:
        excess = (rows.Y - mean) ** 2 - variance - nugget / rows.weights
        return Sites(rows.Y, np.maximum(excess, 0) / (self.dof + 1))

    def losses(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> np.ndarray:
        spread = self.dof * (variance + nugget / rows.weights)
        return (np.log(spread) + (self.dof + 1) * np.log1p((rows.Y - mean) ** 2 / spread))[:, 0] / 2

    def likelihood(self, nugget: float) -> gpflow.likelihoods.Likelihood:
        return gpflow.likelihoods.StudentT(np.sqrt(nugget), self.dof)


class Counts(Family):
    """Poisson counts. The nugget is their overdispersion, with a mean that keeps the mean rate."""

    name = "Poisson"

    def encode(self, batch: Batch) -> Batch:
        check_rows(_one_target(batch) >= 0, "y is negative, and a Poisson likelihood needs counts.")
        return batch

    def given(self, rows: DistinctRows) -> Self:
        """With the nugget held near the scatter, or it would take inputs' effects for noise."""
        is_telling = ((rows.counts > MANY_REPEATS + 1) & (rows.scatter > 0))[:, 0]
        if not is_telling.any():
            return self
        unit = self.target_scaler(rows).mean_weight
        _, rates, weights, counts, scatter = rows.rows(is_telling)
        # A weight may be one row's exposure, or the number of equal rows. The limits allow both.
        ranges = (
            _overdispersion(rates, scatter / unit, sizes - 1)
            for sizes in (counts, np.maximum(counts, weights / unit))
        )
        low, *_, high = sorted(max(limit, MIN_NOISE) for pair in ranges for limit in pair)
        held = copy(self)
        held.nugget_limits = float(low), float(high)
        return held

    def first_sites(self, rows: DistinctRows) -> Sites:
        rates = rows.Y + np.mean(rows.Y) / 2 + 1 / rows.num_rows
        return Sites(np.log(rates) + rows.Y / rates - 1, 1 / (rates * rows.weights))

    def sites(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> Sites:
        own = nugget / rows.weights
        mode, _, rate = self._tilted(rows, mean - own / 2, variance + own)
        curvature = np.maximum(rate, abs(rows.Y - rate) / 4)
        return Sites(mode + own / 2 + (rows.Y - rate) / curvature, 1 / (curvature * rows.weights))

    def losses(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> np.ndarray:
        """By the variational bound, which is tight in one dimension."""
        own = nugget / rows.weights
        mean, variance = mean - own / 2, variance + own
        mode, spread, rate = self._tilted(rows, mean, variance)
        divergence = (spread + (mode - mean) ** 2) / variance - np.log(spread / variance) - 1
        return (divergence / 2 + rows.weights * (rate - rows.Y * mode + gammaln(rows.Y + 1)))[:, 0]

    def _tilted(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The best Gaussian for the log rate given the row too, and the mean rate under it."""
        total, precision = rows.weights * (rows.Y + 0.5), 1 / variance
        mode = (precision * mean + total * np.log(rows.Y + 0.5)) / (precision + total)
        spread = 1 / (precision + total)
        for _ in range(10):
            rate = mean_rate(mode, spread)
            pull = rows.weights * (rows.Y - rate) - (mode - mean) * precision
            mode = mode + np.clip(pull / (precision + rows.weights * rate), -2, 2)
            spread = np.sqrt(spread / (precision + rows.weights * rate))  # Damped.
        return mode, spread, mean_rate(mode, spread)

    def likelihood(self, nugget: float) -> gpflow.likelihoods.Likelihood:
        return gpflow.likelihoods.Poisson()


@dataclass(frozen=True)
class Labels(Family):
    """Two classes have one logistic latent function. More have one each, under a softmax."""

    num_classes: int
    nugget_limits = (MIN_NOISE, MIN_NOISE)

    def __post_init__(self) -> None:
        check_integer("The number of classes", self.num_classes, 2, MAX_CLASSES)

    @property
    def name(self) -> str:  # type: ignore[override]
        return "Logistic" if self.num_classes == 2 else "Softmax"

    def encode(self, batch: Batch) -> Batch:
        classes = np.arange(self.num_classes)
        problem = f"the label is not a whole number from 0 to {self.num_classes - 1}."
        check_rows(np.isin(_one_target(batch), classes), problem)
        return batch._replace(Y=1.0 * (classes[self.num_classes == 2 :] == batch.Y))

    def first_sites(self, rows: DistinctRows) -> Sites:
        shares = (np.sum(rows.weights * rows.Y, axis=0) + 1) / (rows.weights.sum() + 2)
        start = logit(shares) if self.num_classes == 2 else np.log(shares * self.num_classes)
        mean = np.broadcast_to(start, rows.Y.shape)
        return self.sites(rows, mean, np.ones_like(mean), np.zeros(1))

    def sites(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> Sites:
        """A row of weight w is w rows with one site, so the other w - 1 join its cavity."""
        values, variances = self._match(rows.Y, mean, variance)
        heavy = np.flatnonzero(rows.weights > 1)
        for _ in range(6 if len(heavy) else 0):
            own, copies = 1 / variance[heavy], (rows.weights[heavy] - 1) / variances[heavy]
            cavity = (own * mean[heavy] + copies * values[heavy]) / (own + copies)
            values[heavy], variances[heavy] = self._match(rows.Y[heavy], cavity, 1 / (own + copies))
        return Sites(values, variances / rows.weights)

    def latent_gain(self, unexplained: float) -> float:
        """Least squares gives the log odds but for this factor, as in discriminant analysis."""
        return 1 / max(unexplained, 0.2)

    def _match(self, Y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Sites:
        """Moment matching, with a closed form for the mean of a logistic function of a Gaussian."""
        odds, spread = (mean, variance) if self.num_classes == 2 else _against_rest(mean, variance)
        # MacKay's approximation holds near even odds, and the log-normal's mean in the tails.
        gain, tail = (1 + np.pi / 8 * spread) ** -0.5, abs(odds) - spread / 2
        chances = expit(np.sign(odds) * np.maximum(gain * abs(odds), tail))
        gain = np.where(tail > gain * abs(odds), 1, gain)
        # The floor keeps the site of a row that is far on the wrong side within reach.
        curvature = gain**2 * np.maximum(chances * (1 - chances), abs(Y - chances) / 4) + 1e-9
        slope, curvature = gain * (Y - chances), np.minimum(curvature, 2 / np.pi / variance)
        if self.num_classes > 2:  # A softmax is blind to a shift of all classes, and must not pull.
            slope -= (
                curvature * slope.sum(axis=1, keepdims=True) / curvature.sum(axis=1, keepdims=True)
            )
        return Sites(mean + slope / curvature, 1 / curvature - variance)

    def losses(
        self, rows: DistinctRows, mean: np.ndarray, variance: np.ndarray, nugget: np.ndarray
    ) -> np.ndarray:
        shares = np.hstack([1 - rows.Y, rows.Y]) if self.num_classes == 2 else rows.Y
        chances = class_probabilities(mean, np.sqrt(variance))
        return -np.sum(rows.weights * shares * np.log(chances + 1e-300), axis=1)

    def likelihood(self, nugget: float) -> gpflow.likelihoods.Likelihood:
        return Logistic() if self.num_classes == 2 else Softmax(self.num_classes)


def _overdispersion(rates: np.ndarray, scatter: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """The variance of the log rate's noise, less and plus two standard errors, by moments."""
    # A count's variance is rate + excess * rate^2.
    excesses = (scatter / dof - rates) / rates**2
    excess = max(np.average(excesses, weights=dof / (1 + 1 / rates) ** 2), 0)
    error = np.sqrt(2 / np.sum(dof / (excess + 1 / rates) ** 2))
    return np.log1p([max(excess - 2 * error, 0), excess + 2 * error])


def _against_rest(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance [N, L] of each class's log odds against all the others."""
    shares = softmax(mean, axis=1) + 1e-12
    rest = shares.sum(axis=1, keepdims=True) - shares
    parts = shares * variance
    return np.log(shares / rest), variance + (parts.sum(axis=1, keepdims=True) - parts) / rest


def squared_error_losses(rows: DistinctRows, mean: np.ndarray) -> np.ndarray:
    """The losses [N] of a mean alone, under the one variance for each target that suits it best."""
    squares = rows.weights * (rows.Y - mean) ** 2 + rows.scatter
    level = squares.mean(axis=0) + MIN_NOISE / 100
    return np.sum(np.log(level) + squares / level - 1, axis=1) / 2


def mean_rate(log_rate: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The mean of a log-normal rate."""
    return np.exp(np.minimum(log_rate + variance / 2, MAX_LOG_RATE))


def _one_target(batch: Batch) -> np.ndarray:
    if batch.Y.shape[1] != 1:
        raise ValueError(
            f"This likelihood takes one column of targets, but y has {batch.Y.shape[1]}."
        )
    return batch.Y[:, 0]
