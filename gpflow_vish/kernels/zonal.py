"""The base class of kernels that have spherical harmonics as their eigenfunctions."""

import inspect
from abc import abstractmethod

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorData, TensorType
from gpflow.kernels.base import ActiveDims
from gpflow.utilities import positive

from gpflow_vish.arrays import as_float64
from gpflow_vish.checks import check_integer, check_positive
from gpflow_vish.harmonics.indices import MAX_DEGREE, highest_degree, num_harmonics
from gpflow_vish.harmonics.zonal import log_multiplicities, zonal_polynomials
from gpflow_vish.projections import Projection, Sphere, Spheres

_UNSLICED_HINT = (
    " Code that calls kernel.K directly skips active_dims: give it a GroupSum of the terms."
)


def default_degree(ambient_dim: int) -> int:
    """About as many features as a large SVGP has points, and degree 2 wherever it is affordable."""
    if num_harmonics(ambient_dim, 2) <= 2000:
        return int(np.clip(highest_degree(ambient_dim, 700), 2, 32))
    return 1


def positive_scalar(name: str, value: TensorData) -> gpflow.Parameter:
    if np.size(value) != 1:
        raise ValueError(f"{name} must be one number. To scale each input, set weights.")
    check_positive(name, value)
    return gpflow.Parameter(
        np.reshape(value, ()), transform=positive(), dtype=gpflow.default_float()
    )


def _spell_out_arguments(cls: type) -> None:
    """Put the parent's arguments in the place of `**kwargs`, for `help()` and for completion."""
    parent = cls.__mro__[1]
    inherited = inspect.getdoc(parent) or ""
    if "__init__" in vars(cls):
        signature = inspect.signature(vars(cls)["__init__"])
        *own, last = signature.parameters.values()
        if last.kind is not last.VAR_KEYWORD:
            return
        passed_on = inspect.signature(parent.__init__).parameters.values()  # type: ignore[misc]
        own += [
            p for p in passed_on if p.kind is p.KEYWORD_ONLY and p.name not in signature.parameters
        ]
        vars(cls)["__init__"].__signature__ = signature.replace(parameters=own)
    own_text = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = f"{own_text}\n\n:param{inherited.partition(':param')[2]}"


