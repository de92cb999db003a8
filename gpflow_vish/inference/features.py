"""The inducing variables."""

from collections.abc import Sequence
from itertools import chain
from typing import NoReturn

import gpflow
import numpy as np

from gpflow_vish.checks import check_integer
from gpflow_vish.harmonics.indices import MAX_DEGREE, check_count, harmonic_indices, multiplicity
from gpflow_vish.kernels.expansion import Expansion, HarmonicSet, Pruned, check_degree, zonal_terms
from gpflow_vish.kernels.zonal import ZonalKernel

MULTI_OUTPUT_KERNELS = (
    gpflow.kernels.SharedIndependent,
    gpflow.kernels.SeparateIndependent,
    gpflow.kernels.LinearCoregionalization,
)


class SphericalHarmonicFeatures(gpflow.inducing_variables.InducingVariables):
    """
    Inducing variables that are the coefficients of spherical harmonics.

    Each is scaled to unit prior variance, so Kuu is the identity and Kuf is sqrt(lambda) r phi(z).
    GPflow's initial q is then the prior, whether the model is whitened or not.

    :param kernel: a zonal kernel, a sum of them, or a multi-output kernel whose latent GPs are to
        share the features. The features keep no reference to it.
    :param max_degree: the highest degree, inclusive. By default, all of the kernel's degrees.
    :param indices: in place of whole degrees, the harmonics [M_t, d_t] to use for each term.

    >>> import gpflow_vish as vish
    >>> kernel = vish.kernels.Matern32(input_dim=2, max_degree=4)
    >>> features = vish.SphericalHarmonicFeatures(kernel)
    >>> model = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), features)
    >>> features.num_inducing
    25
    """

    def __init__(
        self,
        kernel: gpflow.kernels.Kernel,
        max_degree: int | None = None,
        *,
        indices: Sequence[np.ndarray] | None = None,
    ) -> None:
        super().__init__()
        latents = latent_kernels(kernel)
        terms = [zonal_terms(latent) for latent in latents]
        pruned = [latent for latent in latents if isinstance(latent, Pruned)]
        if (max_degree is not None) + (indices is not None) + bool(pruned) > 1:
            raise ValueError("Give only one of max_degree, indices and a Pruned kernel.")
        if pruned:
            self.harmonics = pruned[0].harmonics
        else:
            indices = _whole_degrees(terms, max_degree) if indices is None else indices
            self.harmonics = HarmonicSet(indices, terms[0])
        for latent in latents:
            self.expansion(latent)  # Refuses harmonics that the kernel does not have.
        # With active_dims alone, X may have any number of further columns.
        widths = [t.input_dim for t in chain(*terms) if t.reads_all_columns]
        self._input_dim = widths[0] if widths else None

    @property
    def num_inducing(self) -> int:
        return self.harmonics.size

    @property
    def shape(self) -> tuple[int, int | None, int]:
        return (self.num_inducing, self._input_dim, 1)

    @property
    def Z(self) -> NoReturn:
        """Harmonics have no locations. This explains so to code written for inducing points."""
        raise AttributeError(
            "Spherical harmonic features have no locations Z. Use gpflow.covariances.Kuf for their "
            "covariances, and gpflow_vish.sample_posterior for function samples."
        )

    def expansion(self, kernel: gpflow.kernels.Kernel) -> Expansion:
        """
        The expansion of a kernel in these harmonics.

        :param kernel: the kernel that the features were built for, or one of the same structure.
        :return: a function from X [N, D] to Kuf [M, N], which follows the kernel's parameters.
        """
        return Expansion(kernel, self.harmonics)


def latent_kernels(kernel: gpflow.kernels.Kernel) -> Sequence[gpflow.kernels.Kernel]:
    """The kernels of the independent latent GPs. A single one serves any number of them."""
    return kernel.latent_kernels if isinstance(kernel, MULTI_OUTPUT_KERNELS) else [kernel]


def _whole_degrees(
    latents: Sequence[Sequence[ZonalKernel]], max_degree: int | None
) -> list[np.ndarray]:
    """For each term, the harmonics that suit it in every latent GP."""
    if len({tuple(term.ambient_dim for term in terms) for terms in latents}) > 1:
        raise ValueError(
            "Latent kernels of different dimensions cannot share features. Give each its own, in "
            "gpflow.inducing_variables.SeparateIndependentInducingVariables."
        )
    by_term = list(zip(*latents, strict=True))
    limits = [min(_degree_limit(term, max_degree) for term in terms) for terms in by_term]
    if max_degree is not None and max(limits) < max_degree:
        for term in by_term[np.argmax(limits)]:
            check_degree(term, max_degree)
    degrees = [
        (terms[0].ambient_dim, sorted({n for term in terms for n in term.degrees(limit).tolist()}))
        for terms, limit in zip(by_term, limits, strict=True)
    ]
    check_count(sum(multiplicity(dim, degree) for dim, used in degrees for degree in used))
    return [harmonic_indices(dim, used) for dim, used in degrees]


def _degree_limit(term: ZonalKernel, max_degree: int | None) -> int:
    if max_degree is None:
        return term.max_degree
    check_integer("max_degree", max_degree, 0, MAX_DEGREE)
    return min(term.max_degree, max_degree) if term.is_truncated else max_degree
