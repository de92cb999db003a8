"""Each kernel against a closed form or another library."""

from functools import partial

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from geometric_kernels.kernels import MaternGeometricKernel
from geometric_kernels.spaces import Hypersphere
from numpy.testing import assert_allclose
from scipy.special import gamma, iv

from gpflow_vish import SphericalHarmonicFeatures, kernels
from tests.harmonics.oracles import count_of_degree, unit_vectors, zonal_sum

X = np.random.default_rng(0).normal(size=(5, 3))


@pytest.mark.parametrize(("ambient_dim", "max_degree"), [(3, 20), (5, 6)])
@pytest.mark.parametrize(
    ("make_kernel", "smoothness"),
    [
        (kernels.Matern12, 0.5),
        (kernels.Matern32, 1.5),
        (kernels.Matern52, 2.5),
        (kernels.SquaredExponential, np.inf),
    ],
)
def test_matern_kernels_equal_geometric_kernels(make_kernel, smoothness, ambient_dim, max_degree):
    points = unit_vectors(8, ambient_dim)
    peer = MaternGeometricKernel(Hypersphere(ambient_dim - 1), num=max_degree + 1)
    expected = peer.K({"nu": np.array([smoothness]), "lengthscale": np.array([0.4])}, points)
    kernel = make_kernel(ambient_dim, max_degree, lengthscales=0.4, inputs="sphere")
    assert_allclose(kernel(points), expected / expected[0, 0], rtol=0, atol=1e-8)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_arc_cosine_equals_gpflows(order):
    weights = np.array([0.5, 1, 2])
    ours = kernels.ArcCosine(3, order=order, variance=1.5, weights=weights, bias=0.7)
    stock = gpflow.kernels.ArcCosine(order, 1.5, weight_variances=weights**2, bias_variance=0.49)
    assert_allclose(ours(X), stock(X), rtol=1e-7)
    assert_allclose(ours(X, full_cov=False), stock(X, full_cov=False))


def test_arc_cosine_eigenvalues_on_the_two_sphere():
    # 2 d times the squares of the ReLU's Legendre moments 1/4, 1/6, 1/16, 0 and -1/96.
    kernel = kernels.ArcCosine(2)
    assert_allclose(
        kernel.eigenvalues(4), 6 * np.array([1 / 4, 1 / 6, 1 / 16, 0, 1 / 96]) ** 2, atol=1e-14
    )
    assert SphericalHarmonicFeatures(kernel, 5).num_inducing == 1 + 3 + 5 + 9


@pytest.mark.parametrize("ambient_dim", [2, 3, 9, 30])
def test_funk_hecke_gives_the_bessel_spectrum_of_an_exponential(ambient_dim):
    kernel = kernels.ShapeFunction(ambient_dim - 1, shape=lambda t: tf.exp(3 * t))
    alpha = ambient_dim / 2 - 1
    expected = gamma(alpha + 1) * (2 / 3) ** alpha * iv(alpha + np.arange(7), 3)
    assert_allclose(kernel.eigenvalues(6), expected, rtol=1e-7)


def test_a_shape_that_is_not_positive_definite_is_refused():
    with pytest.raises(ValueError, match="not positive definite.*degree 1"):
        kernels.ShapeFunction(2, shape=lambda t: 2 - t)


@pytest.mark.parametrize(
    "make_kernel", [kernels.DeepArcCosine, partial(kernels.NeuralTangent, closed_form=True)]
)
def test_deep_spectra_sum_to_the_closed_form(make_kernel):
    kernel, cosines = make_kernel(2, depth=3), np.array([-0.6, 0.1, 0.7])
    series = sum(
        e * zonal_sum(3, n, cosines) for n, e in enumerate(kernel.eigenvalues(200).numpy())
    )
    assert_allclose(series, kernel.on_sphere(tf.constant(cosines)), atol=5e-4)


def network_kernels(inputs, rng, width=200):
    """The covariance and the tangent kernel of one random network with two hidden ReLU layers."""
    first, second = rng.normal(size=(inputs.shape[1], width)), rng.normal(size=(width, width))
    gain = np.sqrt(2 / width)
    hidden = np.maximum(inputs @ first, 0) * gain
    last = np.maximum(hidden @ second, 0) * gain
    upper_slopes = rng.normal(size=width) * (last > 0) * gain
    lower_slopes = upper_slopes @ second.T * (hidden > 0) * gain
    layers = [(inputs, lower_slopes), (hidden, upper_slopes)]
    return last @ last.T, last @ last.T + sum(x @ x.T * (s @ s.T) for x, s in layers)


def test_deep_kernels_are_the_limits_of_wide_networks():
    rng, inputs = np.random.default_rng(0), np.c_[X, np.ones(len(X))]
    covariance, tangent = np.mean([network_kernels(inputs, rng) for _ in range(400)], axis=0)
    assert_allclose(kernels.DeepArcCosine(3, depth=2)(X), covariance, rtol=0.05)
    assert_allclose(kernels.NeuralTangent(3, depth=2, closed_form=True)(X), tangent / 3, rtol=0.05)


def test_one_hidden_layer_in_closed_form():
    lifted = np.c_[X, np.ones(len(X))]
    step, relu = (gpflow.kernels.ArcCosine(order)(X) for order in (0, 1))
    assert_allclose(kernels.DeepArcCosine(3, depth=1)(X), relu)
    assert_allclose(
        kernels.NeuralTangent(3, depth=1, closed_form=True)(X),
        (relu + lifted @ lifted.T * step) / 2,
    )


def test_chordal_matern_equals_the_euclidean_kernel_on_unit_vectors():
    points = unit_vectors(5, 3)
    ours = kernels.ChordalMatern32(3, lengthscales=0.6, inputs="sphere")
    assert_allclose(ours(points), gpflow.kernels.Matern32(lengthscales=0.6)(points))


@pytest.mark.parametrize(
    ("kernel", "spectrum"),
    [
        (kernels.PolynomialDecay(4, 3, decay=2.5, inputs="sphere"), np.arange(1, 5) ** -2.5),
        (kernels.FreeSpectrum(4, spectrum=[1, 5, 0.1, 2], inputs="sphere"), [1, 5, 0.1, 2]),
    ],
)
def test_given_spectra_are_gegenbauer_series(kernel, spectrum):
    points = unit_vectors(5, 4)
    series = sum(e * zonal_sum(4, n, points @ points.T) for n, e in enumerate(spectrum))
    assert_allclose(
        kernel(points), series / sum(e * count_of_degree(4, n) for n, e in enumerate(spectrum))
    )
