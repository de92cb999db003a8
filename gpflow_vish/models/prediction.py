"""Means and variances at any number of points, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from gpflow.base import TensorType

from gpflow_vish.arrays import Array, as_float64, column_squares, concatenate, transpose
from gpflow_vish.blas import product
from gpflow_vish.data.batch import check_matrix
from gpflow_vish.feature_map import FeatureMap
from gpflow_vish.kernels.expansion import Expansion
from gpflow_vish.models import device
from gpflow_vish.models.sums import cpu_batch_size
from gpflow_vish.parallel import in_blocks


@dataclass(frozen=True)
class Predictor:
    """
    A snapshot, in NumPy arrays, of a Gaussian over the coefficients of the features.

    Called on X [N, D], it gives the mean and the variance [N, P] of f.

    :param feature_map: the map from inputs to features.
    :param scales: the weights and biases [C] that the map takes.
    :param mean: the coefficients' mean [M, P].
    :param root: an upper triangular R [1 or P, M, M], such that their covariance is R^T R.
    :param prior: the variances of the terms [T] and of the features [M], if these leave any out.
    :param width: the number of columns that X must have.
    """

    feature_map: FeatureMap
    scales: np.ndarray
    mean: np.ndarray
    root: np.ndarray | None = None
    prior: tuple[np.ndarray, np.ndarray] | None = None
    width: int | None = None

    @classmethod
    def of(
        cls, expansion: Expansion, width: int, q_mu: TensorType, q_sqrt: TensorType | None = None
    ) -> Self:
        """
        The predictor of a variational distribution.

        :param expansion: the kernel's expansion in the features.
        :param width: the number of columns of X.
        :param q_mu: the mean [M, P] of q(u).
        :param q_sqrt: its Cholesky factors [1 or P, M, M], unless only means are wanted.
        :return: a predictor that does not follow later changes.
        """
        stddevs, variances = expansion.stddevs().numpy(), expansion.sphere_variances()
        return cls(
            expansion.feature_map(width),
            expansion.scales().numpy(),
            stddevs[:, None] * np.asarray(q_mu),
            None if q_sqrt is None else np.tril(q_sqrt).transpose(0, 2, 1) * stddevs,
            None if variances is None else (variances.numpy(), stddevs**2),
            width,
        )

    def __call__(self, X: np.ndarray, with_variance: bool = True) -> tuple[np.ndarray, ...]:
        """The mean [N, P] of f at X [N, D] and, if asked for, its variance [N, P]."""
        check_matrix(X)
        if self.width not in (None, np.shape(X)[1]):
            raise ValueError(f"X has {np.shape(X)[1]} columns, but the model has {self.width}.")
        M, parameters = self.feature_map.num_features, self.parameters(with_variance)
        gpu = device.gpu_for(len(X), M)
        size, function = cpu_batch_size(self.feature_map), partial(self._on_cpu, parameters)
        placed = device.or_on_cpu(gpu, lambda gpu: device.place(gpu, parameters), list)
        if gpu and placed:
            size, function = device.gpu_batch_size(M), partial(self._on_gpu, gpu, placed, function)
        return in_blocks(
            lambda rows: function(np.asarray(rows, float))[: 1 + with_variance], X, size
        )

    def mean_at(self, X: Array) -> Array:
        """
        The mean alone.

        :param X: inputs [N, D], as an array or a tensor.
        :return: means [N, P], of the same kind.
        """
        if isinstance(X, np.ndarray):
            return self(X, with_variance=False)[0]
        return transpose(self.feature_map(X, as_float64(self.scales))[0]) @ self.mean

    def with_mean(self, mean: np.ndarray) -> Self:
        """
        The functions that have exactly these coefficients.

        :param mean: coefficients [M, P].
        :return: a predictor with no variance.
        """
        return replace(self, mean=mean, root=None)

    def of_latents(self, columns: slice) -> Self:
        """
        The predictor for some of the P functions.

        :param columns: which of them to keep.
        :return: a new predictor.
        """
        root = self.root if self.root is None or len(self.root) == 1 else self.root[columns]
        return replace(self, mean=self.mean[:, columns], root=root)

    def draw_errors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """
        Draws of the coefficients, less their mean.

        :param count: the number of draws.
        :param rng: the source of randomness.
        :return: [M, P, count].
        """
        assert self.root is not None
        normals = rng.normal(size=(*self.mean.shape[::-1], count))
        return (self.root.swapaxes(1, 2) @ normals).swapaxes(0, 1)

    def parameters(self, with_variance: bool = True) -> tuple[np.ndarray | None, ...]:
        """
        The arguments that the function `marginals` takes after X.

        :param with_variance: whether to include those that only the variance needs.
        :return: the mean, the root and the two prior variances, or None for each that is not
            needed.
        """
        if not with_variance:
            return self.mean, None, None, None
        return self.mean, self.root, *(self.prior or (None, None))

    def _on_cpu(self, parameters: Sequence[Array], X: np.ndarray) -> tuple[Array, ...]:
        return marginals(self.feature_map, self.scales, X, *parameters)

    def _on_gpu(
        self, gpu: str, parameters: Sequence[Array], on_cpu: Callable, X: np.ndarray
    ) -> tuple[Array, ...]:
        def attempt(gpu: str) -> tuple[Array, ...]:
            padded = device.pad(X, device.gpu_batch_size(self.feature_map.num_features))
            results = device.run(gpu, marginals, self.feature_map, self.scales, padded, *parameters)
            return tuple(result[: len(X)] for result in results)

        return device.or_on_cpu(gpu, attempt, partial(on_cpu, X))


def marginals(
    feature_map: FeatureMap, scales: Array, X: Array, *parameters: Array | None
) -> tuple[Array, Array]:
    """Means and variances [N, P] for one batch, on NumPy arrays or on tensors."""
    return moments(*feature_map(X, scales), *parameters)


def moments(
    features: Array,
    amplitudes: Array,
    coefficients: Array,
    root: Array | None,
    term_variances: Array | None,
    feature_variances: Array | None,
) -> tuple[Array, Array]:
    """`marginals`, from what the feature map gave."""
    mean = transpose(product(transpose(coefficients), features))
    variance = 0 * mean
    if root is not None:
        parts: list[Array] = [sum(_squared_blocks(root[k], features)) for k in range(root.shape[0])]
        variance += transpose(concatenate([part[None] for part in parts]))
    if term_variances is not None and feature_variances is not None:
        prior = term_variances[None] @ amplitudes**2
        variance += transpose(abs(prior - feature_variances[None] @ features**2))
    return mean, variance


def _squared_blocks(upper: Array, features: Array) -> Iterator[Array]:
    """Parts [N] of the squared length of `upper @ features`, skipping most of the zero triangle."""
    M = upper.shape[0]
    size = max(-(-M // 6), 40)
    for start in range(0, M, size):
        yield column_squares(product(upper[start : start + size, start:], features[start:]))
