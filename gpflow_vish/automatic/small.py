"""
Plain exact GPs, which a small table may prefer to what the search found.

Few rows let a search fit by chance, and have too few to hold out that would show it.
"""

import numpy as np

from gpflow_vish.automatic import starts, steps
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.choice import Chooser
from gpflow_vish.automatic.dense import fit_dense
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.families import Gaussian, Labels
from gpflow_vish.automatic.judge import Judged
from gpflow_vish.automatic.search.groups import linear_group
from gpflow_vish.automatic.search.spectrum import Fit
from gpflow_vish.models.kriging import Remainder

_NEXT_TO_NO_NOISE = 1e-3

_NATS_BY_CHANCE = 0.5
"""What one more fitted parameter gains without merit, as in a likelihood ratio test."""


def or_plain_gp(
    candidate: Candidate, rows: DistinctRows, chooser: Chooser
) -> tuple[Candidate, float]:
    """
    The candidate, or an exact GP of the same scaled rows; and how many parameters it fitted.

    A cautious rival stands unless the candidate is clearly better. For values that is the gap
    model's Matérn kernel. Labels tell less, and theirs is a line.
    """
    settings, inputs, gaps = chooser.settings, chooser.metric.inputs, chooser.judge.gaps
    family, width, N = candidate.family, inputs.num_columns, rows.num_rows
    is_free = settings.plain_gps and settings.num_neighbors is None and not inputs.trends.size
    has_labels = isinstance(family, Labels)
    if not (is_free and settings.exact_rows >= N and (has_labels or gaps and family.is_gaussian)):
        return candidate, candidate.num_choices(width)
    best = _or_smooth(candidate, rows, chooser)
    choices = best.candidate.num_choices(width)
    if choices == 1:  # A line alone is simpler still.
        return best.candidate, choices
    if gaps:
        nugget = float(gaps.noise[-1] * rows.weights[-1, 0])
        prior = _plain_gp(rows, gaps.remainder, nugget, settings.exact_rows, most=None)
    else:
        line = linear_group(width, settings.num_features)
        prior = starts.harmonics_alone(family, rows, [line], chooser.metric)
    cautious = _left_out(steps.with_spectra(prior, prior.sums(prior.all_rows), steps=4))
    by_chance = _NATS_BY_CHANCE * max(choices - prior.num_choices(width), 0) / N
    if has_labels:  # Those that are all but certain leave little to gain by chance.
        by_chance = min(by_chance, best.losses.mean() / 2)
    gain = best.gain_over(cautious)
    if gain.mean > by_chance + gain.error:
        return best.candidate, choices
    # A prior ties the Matérn's rates together, so few rows can free only some of them.
    return cautious.candidate, 4 + min(width, N / 3)


def _or_smooth(candidate: Candidate, rows: DistinctRows, chooser: Chooser) -> Judged:
    """
    With next to no noise, a squared exponential kernel may be better.

    A smooth function's near rows then do not screen the far ones, so parameters that were tuned on
    a few neighbours suit it poorly.
    """
    found, settings, metric = _left_out(candidate), chooser.settings, chooser.metric
    if not (candidate.family.is_gaussian and candidate.nugget < _NEXT_TO_NO_NOISE):
        return found
    few, width = rows.rows(slice(settings.simulator_rows)), metric.inputs.num_columns
    remainder, nugget = fit_dense(few, width, 0.0, is_smooth=True, steps=120)
    remainder = remainder._replace(rates=np.minimum(remainder.rates, metric.max_rates(width)))
    prior = _plain_gp(rows, remainder, nugget, settings.exact_rows, most=1)
    smooth = _left_out(prior.conditioned(prior.sums(prior.all_rows)))
    return smooth if smooth.gain_over(found).mean > 0 else found


def _plain_gp(
    rows: DistinctRows, kernel: Remainder, nugget: float, count: int, most: int | None
) -> Candidate:
    """With `count` neighbours, and `most` linear features of which the first is the constant."""
    family, nothing = Gaussian(), Fit.zero(rows.Y.shape[1]).predictor
    groups, rates = [linear_group(len(kernel.rates), most)], np.zeros(rows.X.shape[1])
    rates[: len(kernel.rates)] = kernel.rates
    alone = Candidate(family, rows, family.first_sites(rows), groups, nothing, nugget, np.ones(1))
    return alone.but(remainder=kernel._replace(rates=rates), num_neighbors=count).reindexed()


def _left_out(candidate: Candidate) -> Judged:
    moments = candidate.cavities(np.arange(candidate.rows.num_rows))[:3]
    return Judged(candidate, candidate.family.losses(candidate.rows, *moments))
