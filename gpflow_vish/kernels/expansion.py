"""A kernel's Karhunen-Loève expansion in a chosen set of harmonics."""

from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorType

from gpflow_vish.arrays import as_float64, column_squares, flatten_rows
from gpflow_vish.checks import check_positive
from gpflow_vish.feature_map import FeatureMap, InputTransform, Term
from gpflow_vish.harmonics.indices import check_count, check_indices
from gpflow_vish.kernels.finite import FINITE_TERMS
from gpflow_vish.kernels.zonal import ZonalKernel
from gpflow_vish.projections import Sphere


class HarmonicSet(gpflow.Module):
    """Which harmonics each term of a sum uses. It is a variable, so that checkpoints keep it."""

    def __init__(self, indices: Sequence[np.ndarray], terms: Sequence[ZonalKernel]) -> None:
        super().__init__()
        if len(indices) != len(terms):
            raise ValueError(f"The kernel has {len(terms)} terms, but indices has {len(indices)}.")
        self.ambient_dims = tuple(term.ambient_dim for term in terms)
        self.size = sum(len(index) for index in indices)
        check_count(self.size)
        if self.size == 0:
            raise ValueError("There must be at least one harmonic.")
        # Each row is a term's position, then an index padded with zeros.
        rows = [
            np.pad(
                np.insert(check_indices(index, dim), 0, position, axis=1),
                [(0, 0), (0, max(self.ambient_dims) - dim)],
            )
            for position, (index, dim) in enumerate(zip(indices, self.ambient_dims, strict=True))
        ]
        # TensorFlow keeps int32 variables on the host, where XLA on a GPU cannot read them.
        self.table = tf.Variable(np.concatenate(rows), dtype=tf.int64, trainable=False)

    def read(self) -> np.ndarray:
        """The table's value now. A traced function keeps the value that it was traced with."""
        with tf.init_scope():
            return self.table.numpy().astype(np.int32)

    def guard(self, values: tf.Tensor, table: np.ndarray) -> tf.Tensor:
        """`values`, provided that the harmonics are still `table` when a traced function runs."""
        if tf.executing_eagerly():
            return values
        unchanged = tf.reduce_all(tf.cast(self.table, tf.int32) == table)
        message = "Other harmonics were restored after this function was traced. Trace it again."
        tf.debugging.Assert(unchanged, [message])
        return values * tf.where(unchanged, as_float64(1), np.nan)  # XLA drops assertions.

    @property
    def indices(self) -> list[np.ndarray]:
        """The harmonics [M_t, d_t] of each term."""
        return _split(self.read(), self.ambient_dims)


def _split(table: np.ndarray, ambient_dims: Sequence[int]) -> list[np.ndarray]:
    return [table[table[:, 0] == term, 1 : 1 + dim] for term, dim in enumerate(ambient_dims)]


@lru_cache(maxsize=16)
def _feature_map(
    table: bytes, ambient_dims: tuple[int, ...], terms: tuple[tuple[Sphere, int], ...]
) -> FeatureMap:
    indices = _split(
        np.frombuffer(table, np.int32).reshape(-1, 1 + max(ambient_dims)), ambient_dims
    )
    return FeatureMap(
        [Term(sphere, index, power) for (sphere, power), index in zip(terms, indices, strict=True)]
    )


