"""Every kernel, as a function of `input_dim` and keyword arguments."""

from functools import partial

import pytest
import tensorflow as tf

from gpflow_vish import kernels

_NAMES = [
    "Matern12",
    "Matern32",
    "Matern52",
    "SquaredExponential",
    "FreeSpectrum",
    "PolynomialDecay",
    "ChordalMatern32",
    "DeepArcCosine",
    "NeuralTangent",
]
KERNELS = {
    **{name: getattr(kernels, name) for name in _NAMES},
    **{f"ArcCosine{order}": partial(kernels.ArcCosine, order=order) for order in range(3)},
    "ShapeFunction": partial(kernels.ShapeFunction, shape=lambda t: tf.exp(2 * (t - 1))),
}

every_kernel = pytest.mark.parametrize("make_kernel", KERNELS.values(), ids=KERNELS)
