"""Small data sets and models that the tests of the collapsed model share."""

import numpy as np

import gpflow_vish as vish
from gpflow_vish.harmonics import harmonic_indices
from gpflow_vish.models import CollapsedGPR, HarmonicNoise


def table(num_rows=60, num_targets=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(num_rows, 2))
    signal = np.sin(X[:, :1] * (1 + np.arange(num_targets))) + X[:, :1] * X[:, 1:] / 2
    return X, signal + 0.1 * rng.normal(size=signal.shape)


def kernel():
    return vish.kernels.Matern32(2, 3, variance=1.3, weights=[0.7, 1.2], bias=0.9)


def harmonic_noise():
    profile = vish.kernels.Pruned(vish.kernels.Matern32(2, 1), [harmonic_indices(3, [0, 1])])
    return HarmonicNoise(profile, [[0.1], [2.0], [-1.0], [0.5]], [-1.0, 1.0], level=0.2)


def collapsed(data, **options):
    return CollapsedGPR(data, kernel(), **{"noise_variance": 0.2, **options})


def assert_close(results, expected, tolerance=1e-8):
    for result, value in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, value, rtol=tolerance, atol=tolerance)


def assert_same_fit(model, reference):
    X, _ = table(7, seed=9)
    assert_close(model.sums(), reference.sums())
    assert_close([model.elbo(), *model.predict(X)], [reference.elbo(), *reference.predict(X)])