class Expansion:
    """
    f(x) = sum_m sqrt(lambda_m) r^p phi_m(z) u_m + what is left out, with independent unit normal u.

    It reads the kernel's parameters on each call, so gradients reach them.
    """

    def __init__(self, kernel: gpflow.kernels.Kernel, harmonics: HarmonicSet) -> None:
        self.kernel, self.terms = kernel, zonal_terms(kernel)
        self._ambient_dims = tuple(term.ambient_dim for term in self.terms)
        if self._ambient_dims != tuple(harmonics.ambient_dims):
            raise ValueError(
                "The features fit a kernel whose terms have ambient dimensions "
                f"{list(harmonics.ambient_dims)}, but this kernel's have "
                f"{list(self._ambient_dims)}. Build the features from the model's kernel."
            )
        self._harmonics, self._table = harmonics, harmonics.read()
        self.term_of, self.degrees = self._table[:, 0], self._table[:, 1:].sum(axis=1)  # [M]
        self._max_degrees = np.zeros(len(self.terms), int)
        np.maximum.at(self._max_degrees, self.term_of, self.degrees)
        for term, degree in zip(self.terms, self._max_degrees, strict=True):
            check_degree(term, degree)
        if isinstance(kernel, Pruned) and not np.array_equal(kernel.harmonics.read(), self._table):
            raise ValueError("A Pruned kernel needs features with exactly its own harmonics.")

    @property
    def dtype(self) -> tf.DType:
        """The kernel's float type."""
        return self.terms[0].variance.dtype

    @property
    def nugget(self) -> float:
        """The variance that each row has on its own."""
        return self.kernel.nugget if isinstance(self.kernel, Pruned) else 0.0

    def feature_map(self, width: int | None) -> FeatureMap:
        """The map to r^p phi(z), for an X that is `width` columns wide."""
        transform = self.kernel.transform if isinstance(self.kernel, Pruned) else None
        if transform is not None and width not in (None, transform.input_width):
            raise ValueError(
                f"X has {width} columns, but the kernel takes {transform.input_width}."
            )
        width = width if transform is None else transform.width
        terms = tuple((term.sphere_of(width), term.radial_power) for term in self.terms)
        return _feature_map(self._table.tobytes(), self._ambient_dims, terms).after(transform)

    def scales(self) -> tf.Tensor:
        """The weights and biases [C] that the feature map takes."""
        return tf.concat([term.projection.scales() for term in self.terms], 0)

    def stddevs(self) -> tf.Tensor:
        """sqrt(lambda) [M], in float64."""
        pairs = zip(self.terms, self._max_degrees.tolist(), strict=True)
        spectra = tf.concat([term.log_eigenvalues(degree) for term, degree in pairs], 0)
        starts = np.cumsum(self._max_degrees + 1) - self._max_degrees - 1
        stddevs = self._harmonics.guard(tf.exp(spectra / 2), self._table)
        return tf.gather(stddevs, starts[self.term_of] + self.degrees)

    def sphere_variances(self) -> tf.Tensor | None:
        """Each term's prior variance [T] at radius 1, or None if the features leave nothing out."""
        if isinstance(self.kernel, Pruned):
            return None
        counts = np.bincount(self.term_of, minlength=len(self.terms))
        if all(term.is_spanned_by(n) for term, n in zip(self.terms, counts, strict=True)):
            return None
        return tf.stack([term.sphere_variance() for term in self.terms])

    def unscaled(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """r^p phi(z) [M, N] and each term's r^p [T, N] for X [N, D], in float64."""
        return self.feature_map(X.shape[-1])(as_float64(X), self.scales())

    @tf.autograph.experimental.do_not_convert
    def __call__(self, X: TensorType) -> tf.Tensor:
        """sqrt(lambda) r^p phi(z) [M, batch..., N] for X [batch..., N, D]: this is Kuf."""
        X = as_float64(X)
        features, _ = self.unscaled(flatten_rows(X))
        features = tf.cast(features * self.stddevs()[:, None], self.dtype)
        if X.shape.rank == 2:
            return features
        return tf.reshape(features, tf.concat([[len(self.degrees)], tf.shape(X)[:-1]], 0))


class Pruned(gpflow.kernels.Kernel):
    """
    The part of a zonal kernel, or of a sum of them, that lies in a chosen set of harmonics.

    Its features leave no prior variance out, so the bound has no trace term and cannot collapse.

    :param kernel: a zonal kernel, or a sum of them.
    :param indices: the harmonics [M_t, d_t] to keep, for each term.
    :param transform: a fixed map from the columns of X to those that `kernel` reads, as
        `vish.training.choose_kernel` chooses it.
    :param nugget: the fixed variance of an independent value at each row, as in GPflow's `White`.
        It lets counts vary more than a Poisson's. Function samples leave it out.
    """

    def __init__(
        self,
        kernel: gpflow.kernels.Kernel,
        indices: Sequence[np.ndarray],
        transform: InputTransform | None = None,
        nugget: float = 0.0,
    ) -> None:
        super().__init__()
        check_positive("nugget", nugget or 1)
        self.kernel, self.nugget = kernel, float(nugget)
        self.harmonics = HarmonicSet(indices, zonal_terms(kernel))
        self._holder = SimpleNamespace(transform=transform)  # TensorFlow would wrap its parts.

    @property
    def transform(self) -> InputTransform | None:
        """The map that X goes through first, if any."""
        return self._holder.transform

    def K(self, X: TensorType, X2: TensorType | None = None) -> tf.Tensor:
        expansion = Expansion(self, self.harmonics)
        features = expansion(X)
        if X2 is None:
            covariance = tf.einsum("m...i,m...j->...ij", features, features)
            return tf.linalg.set_diag(covariance, tf.linalg.diag_part(covariance) + self.nugget)
        return tf.tensordot(features, expansion(X2), [[0], [0]])

    def K_diag(self, X: TensorType) -> tf.Tensor:
        return column_squares(Expansion(self, self.harmonics)(X)) + self.nugget


_INSTEAD = {
    gpflow.kernels.White: "White noise belongs in the likelihood.",
    Pruned: "Prune the whole sum, not one of its terms.",
}


def zonal_terms(kernel: gpflow.kernels.Kernel) -> list[ZonalKernel]:
    """The zonal kernels that `kernel` is the sum of."""
    terms = _summands(kernel.kernel if isinstance(kernel, Pruned) else kernel)
    width = next((t.input_dim for t in terms if getattr(t, "reads_all_columns", False)), None)
    return [t if isinstance(t, ZonalKernel) else FINITE_TERMS[type(t)](t, width) for t in terms]


def _summands(kernel: gpflow.kernels.Kernel) -> list[gpflow.kernels.Kernel]:
    if isinstance(kernel, ZonalKernel) or type(kernel) in FINITE_TERMS:
        return [kernel]
    if isinstance(kernel, gpflow.kernels.Sum):
        return [term for part in kernel.kernels for term in _summands(part)]
    raise TypeError(
        "Spherical harmonic features fit the zonal kernels in gpflow_vish.kernels, GPflow's Linear "
        f"and Constant, and sums of them, not {type(kernel).__module__}.{type(kernel).__name__}. "
        + _INSTEAD.get(type(kernel), "")
    )


def check_degree(term: ZonalKernel, degree: int) -> None:
    if term.is_truncated and degree > term.max_degree:
        raise ValueError(
            f"The features reach degree {degree}, but the kernel has max_degree={term.max_degree}. "
            "Raise the kernel's, or lower the features'."
        )
