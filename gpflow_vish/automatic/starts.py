"""The candidates from which a choice starts. None of these needs held-out rows."""

from dataclasses import replace

import numpy as np

from gpflow_vish.automatic import steps
from gpflow_vish.automatic.calibration import search_variance
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.families import Family, Gaussian
from gpflow_vish.automatic.metric import Metric
from gpflow_vish.automatic.search.groups import Group, Layout
from gpflow_vish.automatic.search.spectrum import Fit
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.data import Batch

_MAX_LATENT_VARIANCE = 50.0
"""Of a first remainder for log odds or log rates. More would only slow the sweeps."""


def harmonics_alone(
    family: Family, rows: DistinctRows, groups: list[Group], metric: Metric
) -> Candidate:
    """A model with these features and no remainder."""
    settings, nothing = metric.settings, Fit.zero(rows.Y.shape[1]).predictor
    sites, nugget = family.first_sites(rows), float(np.clip(0.3, *family.nugget_limits))
    candidate = Candidate(family, rows, sites, groups, nothing, nugget, np.ones(1))
    for _ in range(2):
        candidate = steps.with_levels(steps.retuned(candidate, settings), settings)
        candidate = metric.tuned(steps.converged(candidate, settings, min_sweeps=2), steps=3)
    return steps.retuned(candidate, settings)


def with_remainder(candidate: Candidate, metric: Metric) -> Candidate:
    """
    With its first remainder.

    Sites echo the model that they came from, and would hide most of what a remainder can add. So
    for labels and counts, the metric comes from a regression on the rows' first sites.
    """
    family, rows, settings = candidate.family, candidate.rows, metric.settings
    if family.is_continuous:
        count = settings.within_asked(settings.search_neighbors)
        return _settled(metric.searched(candidate.but(num_neighbors=count)), metric)

    sites = family.first_sites(rows)
    values = sites.values - sites.values.mean(axis=0)
    spread = np.sqrt(np.mean(values**2)) + 1e-12
    means = Batch(rows.X, values / spread, rows.weights / rows.weights.mean())
    # Repeats scatter as their sites' variances say. That tells an input's own effect from noise.
    sizes = family.sizes(rows)
    stand_in = DistinctRows(
        *means, sizes, (sizes - 1) * means.weights * sites.variances / spread**2
    )
    shared = replace(metric, settings=replace(settings, max_separate_targets=1))
    regression = with_remainder(
        harmonics_alone(Gaussian(), stand_in, candidate.groups, shared), shared
    )
    assert regression.remainder is not None
    loss = steps.left_out_loss(regression.but(rows=DistinctRows.unmerged(means)))
    unexplained = np.exp(2 * loss / values.shape[1])
    factor = (spread * family.latent_gain(unexplained)) ** 2
    factor = min(factor, _MAX_LATENT_VARIANCE / regression.remainder.variance)
    candidate = candidate.but(
        sites=sites,
        remainder=regression.remainder.times(factor),
        neighbourhoods=regression.neighbourhoods,
        # Sites take sweeps to suit a new number, so theirs starts where most tables' ends.
        num_neighbors=settings.within_asked(settings.min_neighbors),
    )
    candidate = steps.converged(steps.retuned(candidate, settings), settings)
    tuned = steps.converged(steps.retuned(metric.tuned(candidate, 8), settings), settings, 1)
    return min(candidate, tuned, key=steps.left_out_loss)  # With fixed sites, tuning can mislead.


def with_scale(candidate: Candidate, layout: Layout, settings: Settings) -> Candidate:
    """With noise that depends on the inputs, if its leave-one-out errors do."""
    if not (candidate.family.is_gaussian and settings.local_scale):
        return candidate
    rows = steps.some_rows(candidate, steps.variance_rows(candidate, settings))
    own = candidate.rows.rows(rows)
    ratios = np.divide(*Gaussian().errors(own, *candidate.cavities(rows)[:3]))
    scale = search_variance(own.X, ratios, layout)
    if scale is None:
        return candidate
    level = np.mean(ratios / scale.profile(own.X))
    return steps.retuned(candidate.but(scale=scale).times(level), settings)


def led_by_harmonics(candidate: Candidate, other: Candidate, metric: Metric) -> Candidate:
    """With a new remainder like the other's, which also has the harmonics' mean as a coordinate."""
    if metric.settings.guide and candidate.rows.Y.shape[1] == 1:
        candidate = candidate.but(guide=candidate.harmonics.with_mean(candidate.harmonics.mean))
        candidate = candidate.but(rows=candidate.guided(candidate.rows))
    candidate = candidate.but(num_neighbors=other.num_neighbors)
    return _settled(metric.restarted(candidate, other), metric)


def _settled(candidate: Candidate, metric: Metric) -> Candidate:
    """Twice over, new neighbours, new sites and a better remainder. Then the spectra."""
    for _ in range(2):
        candidate = metric.tuned(steps.with_new_sites(candidate.reindexed()), steps=8)
    return steps.retuned(candidate, metric.settings)
