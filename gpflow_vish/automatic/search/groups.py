"""The terms of a sum while it is being chosen, and the GPflow kernel that they become."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpflow_vish.feature_map import FeatureMap, InputTransform, Term
from gpflow_vish.harmonics.zonal import log_multiplicities
from gpflow_vish.kernels import FreeSpectrum, GroupSum, Pruned
from gpflow_vish.projections import Sphere


@dataclass(frozen=True, eq=False)
class Group:
    """
    One term: K columns on a sphere of their own, the harmonics in use, and their spectrum.

    Columns are scaled by `weight` beside a bias of 1. Unit vectors have no weight.
    """

    columns: tuple[int, ...]
    weight: float | None
    indices: np.ndarray  # [M, d]
    log_spectrum: np.ndarray  # The log eigenvalues of degrees 0, 1, 2 and perhaps more.
    costs: np.ndarray = field(default_factory=lambda: np.ones(1))  # Of a degree in each column.
    is_linear: bool = False

    @property
    def degrees(self) -> np.ndarray:
        return self.indices.sum(axis=1)

    @property
    def inputs(self) -> str:
        return "sphere" if self.weight is None else "euclidean"

    @property
    def variance(self) -> float:
        """The prior variance of the whole degrees up to the highest in use."""
        log_spectrum = self.extended_spectrum()
        counts = log_multiplicities(self.indices.shape[1], len(log_spectrum) - 1)
        return np.exp(log_spectrum + counts).sum()

    def extended_spectrum(self) -> np.ndarray:
        """The log eigenvalues up to the highest degree in use, continued as a falling power law."""
        known = log_degrees(len(self.log_spectrum))
        wanted = log_degrees(max(self.degrees.max(initial=0) + 1, 3))
        slope = min(np.diff(self.log_spectrum)[-1] / np.diff(known)[-1], -1)
        beyond = np.maximum(wanted - known[-1], 0)
        return np.interp(wanted, known, self.log_spectrum) + slope * beyond


class Layout(NamedTuple):
    """The columns of a search: ordinary ones, then coded categories, then any that seeds use."""

    num_ordinary: int
    num_coded: int = 0
    seeds: Sequence[Group] = ()  # Groups that are offered in every round.
    limits: Sequence[tuple[int, int]] = ()  # A column and its highest degree. 0 leaves it linear.


def log_degrees(count: int) -> np.ndarray:
    """The axis on which spectra are smooth."""
    return np.log(2 + np.arange(count))


def power_law(variance: float, exponent: float) -> np.ndarray:
    """A log spectrum with this eigenvalue at degree 1."""
    return np.log(variance) - exponent * (log_degrees(3) - np.log(3))


def linear_group(num_columns: int, most: int | None = None) -> Group:
    """Degree 1, with the radius carried back: a constant, and then each column itself."""
    indices = np.eye(num_columns + 1, dtype=int)[:most]
    return Group(tuple(range(num_columns)), 1.0, indices, np.zeros(3), is_linear=True)


def prior_variances(groups: Sequence[Group]) -> np.ndarray:
    """The eigenvalue [M] of every feature."""
    return np.exp(np.concatenate([group.extended_spectrum()[group.degrees] for group in groups]))


def split_by_group(values: np.ndarray, groups: Sequence[Group]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(group.indices) for group in groups])[:-1])


def feature_map(groups: Sequence[Group]) -> tuple[FeatureMap, np.ndarray]:
    """The map to the groups' features, and the scales that it takes."""
    terms = [Term(Sphere(g.columns, g.inputs), g.indices, int(g.is_linear)) for g in groups]
    scales = [[1.0] + [g.weight or 1.0] * (g.indices.shape[1] - 1) for g in groups]
    return FeatureMap(terms), np.concatenate(scales)


def as_kernel(
    groups: Sequence[Group], transform: InputTransform | None = None, nugget: float = 0.0
) -> Pruned:
    """The kernel whose features and eigenvalues are those of the groups."""
    terms = []
    for group in groups:
        term = FreeSpectrum(
            len(group.columns),
            spectrum=np.exp(group.extended_spectrum()),
            variance=group.variance,
            inputs=group.inputs,
            weights=group.weight or 1.0,
            radial_power=int(group.is_linear),
            active_dims=list(group.columns),
        )
        terms.append(term)
    return Pruned(GroupSum(terms), [group.indices for group in groups], transform, nugget)
