"""GPflow kernels whose eigenfunctions are spherical harmonics."""

from gpflow_vish.kernels.expansion import Pruned
from gpflow_vish.kernels.neural import ArcCosine, DeepArcCosine, NeuralTangent
from gpflow_vish.kernels.shapes import ChordalMatern32, ShapedKernel, ShapeFunction
from gpflow_vish.kernels.spectral import (
    FreeSpectrum,
    Matern12,
    Matern32,
    Matern52,
    PolynomialDecay,
    SquaredExponential,
)
from gpflow_vish.kernels.sums import GroupSum, additive, grouped
from gpflow_vish.kernels.zonal import ZonalKernel

__all__ = [
    "ArcCosine",
    "ChordalMatern32",
    "DeepArcCosine",
    "FreeSpectrum",
    "GroupSum",
    "Matern12",
    "Matern32",
    "Matern52",
    "NeuralTangent",
    "PolynomialDecay",
    "Pruned",
    "ShapeFunction",
    "ShapedKernel",
    "SquaredExponential",
    "ZonalKernel",
    "additive",
    "grouped",
]
