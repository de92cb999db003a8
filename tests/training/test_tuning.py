"""`fit` finds the signal, whatever the kernel and the data."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf

import gpflow_vish as vish
from gpflow_vish import kernels
from gpflow_vish.models import CollapsedGPR
from gpflow_vish.training import fit
from tests.models.cases import assert_same_fit, collapsed, harmonic_noise, table


def weak_signal(num_rows, seed):
    """Inputs, and a signal of unit variance that two of the five carry."""
    X = np.random.default_rng(seed).normal(size=(num_rows, 5))
    return X, (X[:, :1] * X[:, 1:2] + X[:, :1]) / np.sqrt(2)


KERNELS = {
    "Matern12": lambda: kernels.Matern12(5, 2),
    "Matern52": lambda: kernels.Matern52(5, 2),
    "PolynomialDecay": lambda: kernels.PolynomialDecay(5, 2),
    "Matern12 of degree 20": lambda: kernels.Matern12(5, 20),
    "Matern32 of degree 10": lambda: kernels.Matern32(5, 10),
    "SquaredExponential of degree 10": lambda: kernels.SquaredExponential(5, 10),
    "FreeSpectrum of degree 8": lambda: kernels.FreeSpectrum(5, 8),
    "ArcCosine 0": lambda: kernels.ArcCosine(5, order=0),
    "ArcCosine 1": lambda: kernels.ArcCosine(5),
    "ArcCosine 2": lambda: kernels.ArcCosine(5, order=2),
    "ChordalMatern32": lambda: kernels.ChordalMatern32(5),
    "DeepArcCosine": lambda: kernels.DeepArcCosine(5),
    "NeuralTangent": lambda: kernels.NeuralTangent(5),
    "ShapeFunction": lambda: kernels.ShapeFunction(5, shape=lambda t: tf.exp(3 * (t - 1))),
}


@pytest.mark.parametrize("name", KERNELS)
def test_no_kernel_collapses_to_noise(name):
    (X, f), (X_test, f_test) = weak_signal(500, 0), weak_signal(500, 1)
    Y = 0.6 * f + 0.8 * np.random.default_rng(2).normal(size=f.shape)
    kernel = KERNELS[name]()
    features = vish.SphericalHarmonicFeatures(kernel, 3 if name == "ArcCosine 0" else 2)
    model = fit(CollapsedGPR((X, Y), kernel, features))
    unexplained = np.mean((model.predict(X_test)[0] / 0.6 - f_test) ** 2)  # All noise would be 1.
    assert unexplained < 0.4


def test_sorted_rows_fit_as_well_as_shuffled_ones():
    (X, Y), (X_test, Y_test) = table(4000), table(500, seed=1)
    errors = []
    for order in (np.arange(4000), np.argsort(X[:, 0])):
        model = fit(collapsed((X[order], Y[order])), sample_size=300, max_steps=15)
        errors.append(np.mean((model.predict(X_test)[0] - Y_test) ** 2))
    assert errors[1] < 1.2 * errors[0] < 0.03


X, Y = table(40)


@pytest.mark.parametrize(
    ("X", "Y", "tolerance"),
    [
        pytest.param(X * [1, 0] + [0, 3], np.sin(X[:, :1]), 0.1, id="constant column"),
        pytest.param(X, np.full((40, 1), 2.0), 0.01, id="constant target"),
        pytest.param(X, np.zeros((40, 1)), 1e-9, id="zero target"),
        pytest.param(X[:, [0, 0]], np.sin(X[:, :1]), 0.1, id="duplicate columns"),
        pytest.param(np.tile(X, (2, 1)), np.tile(Y, (2, 1)), 0.3, id="duplicate rows"),
        pytest.param(X[:1], Y[:1], 1.0, id="one row"),
        pytest.param(X[:9], X[:9, :1], 0.1, id="fewer rows than features"),
        pytest.param(np.int8(X), np.int8(X[:, :1]), 0.01, id="integers"),
        pytest.param(np.float32(X), np.float32(Y), 0.3, id="float32"),
    ],
)
def test_awkward_tables_get_a_sensible_fit(X, Y, tolerance):
    mean, variance = fit(collapsed((X, Y)), max_steps=15).predict(X, with_noise=True)
    assert np.sqrt(np.mean((mean - Y) ** 2)) < tolerance
    assert np.all(np.isfinite(variance) & (variance > 0))


def test_frozen_parameters_stay_and_the_others_move():
    model = collapsed((X, Y), noise_variance=harmonic_noise())
    gpflow.set_trainable(model.kernel.projection.bias, False)
    before = [(p, p.numpy(), p.trainable) for p in model.parameters]
    fit(model, max_steps=3)
    for parameter, value, trainable in before:
        assert parameter.trainable == trainable == np.any(parameter.numpy() != value)


def test_an_interruption_leaves_the_model_as_it_was():
    def interrupt(batch):
        if armed and batch.num_rows == 40:  # The pass over all rows, after the first stage.
            raise KeyboardInterrupt
        return batch

    armed = True
    model = collapsed(vish.data.as_rows((X, Y)).map(interrupt))
    with pytest.raises(KeyboardInterrupt):
        fit(model, sample_size=20, max_steps=2)
    armed = False
    assert_same_fit(model, collapsed((X, Y)))
    assert model.kernel.projection.weights.trainable


def test_a_start_at_a_lower_degree_ends_with_the_top_degree_in_use():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.5, 1.5, size=(1500, 5))
    y = np.prod(X[:, :4], axis=1) + X[:, 4]
    model = vish.models.CollapsedGPR((X[:1000], y[:1000]), vish.kernels.Matern32(5, 4))
    mean, _ = vish.training.fit(model, max_steps=16).predict(X[1000:])
    assert np.mean((mean[:, 0] - y[1000:]) ** 2) < 0.3 * np.var(y - X[:, 4])


def test_terms_without_harmonics_and_features_without_a_projection():
    X = np.random.default_rng(0).normal(size=(50, 2))
    constant = vish.harmonics.harmonic_indices(2, [0])
    terms = vish.kernels.additive(2, radial_power=0)
    kernel = vish.kernels.Pruned(terms, [constant[:0], constant])
    model = vish.training.fit(vish.models.CollapsedGPR((X, 3 + X[:, 0] / 10), kernel))
    np.testing.assert_allclose(model.predict(X)[0], 3, atol=0.05)
