"""New groups of columns, proposed by how much of the present residual they explain."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpflow_vish.automatic.search.candidates import GROUP_WEIGHT, coded_group, new_group
from gpflow_vish.automatic.search.groups import Group, Layout, feature_map, prior_variances
from gpflow_vish.blas import row_products
from gpflow_vish.models.differences import Regression
from gpflow_vish.parallel import parallel_map

_MAX_COLUMNS = 5
_MAX_TRIALS = 32
_MIN_EVIDENCE = 3.0
_VARIANCES = 10 ** np.arange(-6, 1.5, 0.5)[:, None]


class Proposer:
    """
    Tries each column alone, and then groups that extend one in use by one column.

    :param limits: the highest useful degree in each column.
    """

    def __init__(self, limits: np.ndarray, layout: Layout) -> None:
        self._limits = limits
        self._columns = np.flatnonzero(limits[: layout.num_ordinary]).tolist()
        self._coded = range(layout.num_ordinary, layout.num_ordinary + layout.num_coded)
        self._last_evidence: dict[tuple[int, ...], float] = {}

    def __call__(
        self, groups: Sequence[Group], residual: Regression, size: int, budget: int
    ) -> list[Group]:
        """The best new groups: at most `size` harmonics each, and about `budget` in all."""
        trials = self._trials(groups, residual)
        scored = list(parallel_map(lambda columns: self._score(columns, residual, size), trials))
        scored.sort(key=lambda pair: -pair[0])
        proposed: list[Group] = []
        for evidence, group in scored:
            self._last_evidence[group.columns] = evidence / residual.num_rows
            has_room = sum(len(other.indices) for other in proposed) < budget
            is_strong = evidence > max(_MIN_EVIDENCE, scored[0][0] / 30)
            if has_room and is_strong and not any(_alike(group, other) for other in proposed):
                proposed.append(group)
        return proposed

    def _trials(self, groups: Sequence[Group], residual: Regression) -> list[tuple[int, ...]]:
        if not self._last_evidence:
            return [(column,) for column in (*self._columns, *self._coded)]
        used = {g.columns for g in groups if not g.is_linear and {*g.columns} <= {*self._columns}}
        bases = [(), *(base for base in used if len(base) < _MAX_COLUMNS)]
        hints = self._interactions(residual)
        pairs = np.unravel_index(np.argsort(-np.triu(hints), axis=None)[:4], hints.shape)
        options = {self._ordered({*base, column}) for base in bases for column in self._columns}
        options |= {self._ordered({*pair}) for pair in np.transpose(pairs).tolist() if hints[*pair]}
        options |= {(column,) for column in self._coded}
        options -= {group.columns for group in groups if not group.is_linear}

        relevant = {column for base in used for column in base}
        retried = [option for option in sorted(options) if option in self._last_evidence]
        fresh = [option for option in sorted(options) if option not in self._last_evidence]
        retried.sort(key=lambda option: -self._last_evidence[option])
        fresh.sort(key=lambda o: 10 * len({*o} - relevant) + 3 * len(o) - hints[np.ix_(o, o)].max())
        fresh = fresh[: _MAX_TRIALS - min(len(retried), _MAX_TRIALS // 4)]
        return fresh + retried[: _MAX_TRIALS - len(fresh)]

    def _ordered(self, columns: set[int]) -> tuple[int, ...]:
        return tuple(sorted(columns, key=lambda column: (-self._limits[column], column)))

    def _interactions(self, residual: Regression) -> np.ndarray:
        """Squared z-scores [D, D] of the residual against every product of two columns."""
        width = max(self._columns, default=0) + 1
        X, factors, *_ = residual.differences
        X = np.tanh(X[:, :width]) * (self._limits[:width] > 0)
        pull = (factors * residual.Y)[:, np.argmax(residual.Y.var(axis=0)), None]
        scores = ((X * pull).T @ X) ** 2 / (((X * pull) ** 2).T @ X**2 + 1e-300)
        return scores - np.diag(scores.diagonal())

    def _score(
        self, columns: tuple[int, ...], residual: Regression, size: int
    ) -> tuple[float, Group]:
        """The group's gain in log marginal likelihood, at its best prior variance."""
        if columns[0] in self._coded:
            group = coded_group(columns[0], self._limits)
        else:
            count = min(size, 8 + 10 * len(columns) ** 2)
            group = new_group(columns, self._limits, count, GROUP_WEIGHT / len(columns) ** 0.25)
        features = residual.differences.features(*feature_map([group]))
        gram, cross, squares = row_products(features), features @ residual.Y, residual.Y**2

        stddevs = np.sqrt(prior_variances([group]) * residual.Y.size / max(np.sum(squares), 1e-12))
        strengths, directions = np.linalg.eigh(gram * stddevs * stddevs[:, None])
        fits = np.sum((directions.T @ (stddevs[:, None] * cross)) ** 2, axis=1)
        fits *= residual.Y.size / max(np.sum(squares), 1e-12)
        ratios = _VARIANCES * np.maximum(strengths, 0)
        gains = _VARIANCES * fits / (1 + ratios) - residual.Y.shape[1] * np.log1p(ratios)
        best = np.argmax(gains.sum(axis=1))
        spectrum = group.log_spectrum + np.log(_VARIANCES[best])
        return gains[best].sum() / 2, replace(group, log_spectrum=spectrum)


def _alike(group: Group, other: Group) -> bool:
    """Groups that differ in one column mostly explain the same thing."""
    shared = len({*group.columns} & {*other.columns})
    return shared > 1 and shared >= max(len(group.columns), len(other.columns)) - 1
