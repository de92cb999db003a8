"""How good a candidate is: on held-out rows, and where there are none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.families import squared_error_losses
from gpflow_vish.automatic.gaps import GapModel
from gpflow_vish.automatic.levels import Factor, swing
from gpflow_vish.automatic.search.growth import standard_error

_TIE = 0.03
"""In nats: a model that goes astray in gaps must be this much better on the held-out rows."""

_OFF_LEVEL = 1e-4
"""The weight of errors between levels. Without noise, they are all that tells models apart."""


class Gain(NamedTuple):
    """In nats for each held-out row."""

    mean: float
    error: float


class Judged(NamedTuple):
    candidate: Candidate
    losses: np.ndarray  # Of each held-out row [n].

    def gain_over(self, other: "Judged") -> Gain:
        """With no held-out rows, any change seems good and none is clear."""
        gains = other.losses - self.losses
        return Gain(gains.mean(), float(standard_error(gains))) if len(gains) else Gain(1.0, 1e9)


@dataclass(frozen=True)
class Judge:
    """:param between: scaled points between pairs of rows, some of which may lie in gaps."""

    held_out: DistinctRows
    factors: Sequence[Factor]
    gaps: GapModel | None
    between: np.ndarray

    def __call__(self, candidate: Candidate) -> Judged:
        if self.held_out.num_rows == 0:
            return Judged(candidate, np.zeros(0))
        rows, family = candidate.guided(self.held_out), candidate.family
        if family.is_gaussian:  # Its loss needs only the mean, which is far quicker.
            strays = _OFF_LEVEL * rows.weights * swing(self.factors, candidate.unguided_mean)
            rows = rows._replace(scatter=rows.scatter + strays)
            losses = squared_error_losses(rows, candidate.mean(rows.X))
        else:
            losses = family.losses(rows, *candidate.predict(rows.X)[:3])
        if self.gaps:
            in_gaps = candidate.unguided_mean(self.between)
            losses += _TIE * self.gaps.contradiction(self.between, in_gaps)
        return Judged(candidate, losses)
