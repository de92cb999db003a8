import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from gpflow_vish.engine import vecchia
from gpflow_vish.engine.misfit import Sample, misfit

rng = np.random.default_rng(0)
POINTS, NOISE, VALUES = rng.normal(size=(45, 3)), rng.uniform(0.1, 1, 45), rng.normal(size=(45, 2))
SHAPE = np.array([0.3, 0.5, 0.4, 1.3, 0.7])
KERNEL = (
    gpflow.kernels.Matern12(0.3, 1 / 1.3)
    + gpflow.kernels.Matern32(0.5, np.sqrt(3))
    + gpflow.kernels.SquaredExponential(0.4, 1 / 0.7)
)
ROWS = np.arange(45, dtype=np.int32)
EARLIER = np.where(ROWS[:, None] > ROWS[:-1], ROWS[:-1], np.int32(-1))


def test_covariances_are_gpflows_at_every_scale():
    distances = np.append(0, np.geomspace(1e-6, 1e6, 500))
    values = distances**2
    vecchia.covariances(SHAPE, values)
    assert_allclose(values, KERNEL(np.zeros((1, 1)), distances[:, None])[0], rtol=1e-12, atol=1e-80)


@pytest.mark.parametrize("num_targets", [1, 33])
def test_kriging_solves_the_dense_equations(num_targets):
    targets = POINTS[:num_targets] + 0.3
    neighbours = np.tile(np.append(ROWS[:11], np.int32(-1)), (num_targets, 1))
    noises, cross = np.stack([NOISE, 9 * NOISE]), KERNEL(POINTS[:11], targets).numpy()
    results = vecchia.krige(SHAPE, POINTS, noises, VALUES, targets, neighbours)
    for noise, weights, variances, _ in zip(noises, *results, strict=True):
        expected = np.linalg.solve(KERNEL(POINTS[:11]) + np.diag(noise[:11]), cross).T
        assert_allclose(weights, np.pad(expected, [(0, 0), (0, 1)]), atol=1e-7)
        assert_allclose(variances, 1.2 - np.sum(expected * cross.T, axis=1), atol=1e-7)


def test_the_scatter_of_prior_draws_is_one_on_average():
    root = np.linalg.cholesky(KERNEL(POINTS) + np.diag(NOISE))
    draws = root @ np.random.default_rng(1).normal(size=(45, 3000))
    target = POINTS[:1] + 0.3
    *_, (scatter,) = vecchia.krige(SHAPE, POINTS, NOISE[None], draws, target, ROWS[None, :20])
    assert scatter[0, :-1].mean() / scatter[0, -1] == pytest.approx(1, abs=0.03)


def test_missing_neighbours_have_no_say_in_the_scatter():
    problem = SHAPE, POINTS, NOISE[None], VALUES, POINTS[:1] + 0.3
    padded = np.pad(ROWS[None, :5], [(0, 0), (0, 3)], constant_values=-1)
    assert_allclose(vecchia.krige(*problem, padded)[2], vecchia.krige(*problem, ROWS[None, :5])[2])


def test_conditionals_on_all_earlier_rows_multiply_to_the_joint_density():
    sample = Sample(ROWS, EARLIER, VALUES * [1, 0], NOISE, 0 * NOISE, False, 0 * NOISE)
    losses, _ = misfit(SHAPE, 1.0, 1e9, POINTS, sample)
    expected = multivariate_normal(cov=KERNEL(POINTS) + np.diag(NOISE)).logpdf(VALUES[:, 0])
    assert losses.sum() + 45 * np.log(2 * np.pi) / 2 == pytest.approx(-expected)


@pytest.mark.parametrize("dof", [4.0, 1e9])
def test_the_gradient_matches_finite_differences(dof):
    sample = Sample(ROWS, EARLIER[:, :7].copy(), VALUES, NOISE, NOISE[::-1].copy(), dof < 5, NOISE)

    def at(logs):
        factors = np.exp(logs)
        return misfit(SHAPE * factors[3:8], factors[8], dof, POINTS * factors[:3], sample)

    expected = approx_fprime(np.zeros(9), lambda logs: at(logs)[0].sum())
    assert_allclose(at(np.zeros(9))[1].sum(axis=1), expected, atol=1e-4)
