"""q(u) for any likelihood, by natural-gradient passes that need no learning rate."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import gpflow
import numpy as np

from gpflow_vish.checks import check_integer
from gpflow_vish.data import Batch, Rows, as_rows
from gpflow_vish.inference import SphericalHarmonicFeatures
from gpflow_vish.models import Predictor, Sums
from gpflow_vish.models.coefficients import Solution, natural_parameters, solve, unscale
from gpflow_vish.models.prediction import moments
from gpflow_vish.models.sites import expected_sites
from gpflow_vish.models.sums import batch_sums, check_num_features
from gpflow_vish.progress import progress_bar


class _Point(NamedTuple):
    """The natural parameters of q: precisions [L, M, M], and those times the means [L, M, 1]."""

    precision: np.ndarray
    shift: np.ndarray

    def toward(self, other: "_Point", step: float) -> "_Point":
        return _Point(*(a + step * (b - a) for a, b in zip(self, other, strict=True)))

    def solutions(self) -> list[Solution]:
        return list(map(solve, *self))


def fit_natural(
    model: gpflow.models.SVGP,
    data: Any,
    *,
    max_passes: int = 30,
    tolerance: float = 1e-4,
    progress: bool = True,
) -> list[float]:
    """
    Maximise an SVGP's bound over q, from its present value, with the hyperparameters fixed.

    Each pass is the regression pass, with the weights and targets of a natural-gradient step. A
    step that lowers the bound is taken back and shortened.

    :param data: `(X, Y)`, `(X, Y, weights)`, or any other source of rows.
    :param tolerance: stop when a step promises less than this gain in the bound, per row.
    :return: the bound at each accepted pass.
    """
    _check(model)
    check_integer("max_passes", max_passes, 1)
    rows = as_rows(data)
    expansion = model.inducing_variable.expansion(model.kernel)
    stddevs = expansion.stddevs().numpy()
    template = Predictor.of(expansion, rows.widths()[0], model.q_mu)
    point = origin = goal = _current(model)
    bounds: list[float] = []
    # Latent functions that compete for the same rows would overshoot twofold.
    step = longest = 1 / min(model.num_latent_gps, 2)
    with progress_bar("Natural gradients", max_passes, "passes", progress) as bar:
        for _ in range(max_passes):
            solutions = point.solutions()
            mean, root = unscale(solutions, stddevs)
            predictor = Predictor(template.feature_map, template.scales, mean, root, template.prior)
            expectation, sums = _read(rows, model, predictor)
            bound = expectation - sum(map(_divergence, solutions))
            bar.update()
            if not np.isfinite(bound) and not bounds:
                raise ValueError("The bound is not finite. Does Y suit the likelihood?")
            if bounds and not bound >= bounds[-1]:
                step /= 3
            else:
                step = min(longest, 2 * step)
                origin, goal = point, _optimum(sums, stddevs)
                bounds.append(bound)
            point = origin.toward(goal, step)
            if _promise(origin, point) < tolerance * step * sums[0].count:
                origin = point
                break
    means, roots = zip(*origin.solutions(), strict=True)
    model.q_mu.assign(np.hstack(means))
    model.q_sqrt.assign(np.swapaxes(roots, 1, 2))
    return bounds


def _check(model: gpflow.models.SVGP) -> None:
    if not isinstance(getattr(model, "inducing_variable", None), SphericalHarmonicFeatures):
        raise TypeError("fit_natural needs an SVGP with SphericalHarmonicFeatures.")
    if model.q_sqrt.shape.rank != 3:
        raise ValueError("fit_natural needs a full covariance. Build the SVGP with q_diag=False.")
    check_num_features(model.inducing_variable.num_inducing)


def _current(model: gpflow.models.SVGP) -> _Point:
    inverse = np.linalg.inv(np.tril(model.q_sqrt.numpy().astype(float)))
    precision = inverse.swapaxes(1, 2) @ inverse
    return _Point(precision, precision @ model.q_mu.numpy().T[..., None])


def _optimum(sums: Sequence[Sums], stddevs: np.ndarray) -> _Point:
    parameters = (natural_parameters(problem, stddevs, 1.0) for problem in sums)
    return _Point(*map(np.stack, zip(*parameters, strict=True)))


def _divergence(solution: Solution) -> float:
    """KL[q || the prior]."""
    mean, root = solution
    return (np.sum(mean**2) + np.sum(root**2) - len(root)) / 2 - np.log(root.diagonal()).sum()


def _promise(origin: _Point, point: _Point) -> float:
    """Half the symmetric divergence, which is what a full step gains on a quadratic bound."""
    total = 0.0
    for a, b, A, B in zip(origin.solutions(), point.solutions(), origin[0], point[0], strict=True):
        move = (b.mean - a.mean)[:, 0]
        total += move @ (A + B) @ move + np.sum((B - A) * (a.root.T @ a.root - b.root.T @ b.root))
    return total / 4


def _read(rows: Rows, model: gpflow.models.SVGP, predictor: Predictor) -> tuple[float, list[Sums]]:
    """The expected log likelihood, and the sums of each latent function's regression problem."""
    summand = partial(_site_sums, model.likelihood, model.mean_function, predictor)
    # Large batches spread the fixed cost of GPflow's eager likelihoods.
    size = int(np.clip(2**21 // predictor.feature_map.num_features, 2048, 16_384))
    expectation, *stacked = rows.sum(summand, size)
    return float(expectation), list(map(Sums, *stacked))


def _site_sums(
    likelihood: gpflow.likelihoods.Likelihood,
    mean_function: gpflow.functions.MeanFunction,
    predictor: Predictor,
    batch: Batch,
) -> list[Any]:
    features, amplitudes = predictor.feature_map(batch.X, predictor.scales)
    mean, variance = moments(features, amplitudes, *predictor.parameters())
    offset = np.asarray(mean_function(batch.X.astype(gpflow.default_float())))
    sites = expected_sites(likelihood, batch, mean + offset, variance)

    def weighted(X: np.ndarray, scales: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, ...]:
        return features * factors, amplitudes * factors

    with np.errstate(all="ignore"):  # A step that overflows shows in the bound, and is taken back.
        sums = [batch_sums(weighted, predictor.scales, p) for p in sites.problems(batch, mean)]
    return [sites.values @ batch.weights[:, 0], *map(np.stack, zip(*sums, strict=True))]