class ZonalKernel(gpflow.kernels.Kernel):
    """
    k(x, x') = (r r')^p s(z . z'), where x is lifted to a vector of length r and direction z.

    Subclasses give the spectrum of s. Their signatures and docstrings inherit these arguments.

    :param input_dim: the number of columns that the kernel acts on, after `active_dims`.
    :param max_degree: the highest degree of harmonics, inclusive. The default suits `input_dim`.
    :param variance: s(1), the prior variance on the sphere.
    :param inputs: "euclidean"; "sphere" for unit vectors; "latlon" for latitude and longitude in
        degrees; or "periodic" for one column with a `period`. Others may follow the last two.
    :param weights: the initial factor of each ordinary column: an inverse lengthscale.
    :param centre: the value of each ordinary column that is taken as zero. It is not trained.
    :param bias: the initial value of the extra coordinate of Euclidean inputs.
    :param period: after how much the first column repeats, if `inputs` is "periodic".
    :param radial_power: p. With 1 predictions extrapolate linearly, and with 0 they level off.
    :param active_dims: the columns of X that the kernel reads, as in GPflow. By default, all.
    :param name: the name of the module.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _spell_out_arguments(cls)

    def __init__(
        self,
        input_dim: int,
        max_degree: int | None = None,
        *,
        variance: TensorData = 1.0,
        inputs: str = "euclidean",
        weights: TensorData = 1.0,
        centre: TensorData = 0.0,
        bias: TensorData = 1.0,
        period: float | None = None,
        radial_power: int = 1,
        active_dims: ActiveDims | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(active_dims=active_dims, name=name)
        self.projection = Projection(input_dim, inputs, weights, bias, centre, period)
        self.variance = positive_scalar("variance", variance)
        self.radial_power = check_integer("radial_power", radial_power, 0, 2)
        if max_degree is None:
            max_degree = default_degree(self.ambient_dim)
        self.max_degree = check_integer("max_degree", max_degree, 0, MAX_DEGREE)
        self._log_multiplicities = log_multiplicities(self.ambient_dim, self.max_degree)
        if not isinstance(self.active_dims, slice) and len(self.active_dims) != input_dim:
            raise ValueError(f"active_dims is {active_dims}, but input_dim is {input_dim}.")

    @property
    def input_dim(self) -> int:
        return self.projection.input_dim

    @property
    def ambient_dim(self) -> int:
        return self.projection.ambient_dim

    @property
    def reads_all_columns(self) -> bool:
        """Whether the kernel has no `active_dims`."""
        return isinstance(self.active_dims, slice) and self.active_dims == slice(None)

    @property
    def is_truncated(self) -> bool:
        """Whether the kernel has no variance above `max_degree`."""
        return True

    def degrees(self, max_degree: int) -> np.ndarray:
        """
        The degrees whose eigenvalue is not zero.

        :param max_degree: the highest degree to consider.
        :return: those degrees, in rising order.
        """
        return np.arange(max_degree + 1)

    def is_spanned_by(self, num_features: int) -> bool:
        """
        Whether so many harmonics must be all that the kernel has.

        :param num_features: a number of distinct harmonics.
        :return: True if they leave no variance out.
        """
        return self.is_truncated and num_features == num_harmonics(
            self.ambient_dim, self.max_degree
        )

    @abstractmethod
    def _log_spectrum(self, max_degree: int) -> tf.Tensor:
        """The log eigenvalues [max_degree + 1] in float64, up to a constant if truncated."""

    def log_eigenvalues(self, max_degree: int | None = None) -> tf.Tensor:
        """
        The log of the prior variance of one harmonic of each degree from 0.

        :param max_degree: the highest degree L. By default, the kernel's.
        :return: [L + 1], in float64.
        """
        max_degree = self.max_degree if max_degree is None else max_degree
        if not self.is_truncated:
            return tf.math.log(as_float64(self.variance)) + self._log_spectrum(max_degree)
        spectrum = self._log_spectrum(self.max_degree)
        log_total = tf.reduce_logsumexp(spectrum + self._log_multiplicities)
        return (tf.math.log(self.sphere_variance()) + spectrum - log_total)[: max_degree + 1]

    def eigenvalues(self, max_degree: int | None = None) -> tf.Tensor:
        """
        The prior variance of one harmonic of each degree from 0.

        :param max_degree: the highest degree L. By default, the kernel's.
        :return: [L + 1], in float64.
        """
        return tf.exp(self.log_eigenvalues(max_degree))

    def variance_by_degree(self) -> tf.Tensor:
        """The prior variance [max_degree + 1] of all harmonics of each degree together."""
        return tf.exp(self.log_eigenvalues() + self._log_multiplicities)

    def sphere_variance(self) -> tf.Tensor:
        """s(1), in float64."""
        return as_float64(self.variance)

    def on_sphere(self, cosine: tf.Tensor) -> tf.Tensor:
        """
        The kernel on the sphere.

        :param cosine: cosines of the angles between points, of any shape.
        :return: s(cosine), in float64.
        """
        polynomials = zonal_polynomials(cosine, self.ambient_dim, self.max_degree)
        variances = tf.unstack(self.variance_by_degree(), self.max_degree + 1)
        return sum(v * polynomial for v, polynomial in zip(variances, polynomials, strict=True))

    def sphere_of(self, width: int | None) -> Sphere:
        """
        The kernel's place in a table.

        :param width: the number of columns of X, or None if that is unknown.
        :return: the columns that it reads, and how they reach its sphere.
        """
        dims = self.active_dims
        if width is None:  # Unknown while tracing: assume the narrowest X that would do.
            width = _narrowest_width(dims, self.input_dim)
        if not isinstance(dims, slice) and not np.all((-width <= dims) & (dims < width)):
            raise ValueError(f"X has {width} columns, too few for active_dims={dims.tolist()}.")
        columns = np.arange(width)[dims]
        self._check_width(len(columns))
        return self.projection.sphere(columns.tolist())

    def project(self, X: TensorType) -> tuple[tf.Tensor, tf.Tensor]:
        """
        Take inputs to the sphere.

        :param X: inputs [batch..., D], already sliced by `active_dims`.
        :return: points z [batch..., d] and radii r [batch...], in float64.
        """
        X = as_float64(X)
        self._check_width(X.shape[-1])
        spheres = Spheres([self.projection.sphere(range(self.input_dim))])
        points, radii = spheres(tf.reshape(X, [-1, self.input_dim]), self.projection.scales())
        batch = tf.shape(X)[:-1]
        points = tf.reshape(tf.transpose(points), tf.concat([batch, [self.ambient_dim]], 0))
        return points, tf.reshape(radii, batch)

    def K(self, X: TensorType, X2: TensorType | None = None) -> tf.Tensor:
        z, r = self.project(X)
        if X2 is None:
            cosine = tf.matmul(z, z, transpose_b=True)
            cosine = tf.linalg.set_diag(cosine, tf.ones_like(r))  # Exact, for shapes with a cusp.
            r, r2 = r[..., :, None], r[..., None, :]
        else:
            z2, r2 = self.project(X2)
            cosine = tf.tensordot(z, z2, [[-1], [-1]])
            r = tf.reshape(r, tf.concat([tf.shape(r), tf.ones_like(tf.shape(r2))], 0))
        covariance = self.on_sphere(cosine)
        if self.radial_power:
            covariance = covariance * r**self.radial_power * r2**self.radial_power
        return tf.cast(covariance, self.variance.dtype)

    def K_diag(self, X: TensorType) -> tf.Tensor:
        _, r = self.project(X)
        return tf.cast(self.sphere_variance() * r ** (2 * self.radial_power), self.variance.dtype)

    def _check_width(self, width: int | None) -> None:
        if width not in (None, self.input_dim):
            hint = "" if self.reads_all_columns else _UNSLICED_HINT
            raise ValueError(
                f"The kernel has input_dim={self.input_dim}, but X gives it {width} columns.{hint}"
            )


def _narrowest_width(dims: slice | np.ndarray, input_dim: int) -> int:
    if isinstance(dims, slice):
        first, last = dims.start or 0, dims.stop or (dims.start or 0) + input_dim * (dims.step or 1)
    else:
        first, last = dims.min(), dims.max() + 1
    if first < 0 or last < 0:
        raise ValueError("Negative active_dims need an X whose number of columns is known.")
    return int(last)
