"""Steps that improve one part of a candidate, and leave its structure as it is."""

import numpy as np

from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.families import Gaussian, Labels, Sites
from gpflow_vish.automatic.search.spectrum import NoiseLimits, tune
from gpflow_vish.automatic.settings import MIN_NOISE, Settings
from gpflow_vish.models import Sums


def some_rows(candidate: Candidate, count: int) -> np.ndarray:
    """
    Rows from all along the order, which itself is random. Fewer are always a prefix of more.

    Each step so sees the rows that the last one saw, and parameters do not wander with the sample.
    """
    N = candidate.rows.num_rows
    stride = int(N * (np.sqrt(5) - 1) / 2)
    while np.gcd(stride, N) > 1:
        stride += 1
    return N - 1 - np.arange(min(count, N)) * stride % N


def search_rows(candidate: Candidate, num_features: int, settings: Settings) -> np.ndarray:
    """The rows on which to choose or tune this many features."""
    cost = candidate.noise.shape[1] * num_features * (num_features + 150 * candidate.num_neighbors)
    limits = 25 * num_features, 15_000 + 100 * num_features
    return some_rows(candidate, int(np.clip(settings.round_cost / cost, *limits)))


def variance_rows(candidate: Candidate, settings: Settings) -> int:
    """How many rows' leave-one-out errors can be afforded, to see how the variance changes."""
    affordable = 3000 + int(settings.round_cost / 3 / len(candidate.harmonics.mean) ** 2)
    return min(candidate.rows.num_rows, settings.variance_rows, affordable)


def noise_limits(candidate: Candidate) -> NoiseLimits:
    """Of a common factor for all variances but the harmonics'. Sites' variances are known."""
    return (MIN_NOISE / candidate.nugget, np.inf) if candidate.family.is_gaussian else (1.0, 1.0)


def with_spectra(candidate: Candidate, sums: list[Sums], steps: int = 2) -> Candidate:
    """With the spectra and that factor tuned on these sums, and the coefficients solved for."""
    problems = candidate.problems(sums)
    groups, noise = tune(candidate.groups, problems, 1.0, noise_limits(candidate), steps)
    return candidate.but(groups=groups).conditioned(sums, noise).times(noise)


def retuned(candidate: Candidate, settings: Settings) -> Candidate:
    """`with_spectra`, on some of the rows."""
    size = sum(len(group.indices) for group in candidate.groups)
    return with_spectra(candidate, candidate.sums(search_rows(candidate, size, settings)))


def with_new_sites(candidate: Candidate, most: int | None = None, damps: bool = True) -> Candidate:
    """One sweep of expectation propagation, over all the rows at once or over `some_rows`."""
    family = candidate.family
    if family.is_gaussian:
        return candidate
    is_partial = most is not None and most < candidate.rows.num_rows
    rows = some_rows(candidate, most or 0) if is_partial else candidate.all_rows
    new = family.sites(candidate.rows.rows(rows), *candidate.cavities(rows)[:3])
    values, variances = (array.copy() for array in candidate.sites)
    # Neighbours' sites move against each other. Those of separable classes would all go flat.
    if damps and (candidate.remainder or isinstance(family, Labels)):
        new = family.damped(Sites(values[rows], variances[rows]), new)
    values[rows], variances[rows] = new
    return candidate.but(sites=Sites(values, variances))


def left_out_loss(candidate: Candidate) -> float:
    """The mean leave-one-out loss of some rows."""
    rows = some_rows(candidate, 5000)
    return candidate.family.losses(candidate.rows.rows(rows), *candidate.cavities(rows)[:3]).mean()


def converged(candidate: Candidate, settings: Settings, min_sweeps: int = 3) -> Candidate:
    """
    Sweeps of the sites, each followed by new spectra, while the leave-one-out loss falls.

    A small table can afford more of them, and needs more: its classes may be nearly separable.
    """
    if candidate.family.is_gaussian:
        return candidate
    best, least = candidate, np.inf
    for sweep in range(np.clip(settings.sweep_cost // candidate.sites.values.size, min_sweeps, 8)):
        # With no remainder, only the sites of the rows that tune the spectra matter.
        most = len(search_rows(candidate, len(candidate.harmonics.mean), settings))
        candidate = retuned(
            with_new_sites(candidate, None if candidate.remainder else most), settings
        )
        loss = left_out_loss(candidate)
        if sweep >= min_sweeps and loss > least - abs(least) / 300:
            return candidate if loss < least else best
        best, least = candidate, loss
    return best


def with_levels(candidate: Candidate, settings: Settings) -> Candidate:
    """With a noise level for each target, if theirs differ more than fourfold."""
    P = candidate.rows.Y.shape[1]
    if not (candidate.family.is_gaussian and 1 < P <= settings.max_separate_targets):
        return candidate
    rows = some_rows(candidate, 5000)
    squares, variances = Gaussian().errors(candidate.rows.rows(rows), *candidate.cavities(rows)[:3])
    levels = candidate.levels * np.mean(squares / variances, axis=0) + MIN_NOISE / candidate.nugget
    levels = levels if levels.max() > 4 * levels.min() else levels.mean(keepdims=True)
    return candidate.times(levels.min()).but(levels=levels / levels.min())


def with_held_out(candidate: Candidate, rows: DistinctRows) -> Candidate:
    """The same model of all the rows, which are the held-out ones and then its own."""
    rows, family = candidate.guided(rows), candidate.family
    added = rows.rows(slice(rows.num_rows - candidate.rows.num_rows))
    sites = (
        family.sites(added, *candidate.predict(added.X)[:3]) if added.num_rows else candidate.sites
    )
    joined = (
        np.vstack(pair)[-rows.num_rows :] for pair in zip(sites, candidate.sites, strict=True)
    )
    return candidate.but(rows=rows, sites=Sites(*joined)).reindexed()
