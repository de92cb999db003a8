"""What the remainder's parameters minimise, as a function of one unconstrained vector."""

from functools import partial

import numpy as np

from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.families import StudentT
from gpflow_vish.automatic.quasi_newton import Evaluation
from gpflow_vish.automatic.settings import MIN_NOISE
from gpflow_vish.engine.compiler import plain
from gpflow_vish.engine.misfit import Sample, misfit
from gpflow_vish.models.kriging import Remainder
from gpflow_vish.parallel import parallel_map

_SMALL_RATE = 0.03
"""Rates move on a log scale above this, and linearly below it. A tenth of it counts as zero."""


class Objective:
    """
    The negative log posterior of some rows, each given its earlier neighbours.

    The vector holds asinh of the rates, and then the logs of the shape and of the nugget.

    :param ties: for each column, which rate it takes, or -1 if the remainder does not see it.
    :param dof: of the conditionals under a Gaussian family, which resist single large errors.
    :param error_weight: the weight there of the log mean squared error, beside the density. Both
        are proper scores. Alone, the density would trade a few large errors for many tiny ones.
    """

    def __init__(
        self,
        candidate: Candidate,
        ties: np.ndarray,
        rows: np.ndarray,
        dof: float,
        error_weight: float,
    ) -> None:
        self._candidate = candidate
        self._columns = np.flatnonzero(ties >= 0) if candidate.remainder else np.zeros(0, int)
        _, first, self._tied = np.unique(
            ties[self._columns], return_index=True, return_inverse=True
        )
        is_gaussian = candidate.family.is_gaussian
        self._dof = float(dof) if is_gaussian and candidate.remainder else 1e9
        if isinstance(candidate.family, StudentT):
            self._dof = candidate.family.dof
        self._error_weight = error_weight * is_gaussian
        self._X, self._samples = _samples(candidate, self._columns, rows)

        scatter, replicates = candidate.replication(rows)
        self._scatter, self._replicates = (
            np.sum(scatter / candidate.levels),
            replicates * len(scatter),
        )

        rates, shape = candidate.remainder or (np.zeros(len(ties)), np.full(5, 1e-20))
        # A rate of exactly zero would have no gradient, and its column could never return.
        angles = np.arcsinh(np.maximum(rates[self._columns[first]] / _SMALL_RATE, 0.09))
        nugget = max(candidate.nugget - MIN_NOISE, MIN_NOISE / 10)
        self.start = np.concatenate([angles, np.log([*shape, nugget])])
        # The variances' priors only keep steps short. The terms' ranges are of a similar size.
        self._share = len(rows) / candidate.rows.num_rows
        self._centre = self.start[-6:] * [1, 1, 1, 0, 0, 1]
        self._precisions = np.array([0.03, 0.03, 0.03, 2, 2, 0.03])

    def __call__(self, point: np.ndarray) -> Evaluation:
        return self._with_priors(point, *self._misfit(point))

    def at_start(self) -> Evaluation:
        """
        The evaluation at the start, and the covariance there of the rows' gradients.

        That is near the Hessian and comes free, so a few steps do what L-BFGS needs dozens for.
        """
        if self._error_weight:  # The log of the squared error is replaced by its tangent.
            losses, _ = self._misfit(self.start, slice(None, None, 2))
            factor = (
                self._error_weight
                / 2
                * self._candidate.rows.Y.shape[1]
                / (losses[:, 1].mean() + MIN_NOISE)
            )
        else:
            factor = 0
        self._samples = [s._replace(penalties=factor * s.penalties) for s in self._samples]
        losses, gradients = self._misfit(self.start)
        spread = gradients - gradients.mean(axis=1, keepdims=True)
        priors = np.append(np.full(len(spread) - 6, 0.3), self._precisions)
        priors[-1] += self._replicates / 2
        curvature = spread @ spread.T / (1 + self._error_weight * 0.5) + np.diag(priors)
        return self._with_priors(self.start, losses, gradients)._replace(curvature=curvature)

    def candidate_at(self, point: np.ndarray, max_rates: np.ndarray) -> Candidate:
        rates, shape, nugget = self._unpack(point)
        all_rates = np.zeros(self._candidate.rows.X.shape[1])
        least = min(_SMALL_RATE, rates.max(initial=0) / 3) / 10
        all_rates[self._columns] = np.where(rates > least, rates, 0)
        remainder = self._candidate.remainder and Remainder(np.minimum(all_rates, max_rates), shape)
        return self._candidate.but(remainder=remainder, nugget=nugget)

    def _misfit(
        self, point: np.ndarray, part: slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's two losses [n, 2], and its gradient [parameters, n]."""
        rates, shape, nugget = self._unpack(point)
        evaluate = partial(misfit, shape, nugget, self._dof, plain(self._X * rates))
        samples = [
            s._replace(rows=s.rows[part].copy(), neighbours=s.neighbours[part].copy())
            for s in self._samples
        ]
        losses, gradients = zip(*parallel_map(evaluate, samples), strict=True)
        by_log, angles = np.hstack(gradients), point[:-6, None]
        by_angle = np.eye(len(angles))[:, self._tied] @ by_log[:-6] / np.tanh(angles + 1e-100)
        by_log[-1] *= 1 - MIN_NOISE / nugget
        return np.vstack(losses), np.vstack([by_angle, by_log[-6:]])

    def _with_priors(
        self, point: np.ndarray, losses: np.ndarray, gradients: np.ndarray
    ) -> Evaluation:
        """The prior of the rates is heavy-tailed. It only switches off columns that do nothing."""
        angles, offsets, nugget = point[:-6], point[-6:] - self._centre, self._unpack(point)[2]
        rates = _SMALL_RATE * np.sinh(np.clip(angles, -23, 23))
        by_angle = np.sign(angles) * np.hypot(rates, _SMALL_RATE) / (1 + abs(rates))
        prior = self._share * np.log1p(abs(rates)).sum() + self._precisions @ offsets**2 / 2
        gradient = gradients.sum(axis=1) + np.append(
            self._share * by_angle, self._precisions * offsets
        )
        replicates = (self._replicates * np.log(nugget) + self._scatter / nugget) / 2
        gradient[-1] += (self._replicates - self._scatter / nugget) / 2 * (1 - MIN_NOISE / nugget)
        return Evaluation(losses.sum() + prior + replicates, gradient)

    def _unpack(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        point = np.clip(point, -46, 23)
        rates, (*shape, nugget) = _SMALL_RATE * abs(np.sinh(point[:-6])), np.exp(point[-6:])
        nugget = np.clip(nugget + MIN_NOISE, *self._candidate.family.nugget_limits)
        return rates[self._tied], np.array(shape), float(nugget)


def _samples(
    candidate: Candidate, columns: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, list[Sample]]:
    """The inputs of the rows and their neighbours, and the rest in units of the local scale."""
    neighbours = np.zeros((len(rows), 0), np.int32)
    if candidate.neighbourhoods:
        neighbours = candidate.neighbourhoods.earlier(rows, candidate.num_neighbors)
    is_used = np.zeros(candidate.rows.num_rows + 1, bool)
    is_used[neighbours] = is_used[rows] = True
    used, place = np.flatnonzero(is_used[:-1]), np.append(np.cumsum(is_used[:-1]) - 1, -1)
    X, weights, scales = (
        candidate.rows.X[used],
        candidate.rows.weights[used],
        candidate.scales[used],
    )

    # The harmonics were fitted to these rows, and leave too little. A draw of their errors makes
    # up for that, as the expectation step of EM would.
    predictor = candidate.harmonics
    both = np.hstack([predictor.mean, predictor.draw_errors(1, np.random.default_rng(0))[..., 0]])
    mean, errors = np.split(predictor.with_mean(both)(X, with_variance=False)[0], 2, axis=1)
    values = (
        np.stack([candidate.sites.values[used] - mean, errors]) / scales / candidate.levels**0.5
    )
    known_noise = (candidate.sites.variances[used] / scales**2).T
    shares, penalties = plain(1 / weights[:, 0]), plain((weights * scales**2)[:, 0])

    # Latent functions with sites of their own take turns at the rows. Halves go to two threads.
    is_robust = isinstance(candidate.family, StudentT)
    K, samples = len(known_noise), []
    turns = max(min(K, K * len(rows) // 6000), 1)
    for latent, part in enumerate(np.split(values, K, axis=2)):
        own, noise = plain(np.hstack(list(part))), plain(known_noise[latent])
        for half in np.array_split(np.arange(latent % turns, len(rows), turns), 1 + (K == 1)):
            chosen = plain(place[rows[half]], np.int32), plain(place[neighbours[half]], np.int32)
            samples.append(Sample(*chosen, own, shares, noise, is_robust, penalties))
    return X[:, columns], samples
