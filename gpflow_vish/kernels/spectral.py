"""Zonal kernels defined by their spectrum, truncated at `max_degree`."""

from typing import Any, ClassVar

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorData

from gpflow_vish.arrays import as_float64
from gpflow_vish.checks import check_positive
from gpflow_vish.kernels.zonal import ZonalKernel, positive_scalar


class _LaplacianKernel(ZonalKernel):
    """
    A kernel whose spectrum is a function of the eigenvalues of the sphere's Laplacian.

    :param lengthscales: one initial lengthscale on the sphere, in radians.
    """

    def __init__(
        self,
        input_dim: int,
        max_degree: int | None = None,
        *,
        lengthscales: TensorData = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, max_degree, **kwargs)
        self.lengthscales = positive_scalar("lengthscales", lengthscales)

    def _squared_frequencies(self, max_degree: int) -> tf.Tensor:
        degree = np.arange(max_degree + 1.0)
        return as_float64(self.lengthscales) ** 2 * (degree * (degree + self.ambient_dim - 2))


class _Matern(_LaplacianKernel):
    smoothness: ClassVar[float]

    def _log_spectrum(self, max_degree: int) -> tf.Tensor:
        exponent = self.smoothness + (self.ambient_dim - 1) / 2
        frequencies = self._squared_frequencies(max_degree)
        return -exponent * tf.math.log1p(frequencies / (2 * self.smoothness))


class Matern12(_Matern):
    """The Matérn kernel of the sphere with smoothness 1/2."""

    smoothness = 0.5


class Matern32(_Matern):
    """The Matérn kernel of the sphere with smoothness 3/2."""

    smoothness = 1.5


class Matern52(_Matern):
    """The Matérn kernel of the sphere with smoothness 5/2."""

    smoothness = 2.5


class SquaredExponential(_LaplacianKernel):
    """
    The heat kernel of the sphere: the limit of the Matérn kernels as smoothness grows.

    By default its lengthscale is short enough to use the highest degree.
    """

    def __init__(
        self,
        input_dim: int,
        max_degree: int | None = None,
        *,
        lengthscales: TensorData | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, max_degree, **kwargs)
        if lengthscales is None:
            # A degree with a vanishing eigenvalue has no gradient, so training would never find it.
            lengthscales = min(1.0, 4 / max(self.max_degree + self.ambient_dim / 2 - 1, 1))
        self.lengthscales = positive_scalar("lengthscales", lengthscales)

    def _log_spectrum(self, max_degree: int) -> tf.Tensor:
        return -self._squared_frequencies(max_degree) / 2


class FreeSpectrum(ZonalKernel):
    """
    A kernel with a trainable eigenvalue for every degree.

    :param spectrum: the initial eigenvalues of degrees 0 to `max_degree`, up to a common factor.
        By default the variance of degree l falls as (1 + l)^-2.
    """

    def __init__(
        self,
        input_dim: int,
        max_degree: int | None = None,
        *,
        spectrum: TensorData | None = None,
        **kwargs: Any,
    ) -> None:
        if max_degree is None and spectrum is not None:
            max_degree = np.size(spectrum) - 1
        super().__init__(input_dim, max_degree, **kwargs)
        if spectrum is None:
            log_spectrum = -2 * np.log1p(np.arange(self.max_degree + 1)) - self._log_multiplicities
        elif np.shape(spectrum) == (self.max_degree + 1,):
            check_positive("spectrum", spectrum)
            log_spectrum = np.log(spectrum)
        else:
            raise ValueError(f"spectrum needs one value for each degree from 0 to {max_degree}.")
        self.log_spectrum = gpflow.Parameter(log_spectrum, dtype=gpflow.default_float())

    def _log_spectrum(self, max_degree: int) -> tf.Tensor:
        return as_float64(self.log_spectrum)


class PolynomialDecay(ZonalKernel):
    """
    A kernel whose eigenvalue at degree l is proportional to (1 + l)^-decay.

    :param decay: the initial exponent. The default has the tail of a Matérn-1/2 kernel.
    """

    def __init__(
        self,
        input_dim: int,
        max_degree: int | None = None,
        *,
        decay: TensorData | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, max_degree, **kwargs)
        self.decay = positive_scalar("decay", self.ambient_dim if decay is None else decay)

    def _log_spectrum(self, max_degree: int) -> tf.Tensor:
        return -as_float64(self.decay) * np.log1p(np.arange(max_degree + 1))
