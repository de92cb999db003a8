"""
Plain exact GPs, which a small table may prefer to what the search found.

Few rows let a search fit by chance, and have too few to hold out that would show it.
"""

import numpy as np

from gpflow_vish.automatic import steps
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.choice import Chooser
from gpflow_vish.automatic.dense import fit_dense
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.families import Gaussian
from gpflow_vish.automatic.judge import Judged
from gpflow_vish.automatic.search.groups import linear_group
from gpflow_vish.automatic.search.spectrum import Fit
from gpflow_vish.models.kriging import Remainder

_NEXT_TO_NO_NOISE = 1e-3

_NATS_BY_CHANCE = 0.25
"""What a fitted parameter gains without merit. Akaike has 1, but the rival has parameters too."""


def or_plain_gp(
    candidate: Candidate, rows: DistinctRows, chooser: Chooser
) -> tuple[Candidate, float]:
    """
    The candidate, or an exact GP of the same scaled rows; and how many parameters it fitted.

    The gap model's Matérn kernel stands unless the candidate is clearly better. With next to no
    noise a squared exponential is tried too: a smooth function's near rows then do not screen the
    far ones, so parameters that were tuned on a few neighbours suit it poorly.
    """
    settings, inputs, gaps = chooser.settings, chooser.metric.inputs, chooser.judge.gaps
    is_free = settings.plain_gps and settings.num_neighbors is None and not inputs.trends.size
    is_small = candidate.family.is_gaussian and rows.num_rows <= settings.exact_rows
    if not (is_free and is_small):
        return candidate, candidate.num_choices(inputs.num_columns)
    best = _left_out(candidate)
    if candidate.nugget < _NEXT_TO_NO_NOISE:
        few = rows.rows(slice(settings.simulator_rows))
        remainder, nugget = fit_dense(few, inputs.num_columns, 0.0, is_smooth=True, steps=120)
        rates = np.minimum(remainder.rates, chooser.metric.max_rates(inputs.num_columns))
        prior = _plain_gp(
            rows, remainder._replace(rates=rates), nugget, settings.exact_rows, most=1
        )
        smooth = _left_out(prior.conditioned(prior.sums(prior.all_rows)))
        best = smooth if smooth.gain_over(best).mean > 0 else best
    choices = best.candidate.num_choices(inputs.num_columns)
    if gaps is None or choices == 1:  # A line alone is simpler still.
        return best.candidate, choices
    nugget = float(gaps.noise[-1] * rows.weights[-1, 0])
    prior = _plain_gp(rows, gaps.remainder, nugget, settings.exact_rows, most=None)
    cautious = _left_out(steps.with_spectra(prior, prior.sums(prior.all_rows), steps=4))
    gain = best.gain_over(cautious)
    by_chance = _NATS_BY_CHANCE * choices / rows.num_rows
    if gain.mean > by_chance + gain.error:
        return best.candidate, choices
    # A prior ties that kernel's rates together, so few rows can free only some of them.
    return cautious.candidate, 4 + min(inputs.num_columns, rows.num_rows / 3)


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
