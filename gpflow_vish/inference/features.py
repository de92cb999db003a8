"""The inducing variables."""

from collections.abc import Sequence

import gpflow
import numpy as np

from gpflow_vish.checks import check_integer
from gpflow_vish.harmonics.indices import MAX_DEGREE, check_count, harmonic_indices, multiplicity
from gpflow_vish.kernels.expansion import Expansion, HarmonicSet, Pruned, check_degree, zonal_terms
from gpflow_vish.kernels.zonal import ZonalKernel


class SphericalHarmonicFeatures(gpflow.inducing_variables.InducingVariables):
    """
    Inducing variables that are the coefficients of spherical harmonics.

    Each is scaled to unit prior variance, so Kuu is the identity and Kuf is sqrt(lambda) r phi(z).
    GPflow's initial q is then the prior, whether the model is whitened or not.

    :param kernel: a zonal kernel or a sum of them. The features keep no reference to it.
    :param max_degree: the highest degree, inclusive. By default, all of the kernel's degrees.
    :param indices: in place of whole degrees, the harmonics [M_t, d_t] to use for each term.
    """

    def __init__(
        self,
        kernel: gpflow.kernels.Kernel,
        max_degree: int | None = None,
        *,
        indices: Sequence[np.ndarray] | None = None,
    ) -> None:
        super().__init__()
        terms = zonal_terms(kernel)
        if (max_degree is not None) + (indices is not None) + isinstance(kernel, Pruned) > 1:
            raise ValueError("Give only one of max_degree, indices and a Pruned kernel.")
        if isinstance(kernel, Pruned):
            self.harmonics = kernel.harmonics
        else:
            indices = _whole_degrees(terms, max_degree) if indices is None else indices
            self.harmonics = HarmonicSet(indices, terms)
        self.expansion(kernel)  # Refuses harmonics that the kernel does not have.
        # With active_dims alone, X may have any number of further columns.
        widths = [t.input_dim for t in terms if repr(t.active_dims) == repr(slice(None))]
        self._input_dim = widths[0] if widths else None

    @property
    def num_inducing(self) -> int:
        return self.harmonics.size

    @property
    def shape(self) -> tuple[int, int | None, int]:
        return (self.num_inducing, self._input_dim, 1)

    def expansion(self, kernel: gpflow.kernels.Kernel) -> Expansion:
        """The expansion of `kernel` in these harmonics."""
        return Expansion(kernel, self.harmonics)


def _whole_degrees(terms: Sequence[ZonalKernel], max_degree: int | None) -> list[np.ndarray]:
    limits = [term.max_degree for term in terms]
    if max_degree is not None:
        check_integer("max_degree", max_degree, 0, MAX_DEGREE)
        limits = [min(t.max_degree, max_degree) if t.is_truncated else max_degree for t in terms]
        if max(limits) < max_degree:
            check_degree(terms[np.argmax(limits)], max_degree)
    degrees = [(t.ambient_dim, t.degrees(n).tolist()) for t, n in zip(terms, limits, strict=True)]
    check_count(sum(multiplicity(dim, degree) for dim, used in degrees for degree in used))
    return [harmonic_indices(dim, used) for dim, used in degrees]
