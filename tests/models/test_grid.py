"""Sums through the grid, against the same sums of GPflow's Kuf."""

import dask.array as da
import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpflow_vish as vish
from gpflow_vish.models import CollapsedGPR
from gpflow_vish.models.grid import grid_pays

rng = np.random.default_rng(0)
N = 12_000
UNIFORM = rng.uniform(-1, 1, size=(N, 2))
UNIFORM[:3] = [[1, 0], [-1, 1], [0, 0]]  # The poles, and the origin.
Y, WEIGHTS = rng.normal(size=(N, 2)), rng.integers(3, size=N)
INPUTS = {
    "latlon": UNIFORM * [90, 180],
    "euclidean": 5 * UNIFORM,
    "sphere": vish.sphere.from_latlon(UNIFORM + 50).numpy().round(3),
}


def model_of(data, inputs, **options):
    width = data[0].shape[1]
    model = CollapsedGPR(data, vish.kernels.Matern32(width, 20, inputs=inputs), **options)
    assert grid_pays(model.expansion.feature_map(width), N, model.num_latent_gps)
    return model


@pytest.mark.parametrize("inputs", INPUTS)
def test_the_sums_are_those_of_the_rows(inputs):
    X = INPUTS[inputs]
    model = model_of((X, Y, WEIGHTS), inputs)
    Kuf = gpflow.covariances.Kuf(model.inducing_variable, model.kernel, X)
    features = np.array(Kuf / model.expansion.stddevs()[:, None])
    expected = [
        features * WEIGHTS @ features.T,
        features * WEIGHTS @ Y,
        WEIGHTS @ Y**2,
        [WEIGHTS @ model.kernel(X, full_cov=False).numpy()],
        np.log(WEIGHTS[WEIGHTS > 0]).sum(),
        np.count_nonzero(WEIGHTS),
    ]
    for ours, theirs in zip(model.sums(), expected, strict=True):
        assert_allclose(ours, theirs, atol=3e-12 * np.abs(theirs).max())


def test_a_small_region_with_almost_no_noise():
    X, y = UNIFORM + 50, np.sin(UNIFORM[:, 0]) * UNIFORM[:, 1] / 10
    model = model_of((X, y, np.full(N, 100)), "latlon", noise_variance=2e-6)
    assert_allclose(model.predict(X)[0][:, 0], y, atol=0.01)


def test_dask_rows_without_weight_and_a_bad_row():
    X = INPUTS["latlon"]
    on_dask = model_of((da.from_array(X, (5000, 2)), Y), "latlon")
    assert_allclose(on_dask.elbo(), model_of((X, Y), "latlon").elbo(), rtol=1e-10)
    assert not model_of((X, Y, 0 * WEIGHTS), "latlon").sums().gram.numpy().any()
    with pytest.raises(ValueError, match="row 11999.*latitude"):
        model_of((np.vstack([X[1:], [120, 0]]), Y), "latlon").sums()


@pytest.mark.parametrize("scale", [1e-6, 1e3, 1e6])
def test_unscaled_inputs_can_be_solved(scale):
    y = UNIFORM[:, 0] - UNIFORM[:, 1]
    model = model_of((scale * UNIFORM, y), "euclidean", noise_variance=1e-3)
    assert np.isfinite(model.predict(scale * UNIFORM[:9])).all()
    assert np.isfinite(model.elbo())
