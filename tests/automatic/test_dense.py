"""The exact GP of a few rows, and the optimiser that tunes it."""

from itertools import product

import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize, rosen, rosen_der, rosen_hess

from gpflow_vish.automatic.dense import fit_dense, negative_log_posterior, unpack
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.levels import Factor
from gpflow_vish.automatic.quasi_newton import Evaluation, minimise
from gpflow_vish.data import Batch
from gpflow_vish.models.kriging import Remainder


def merged(X, Y):
    return DistinctRows.unmerged(Batch(X, Y, np.ones((len(X), 1)))).merged()


def repeated_rows(seed, num_targets=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 3))[rng.integers(60, size=90)]
    return X, np.sin(2 * X[:, :num_targets]) + 0.2 * rng.normal(size=(90, num_targets))


@pytest.mark.parametrize("num_targets", [1, 2])
def test_the_loss_of_merged_rows_moves_as_gpflows_of_all_the_rows(num_targets):
    X, Y = repeated_rows(0, num_targets)

    def difference(rate, variance, nugget):
        point = np.log([rate] * 3 + [variance] * 3 + [nugget])  # Where the priors are least.
        kernel = gpflow.kernels.Matern12(variance, 2 / rate)
        kernel += gpflow.kernels.Matern32(variance, np.sqrt(3) / rate)
        kernel += gpflow.kernels.SquaredExponential(variance, 1 / rate)
        model = gpflow.models.GPR((X, Y), kernel, noise_variance=unpack(point)[1])
        ours = negative_log_posterior(merged(X, Y), 0.0, point).loss
        return ours + model.log_marginal_likelihood().numpy() / num_targets

    assert difference(0.3, 0.5, 0.1) == pytest.approx(difference(2.0, 0.1, 0.02), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_is_the_losss(seed):
    rows, point = merged(*repeated_rows(seed, 2)), np.random.default_rng(seed).normal(size=7) - 1
    expected = approx_fprime(point, lambda p: negative_log_posterior(rows, 0.01, p).loss, 1e-7)
    assert_allclose(negative_log_posterior(rows, 0.01, point).gradient, expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_ends_where_lbfgs_gains_little(seed):
    rows = merged(*repeated_rows(seed))
    kernel, nugget = fit_dense(rows, 0.0)
    point = np.log([*kernel.rates, *kernel.shape[:3], nugget])
    best = minimize(lambda p: negative_log_posterior(rows, 0.0, p)[:2], point, jac=True)
    assert negative_log_posterior(rows, 0.0, point).loss < best.fun + 0.2


def test_the_levels_of_a_smooth_grid_stay_correlated():
    X = np.array(list(product(np.linspace(-1.7, 1.7, 32), repeat=2)))
    X = X[np.random.default_rng(0).permutation(len(X))[:300]]
    kernel, nugget = fit_dense(merged(X, np.sin(X[:, :1]) * np.cos(X[:, 1:] / 2)), 0.0)
    assert kernel.rates.max() < 1
    assert kernel.shape[2] > 0.999 * kernel.variance
    assert nugget < 1e-5


@pytest.mark.parametrize("has_hessian", [False, True])
def test_the_optimiser_follows_rosenbrocks_valley(has_hessian):
    def function(point):
        return Evaluation(
            rosen(point), rosen_der(point), rosen_hess(point) if has_hessian else None
        )

    start = np.array([-1.2, 1.0])
    first = function(start)._replace(curvature=rosen_hess(start))
    assert_allclose(minimise(function, start, first, 100, tolerance=1e-12)[0], 1, atol=1e-4)


def test_a_midpoint_is_harder_to_foretell_the_rougher_the_kernel():
    places = np.array([0, 1, 2, 1 / 2]) / 100
    factor = Factor(0, places[:-1], False, places[:, None, None])
    rough, smooth = (Remainder(np.ones(1), np.append(v, [1, 1])) for v in np.eye(3)[[0, 2]])
    # Brownian motion: the errors are sums of independent steps, which are half a level long.
    level, between = np.array([4, 4, -4, -4]) / 8, np.array([3, -5, 1, 1]) / 8
    expected = (between @ between) / (level @ level)
    assert factor.midpoint_share(rough) == pytest.approx(expected, rel=0.02)
    assert factor.midpoint_share(smooth) < 1e-3
