"""Sums of zonal kernels over groups of columns, each on a sphere of its own."""

from collections.abc import Callable, Sequence
from typing import Any

import gpflow
import tensorflow as tf
from gpflow.base import TensorType

from gpflow_vish.kernels.spectral import Matern32
from gpflow_vish.kernels.zonal import ZonalKernel


class GroupSum(gpflow.kernels.Sum):
    """A `gpflow.kernels.Sum` whose `K` and `K_diag` also respect each term's `active_dims`."""

    def K(self, X: TensorType, X2: TensorType | None = None) -> tf.Tensor:
        return self(X, X2)

    def K_diag(self, X: TensorType) -> tf.Tensor:
        return self(X, full_cov=False)


def grouped(
    groups: Sequence[Sequence[int]], kernel: Callable[..., ZonalKernel] = Matern32, **kwargs: Any
) -> GroupSum:
    """One `kernel` for each group of columns, built with `kwargs`. They share a unit variance."""
    if len(groups) == 0:
        raise ValueError("groups must hold at least one group of columns.")
    kwargs.setdefault("variance", 1 / len(groups))
    return GroupSum([kernel(len(group), active_dims=list(group), **kwargs) for group in groups])


def additive(
    input_dim: int, kernel: Callable[..., ZonalKernel] = Matern32, **kwargs: Any
) -> GroupSum:
    """The additive model: one `kernel` for each column, so a Fourier series on a circle each."""
    return grouped([[column] for column in range(input_dim)], kernel, **kwargs)
