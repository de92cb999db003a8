"""Sums of zonal kernels over groups of columns, each on a sphere of its own."""

from collections.abc import Callable, Sequence
from typing import Any

import gpflow
import tensorflow as tf
from gpflow.base import TensorType

from gpflow_vish.kernels.spectral import Matern32
from gpflow_vish.kernels.zonal import ZonalKernel


class GroupSum(gpflow.kernels.Sum):
    """
    A `gpflow.kernels.Sum` whose `K` and `K_diag` also respect each term's `active_dims`.

    :param kernels: the terms to add.
    :param name: the name of the module.
    """

    def K(self, X: TensorType, X2: TensorType | None = None) -> tf.Tensor:
        return self(X, X2)

    def K_diag(self, X: TensorType) -> tf.Tensor:
        return self(X, full_cov=False)


def grouped(
    groups: Sequence[Sequence[int]], kernel: Callable[..., ZonalKernel] = Matern32, **kwargs: Any
) -> GroupSum:
    """
    A sum with one zonal kernel for each group of columns. Small groups afford high degrees.

    :param groups: the positions of the columns in each group. Groups may overlap.
    :param kernel: the class of each term.
    :param kwargs: arguments for every term, such as `max_degree`.
    :return: the sum, whose terms share a variance of 1.

    >>> len(grouped([[0, 1], [1, 2]], max_degree=6).kernels)
    2
    """
    if len(groups) == 0:
        raise ValueError("groups must hold at least one group of columns.")
    kwargs.setdefault("variance", 1 / len(groups))
    return GroupSum([kernel(len(group), active_dims=list(group), **kwargs) for group in groups])


def additive(
    input_dim: int, kernel: Callable[..., ZonalKernel] = Matern32, **kwargs: Any
) -> GroupSum:
    """
    The additive model: a sum with one zonal kernel, which is a Fourier series, for each column.

    :param input_dim: the number of columns.
    :param kernel: the class of each term.
    :param kwargs: arguments for every term, such as `max_degree`.
    :return: the sum, whose terms share a variance of 1.
    """
    return grouped([[column] for column in range(input_dim)], kernel, **kwargs)
