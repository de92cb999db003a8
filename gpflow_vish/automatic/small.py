"""
A plain model, which a small table may prefer to what the search found.

Few rows let a search fit by chance, and have too few to hold out that would show it.
"""

import numpy as np

from gpflow_vish.automatic import starts, steps
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.choice import Chooser
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.families import Gaussian, Labels
from gpflow_vish.automatic.gaps import GapModel
from gpflow_vish.automatic.judge import Judged
from gpflow_vish.automatic.metric import Metric
from gpflow_vish.automatic.search.groups import linear_group
from gpflow_vish.automatic.search.spectrum import Fit

_NATS_BY_CHANCE = 0.5
"""What one more fitted parameter gains without merit, as in a likelihood ratio test."""


def or_plain_gp(
    candidate: Candidate, rows: DistinctRows, chooser: Chooser
) -> tuple[Candidate, float]:
    """
    The candidate, or an exact GP of the same scaled rows; and how many parameters it fitted.

    The plain rival stands unless the candidate gains more than chance would. For values it has the
    gap model's kernel. Labels tell less, and theirs is a line.
    """
    settings, inputs, gaps = chooser.settings, chooser.metric.inputs, chooser.judge.gaps
    family, width, N = candidate.family, inputs.num_columns, rows.num_rows
    is_free = settings.plain_gps and settings.num_neighbors is None and not inputs.trends.size
    has_labels, choices = isinstance(family, Labels), candidate.num_choices(width)
    has_rival = (has_labels and not candidate.has_repeats) or (gaps and family.is_gaussian)
    # A line alone is simpler still.
    if not (is_free and has_rival and settings.exact_rows >= N and choices > 1):
        return candidate, choices
    if gaps:
        prior = _plain_gp(rows, gaps, chooser.metric)
    else:
        line = linear_group(width, settings.num_features)
        prior = starts.harmonics_alone(family, rows, [line], chooser.metric)
    found = _left_out(candidate)
    plain = _left_out(steps.with_spectra(prior, prior.sums(prior.all_rows), steps=4))
    gain, by_chance = found.gain_over(plain), _NATS_BY_CHANCE * choices / N
    if has_labels:  # Those that are all but certain leave little to gain by chance.
        by_chance = min(by_chance, found.losses.mean() / 2) + gain.error
    if gain.mean > by_chance:
        return candidate, choices
    # A prior ties the kernel's rates together, so few rows can free only some of them.
    return plain.candidate, 4 + min(width, N / 3)


def _plain_gp(rows: DistinctRows, gaps: GapModel, metric: Metric) -> Candidate:
    """A line, and a remainder with the gap model's kernel and every row as a neighbour."""
    family, nothing = Gaussian(), Fit.zero(rows.Y.shape[1]).predictor
    own, width = gaps.remainder.rates, rows.X.shape[1]
    rates = np.minimum(np.pad(own, (0, width - len(own))), metric.max_rates(width))
    groups = [linear_group(len(own), metric.settings.num_features)]
    nugget = float(gaps.noise[-1] * rows.weights[-1, 0])
    alone = Candidate(family, rows, family.first_sites(rows), groups, nothing, nugget, np.ones(1))
    kernel = gaps.remainder._replace(rates=rates)
    return alone.but(remainder=kernel, num_neighbors=metric.settings.exact_rows).reindexed()


def _left_out(candidate: Candidate) -> Judged:
    moments = candidate.cavities(np.arange(candidate.rows.num_rows))[:3]
    return Judged(candidate, candidate.family.losses(candidate.rows, *moments))
