"""Libraries that are built on GPflow."""

import gpflow
import gpflux
import numpy as np
import pytest
import tensorflow as tf
from gpflow.keras import tf_keras
from trieste.acquisition import ExpectedImprovement
from trieste.data import Dataset
from trieste.models.gpflow import SparseVariational
from trieste.models.optimizer import Optimizer

from gpflow_vish import SphericalHarmonicFeatures, kernels

X = np.random.default_rng(0).uniform(-2, 2, size=(60, 1))
Y = np.sin(2 * X)


def gp_layer(mean_function, variance):
    kernel = gpflow.kernels.SharedIndependent(kernels.Matern32(1, 5, variance=variance), 1)
    features = gpflow.inducing_variables.SharedIndependentInducingVariables(
        SphericalHarmonicFeatures(kernel)
    )
    return gpflux.layers.GPLayer(kernel, features, len(X), mean_function)


@pytest.mark.slow
def test_a_deep_gp_trains_in_gpflux(no_factorisation):
    tf.random.set_seed(0)
    layers = [gp_layer(gpflow.functions.Identity(), 0.01), gp_layer(gpflow.functions.Zero(), 1.0)]
    deep = gpflux.models.DeepGP(layers, gpflow.likelihoods.Gaussian(0.01))
    with no_factorisation():
        model = deep.as_training_model()
        model.compile(tf_keras.optimizers.Adam(0.03))
        data = tf.data.Dataset.from_tensors({"inputs": X, "targets": Y}).repeat(500)
        model.fit(data, verbose=0)
    assert np.mean((deep.as_prediction_model()(X).f_mean - Y) ** 2) < 0.05


class HarmonicSparseVariational(SparseVariational):
    def update_encoded(self, dataset):
        self.model.num_data.assign(len(dataset.query_points))


def test_trieste_finds_a_minimum_once_its_update_skips_the_locations():
    kernel, data = kernels.Matern52(1, 6), Dataset(tf.constant(X), tf.constant(Y))
    svgp = gpflow.models.SVGP(
        kernel, gpflow.likelihoods.Gaussian(), SphericalHarmonicFeatures(kernel), num_data=1
    )
    optimizer = Optimizer(gpflow.optimizers.Scipy(), {"options": {"maxiter": 100}})
    with pytest.raises(AttributeError, match="no locations"):
        SparseVariational(svgp, optimizer).update(data)
    model = HarmonicSparseVariational(svgp, optimizer)
    model.update(data)
    model.optimize(data)
    grid = np.linspace(-2, 2, 201)
    improvement = ExpectedImprovement().prepare_acquisition_function(model, data)(
        grid[:, None, None]
    )
    assert abs(grid[np.argmax(improvement)] + np.pi / 4) < 0.15
