"""The search for the remainder's metric and shape, and for the nugget."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.levels import Factor
from gpflow_vish.automatic.objective import Objective
from gpflow_vish.automatic.quasi_newton import minimise
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.automatic.steps import some_rows
from gpflow_vish.automatic.transform import InputScaler
from gpflow_vish.models.kriging import Remainder
from gpflow_vish.parallel import parallel_map

_STRETCH = 400.0
_FINALISTS = 3


class _Trial(NamedTuple):
    loss: float
    candidate: Candidate


@dataclass(frozen=True)
class Metric:
    settings: Settings
    inputs: InputScaler
    factors: Sequence[Factor]

    def ties(self, candidate: Candidate) -> np.ndarray:
        """For each column, which rate it takes, or -1 for none. A sphere has one rate."""
        inputs = self.inputs
        ties = np.maximum(np.arange(candidate.rows.X.shape[1]), inputs.sphere_dim - 1)
        # Coded copies add nothing to their columns. Directions turn the metric, in few dimensions.
        num_ignored = len(inputs.codes) + inputs.directions.shape[1] * (inputs.num_columns > 3)
        ties[inputs.num_columns : inputs.num_columns + num_ignored] = -1
        ties[inputs.hinges], ties[inputs.circles[:, 1]] = -1, inputs.circles[:, 0]
        ties[inputs.lines] = -1
        return ties

    def tuned(self, candidate: Candidate, steps: int, more_rows: int = 1) -> Candidate:
        """With a better remainder and nugget. The neighbours stay as they are."""
        rows = self._rows(candidate, more_rows)
        return self._trial(candidate, rows, steps, self.settings.error_weight).candidate

    def searched(self, candidate: Candidate) -> Candidate:
        """
        With the best remainder from several starts, each of which has its own neighbours.

        One start weighs all columns alike. Each of the others stretches one column: what shows only
        among rows that nearly agree in that column is out of sight of ordinary neighbours. The
        best few of those, and the even one, get new neighbours and a second turn.
        """
        ties, rows = self.ties(candidate), self._rows(candidate, 0.4)
        even = (ties >= 0) * (np.ptp(candidate.rows.X[:5000], axis=0) > 0) * 1.0
        width = int(np.sum(ties >= 0))
        num_starts = min(self.settings.stretched_starts, self.settings.start_cost // width)
        may_stretch = np.isinf(self.max_rates(candidate.rows.X.shape[1]))
        promising = [tie for tie in _promising(candidate, ties) if may_stretch[tie]][:num_starts]
        starts = [even] + [even * np.where(ties == tie, _STRETCH, 1) for tie in promising]

        def first_turn(rates: np.ndarray) -> _Trial:
            loss, tuned = self._trial(_start(candidate, rates), rows, 4, 0)
            return _Trial(loss, tuned.but(neighbourhoods=None))

        def second_turn(trial: _Trial) -> _Trial:
            return self._trial(trial.candidate.reindexed(), rows, 5, 0)

        first, *others = parallel_map(first_turn, starts)
        finalists = [first, *sorted(others, key=lambda trial: trial.loss)[:_FINALISTS]]
        trials = list(parallel_map(second_turn, finalists))
        return min(trials, key=lambda trial: trial.loss).candidate

    def restarted(self, candidate: Candidate, other: Candidate) -> Candidate:
        """With a small new remainder, whose metric is half way from an even one to the other's."""
        assert other.remainder is not None
        rates = other.remainder.rates
        usual = np.median(rates[rates > 0]) if rates.any() else 1.0
        rates = np.append(rates, [3 * usual] * (candidate.rows.X.shape[1] - len(rates)))
        return _start(candidate, (self.ties(candidate) >= 0) * (rates + 0.5 * usual))

    def max_rates(self, width: int) -> np.ndarray:
        """A continuous column's levels stay correlated, or values between would have no mean."""
        limits = np.full(width, np.inf)
        for column, levels, is_whole, _ in self.factors:
            limits[column] = np.inf if is_whole else 1 / (np.diff(levels).min() + 1e-12)
        return limits

    def _rows(self, candidate: Candidate, factor: float) -> np.ndarray:
        """More for a long table, which can afford them, and for sites, which tell less."""
        count = max(self.settings.metric_rows, candidate.rows.num_rows // 100)
        rows = some_rows(candidate, int(factor * count * (2 - candidate.family.is_continuous)))
        # Only the first rows have distant neighbours, and so tell of the scales that bridge gaps.
        count = int(self.settings.early_share * len(rows)) * bool(candidate.num_neighbors)
        early = np.geomspace(1, candidate.rows.num_rows, count)
        return np.union1d(rows, early.astype(int)[:-1])

    def _trial(self, candidate: Candidate, rows: np.ndarray, steps: int, weight: float) -> _Trial:
        objective = Objective(candidate, self.ties(candidate), rows, self.settings.dof, weight)
        point, loss = minimise(objective, objective.start, objective.at_start(), steps)
        return _Trial(
            loss / len(rows),
            objective.candidate_at(point, self.max_rates(candidate.rows.X.shape[1])),
        )


def _promising(candidate: Candidate, ties: np.ndarray) -> list[int]:
    """The rates, in order of how alike the residuals are of rows that are next in their column."""
    rates, columns = np.unique(ties, return_index=True)
    rates, columns = rates[rates >= 0], columns[rates >= 0]
    X, scores = candidate.rows.X[:20_000], (candidate.residuals / candidate.noise)[:20_000]
    ordered = (scores[np.argsort(X[:, column])] for column in columns)
    likeness = [np.sum(values[1:] * values[:-1]) for values in ordered]
    return rates[np.argsort(likeness)[::-1]].tolist() if len(rates) > 1 else []


def _start(candidate: Candidate, rates: np.ndarray) -> Candidate:
    """A remainder with this metric, at the scale at which near rows are well correlated."""
    variance = candidate.nugget if candidate.family.is_continuous else max(candidate.nugget, 1.0)
    remainder = Remainder(rates, np.array([0.1, 0.3, 0.3, 1, 1])).times(variance)
    start = candidate.times(0.3).but(remainder=remainder).reindexed()
    assert start.neighbourhoods is not None
    X = candidate.rows.X
    near = start.neighbourhoods.around(X[:200], min(9, len(X)))[:, -1]
    distance = np.median(np.linalg.norm(remainder.points(X[near] - X[:200]), axis=1))
    return start.but(remainder=remainder._replace(rates=rates / max(distance, 1e-6)))
