"""GPflow's `Linear` and `Constant` kernels as zonal ones, each of which has a single degree."""

from collections.abc import Callable
from typing import Any, ClassVar

import gpflow
import numpy as np
import tensorflow as tf

from gpflow_vish.arrays import as_float64
from gpflow_vish.harmonics.zonal import log_multiplicities
from gpflow_vish.kernels.zonal import ZonalKernel
from gpflow_vish.projections import Projection

_NO_BIAS = 1e-30
"""It keeps the origin on the sphere, and adds nothing to a covariance."""


class _LinearProjection(Projection):
    """v = sqrt(variance) x, so that v . v' is the linear kernel."""

    def __init__(self, input_dim: int, variance: gpflow.Parameter | None) -> None:
        gpflow.Module.__init__(self)
        self.input_dim, self.ambient_dim, self.variance = input_dim, input_dim + 1, variance
        self.inputs, self.centre, self.period = "euclidean", np.zeros(input_dim), None

    def scales(self) -> tf.Tensor:
        weights = tf.sqrt(as_float64(1.0 if self.variance is None else self.variance))
        return tf.concat([as_float64([_NO_BIAS]), weights * np.ones(self.input_dim)], 0)


class _SingleDegree(ZonalKernel):
    """A view of a stock kernel. It shares that kernel's variance, and makes no variables."""

    degree: ClassVar[int]

    def __init__(self, stock: gpflow.kernels.Kernel, columns: Any, count: int) -> None:
        gpflow.kernels.Kernel.__init__(self, active_dims=columns)
        self.variance, self.radial_power, self.max_degree = stock.variance, self.degree, self.degree
        self.projection = _LinearProjection(count, stock.variance if self.degree else None)
        self._log_multiplicities = log_multiplicities(self.ambient_dim, self.degree)

    def degrees(self, max_degree: int) -> np.ndarray:
        return np.arange(self.degree, max_degree + 1)

    def is_spanned_by(self, num_features: int) -> bool:
        return num_features == self.ambient_dim**self.degree

    def _log_spectrum(self, max_degree: int) -> tf.Tensor:
        return as_float64([-700.0] * self.degree + [0.0])


class _Constant(_SingleDegree):
    degree = 0

    def __init__(self, stock: gpflow.kernels.Constant, width: int | None) -> None:
        super().__init__(stock, np.zeros(1, int), 1)


class _Linear(_SingleDegree):
    degree = 1

    def __init__(self, stock: gpflow.kernels.Linear, width: int | None) -> None:
        columns, count = stock.active_dims, stock.variance.shape.num_elements()
        if not isinstance(columns, slice):
            count = len(columns)
        elif count == 1 and (width or columns.stop):
            count = len(range(width or columns.stop)[columns])
        elif not stock.ard:
            raise ValueError(
                "Nothing in the sum says how many columns its Linear kernel reads. Give it "
                "active_dims, or a variance for each column."
            )
        super().__init__(stock, columns, count)

    def sphere_variance(self) -> tf.Tensor:
        return as_float64(1.0)


FINITE_TERMS: dict[type, Callable[[gpflow.kernels.Kernel, int | None], ZonalKernel]] = {
    gpflow.kernels.Constant: _Constant,
    gpflow.kernels.Linear: _Linear,
}
"""From a stock kernel, and the width of X if it is known, to the same kernel as a zonal one."""
