"""A complete model of some rows. Each step of the fit makes a new one from the last."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gpflow_vish.automatic.distinct import MANY_REPEATS, DistinctRows
from gpflow_vish.automatic.families import Family, Sites
from gpflow_vish.automatic.search.groups import Group, feature_map
from gpflow_vish.automatic.search.noise import NoiseFit
from gpflow_vish.automatic.search.spectrum import by_target, condition
from gpflow_vish.data.rows import add_up
from gpflow_vish.engine.compiler import plain
from gpflow_vish.models import Predictor, Sums
from gpflow_vish.models.differences import BLOCK, Regression
from gpflow_vish.models.kriging import Conditional, Kriging, Remainder
from gpflow_vish.models.neighbourhoods import Neighbourhoods
from gpflow_vish.parallel import in_blocks, parallel_map


class Prediction(NamedTuple):
    """The latent function at some rows."""

    mean: np.ndarray  # [n, L]
    variance: np.ndarray  # [n, L]
    nugget: np.ndarray  # The noise variance [n, 1 or L] there, for a weight of 1.
    scatter: np.ndarray  # Of the neighbours [n, L + 1], as `engine.vecchia.krige` has it.


@dataclass(frozen=True)
class Candidate:
    """
    site = harmonics(x) + sqrt(level) a(x) [remainder(x) + nugget noise] + the site's own noise.

    :param levels: each target's factor [P] of these variances, or a single 1.
    :param harmonics: the posterior of the groups' coefficients.
    :param scale: the model of a(x)^2, unless that is 1.
    :param guide: a first prediction, which the rows have as their last column.
    :param neighbourhoods: these may come from an earlier metric. Any choice gives a valid model.
    """

    family: Family
    rows: DistinctRows
    sites: Sites
    groups: list[Group]
    harmonics: Predictor
    nugget: float
    levels: np.ndarray
    scale: NoiseFit | None = None
    guide: Predictor | None = None
    remainder: Remainder | None = None
    neighbourhoods: Neighbourhoods | None = None
    num_neighbors: int = 0

    def but(self, **changes: Any) -> Self:
        """A changed copy, which inherits the cached values that still hold."""
        changed, names = replace(self, **changes), changes.keys()
        holds = {
            "scales": not names & {"rows", "scale"},
            "means": not names & {"rows", "harmonics"},
            "kriging": names <= {"groups", "harmonics"},
        }
        vars(changed).update({name: v for name, v in vars(self).items() if holds.get(name)})
        return changed

    def times(self, factor: float) -> Self:
        """With the variances of the remainder and the nugget multiplied."""
        nugget = float(np.clip(self.nugget * factor, *self.family.nugget_limits))
        return self.but(nugget=nugget, remainder=self.remainder and self.remainder.times(factor))

    def reindexed(self) -> Self:
        """With the neighbours that are nearest in the present metric."""
        rates = self.remainder.rates if self.remainder else None
        return self.but(
            neighbourhoods=None if rates is None else Neighbourhoods(self.rows.X, rates)
        )

    def num_choices(self, num_columns: int) -> int:
        """Roughly how many parameters were fitted, beside the coefficients."""
        selected = len(self.harmonics.mean) // 2 * (len(self.groups) > 1)
        return 1 + (num_columns + 3) * bool(self.remainder) + selected

    @property
    def has_repeats(self) -> bool:
        """Whether its inputs recur so often that each deserves an effect of its own."""
        return self.family.sizes(self.rows).mean() >= MANY_REPEATS

    def guided(self, rows: DistinctRows) -> DistinctRows:
        """Other rows, with the column that the guide adds."""
        return rows._replace(X=self._with_guide(rows.X))

    def _with_guide(self, X: np.ndarray) -> np.ndarray:
        return X if self.guide is None else np.hstack([X, *self.guide(X, with_variance=False)])

    @cached_property
    def scales(self) -> np.ndarray:
        return self.scale_at(self.rows.X)

    def scale_at(self, X: np.ndarray) -> np.ndarray:
        """a(x) [n, 1]."""
        return np.ones((len(X), 1)) if self.scale is None else np.sqrt(self.scale.profile(X))

    @cached_property
    def noise(self) -> np.ndarray:
        """The variance [N, 1 or L] that each row has on its own, at a level of 1."""
        return self.nugget * self.scales**2 / self.rows.weights + self.sites.variances

    @cached_property
    def kriging(self) -> Kriging | None:
        if self.remainder is None or self.neighbourhoods is None:
            return None
        rows = self.rows.X, self.scales, self.noise
        return Kriging(*rows, self.remainder, self.neighbourhoods, self.num_neighbors)

    @cached_property
    def means(self) -> np.ndarray:
        """Of the harmonics at the rows [N, L]."""
        return self.harmonics(self.rows.X, with_variance=False)[0]

    @cached_property
    def residuals(self) -> np.ndarray:
        """What the harmonics leave of the sites [N, L]."""
        return self.sites.values - self.means

    @property
    def all_rows(self) -> np.ndarray:
        """In the order in which work on them is quickest."""
        return self.neighbourhoods.order if self.neighbourhoods else np.arange(self.rows.num_rows)

    def regressions(self, rows: np.ndarray) -> list[Regression]:
        """The harmonics' regression problems on these rows, each given its earlier neighbours."""
        values, problems = self.sites.values, []
        conditionals = (
            self.kriging.in_order(rows) if self.kriging else self._plain(self.rows.X[rows])
        )
        for (differences, variance, _), columns in by_latent(conditionals):
            factors = (variance + self.noise[rows, columns]) ** -0.5
            errors = values[rows, columns] - differences.weighted_sum(values[:, columns])
            problems.append(Regression(differences.times(factors), errors * factors))
        return problems

    def sums(self, rows: np.ndarray) -> list[Sums]:
        """The sufficient statistics of those problems."""
        features, size = feature_map(self.groups), BLOCK if self.kriging else 2**18

        def block_sums(start: int) -> list[np.ndarray]:
            problems = self.regressions(rows[start : start + size])
            return stack([problem.sums(*features) for problem in problems])

        sums = unstack(add_up(parallel_map(block_sums, range(0, len(rows), size))))
        scatter, replicates = self.replication(rows)
        return [
            s._replace(squares=s.squares + scatter / self.nugget, count=s.count + replicates)
            for s in sums
        ]

    def replication(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """What rows with equal inputs tell of the nugget: their scatter [P], and their number."""
        if not self.family.is_gaussian:
            return np.zeros(1), 0.0
        scatter = np.sum(self.rows.scatter[rows] / self.scales[rows] ** 2, axis=0)
        return scatter, np.sum(self.rows.counts[rows] - 1)

    def problems(self, sums: list[Sums]) -> list[Sums]:
        """The same, split where targets have levels of their own."""
        return [part for whole in sums for part in by_target(whole, self.levels)]

    def conditioned(self, sums: list[Sums], noise: float = 1.0) -> Self:
        """With the posterior of the coefficients that these sums give."""
        return self.but(harmonics=condition(self.groups, self.problems(sums), noise))

    def mean(self, X: np.ndarray) -> np.ndarray:
        """Of the latent function [n, L] at new rows."""
        is_sparse = len(X) * self.num_neighbors < self.rows.num_rows / 2
        if self.kriging and is_sparse and "residuals" not in vars(self):
            self.kriging.warm()
            return in_blocks(self._mean_from_neighbours, X, BLOCK)
        (mean,) = self.harmonics(X, with_variance=False)
        if self.kriging is None:
            return mean
        return mean + in_blocks(self.warm()._local_mean, X, BLOCK)

    def unguided_mean(self, X: np.ndarray) -> np.ndarray:
        """The same at rows that lack the guide's column."""
        return self.mean(self._with_guide(X))

    def predict(self, X: np.ndarray) -> Prediction:
        """The latent function at new rows."""
        if self.kriging is None:
            mean, variance = self.harmonics(X)
            scatter = np.zeros((len(X), mean.shape[1] + 1))
            return Prediction(mean, variance, self._nugget(self.scale_at(X)), scatter)
        kriging = self.warm().kriging

        def block(X: np.ndarray) -> Prediction:
            scales, (mean,) = self.scale_at(X), self.harmonics(X, with_variance=False)
            conditionals = kriging.at(X, scales, self._standardised)  # type: ignore[union-attr]
            variance = np.add(*self._variances(conditionals))
            mean += self._kriged(conditionals)
            return Prediction(mean, variance, self._nugget(scales), conditionals[0].scatter)

        return in_blocks(block, X, BLOCK)

    def cavities(self, rows: np.ndarray) -> Prediction:
        """The latent function at some of the candidate's own rows, each without its own site."""
        kriging = self.warm().kriging
        # Among very many rows, each has next to no say in the coefficients.
        has_leverage = self.rows.num_rows < 200 * len(self.harmonics.mean) or kriging is None

        def block(rows: np.ndarray) -> Prediction:
            X = self.rows.X[rows]
            conditionals = kriging.left_out(rows, self._standardised) if kriging else self._plain(X)
            mean = self.means[rows] + self._kriged(conditionals)
            local, harmonic = self._variances(conditionals, has_leverage)
            # The coefficients have seen the row. Its leverage says by how much they followed it.
            own = local + self.levels * self.noise[rows]
            # Only coefficients from other rows or sites can make that exceed 1.
            odds = 1 / (1 - np.where(harmonic < own, harmonic / own, 0.99)) - 1
            mean -= odds * (self.sites.values[rows] - mean)
            nugget = self._nugget(self.scales[rows])
            return Prediction(mean, local + odds * own, nugget, conditionals[0].scatter)

        return in_blocks(block, rows, BLOCK)

    def conditionals(self, X: np.ndarray) -> list[Conditional]:
        """New rows, given their neighbours."""
        return self.kriging.at(X, self.scale_at(X)) if self.kriging else self._plain(X)

    def warm(self) -> Self:
        """Fill the caches that predictions need, so that threads do not all do so at once."""
        _ = self.residuals, self._standardised, self.kriging and self.kriging.warm()
        return self

    @cached_property
    def _standardised(self) -> np.ndarray:
        """The residuals whose scatter shows the local variance. Sites have none to show."""
        values = self.residuals / self.scales / np.sqrt(self.levels)
        return plain(values if self.family.is_gaussian else values[:, :0])

    def _nugget(self, scales: np.ndarray) -> np.ndarray:
        return self.nugget * self.levels * scales**2

    def _plain(self, X: np.ndarray) -> list[Conditional]:
        return [Conditional.plain(X, self.sites.values.shape[1])] * self.sites.variances.shape[1]

    def _mean_from_neighbours(self, X: np.ndarray) -> np.ndarray:
        """`mean`, with the harmonics evaluated at the neighbours and not at all the rows."""
        return np.hstack(
            [
                c.differences.moments(self.harmonics.of_latents(at), with_variance=False)[0]
                + c.differences.weighted_sum(self.sites.values[:, at])
                for c, at in by_latent(self.conditionals(X))
            ]
        )

    def _local_mean(self, X: np.ndarray) -> np.ndarray:
        if self.kriging and self.kriging.is_exact:
            return self.kriging.exact_mean(X, self.scale_at(X), self.residuals)
        return self._kriged(self.conditionals(X))

    def _kriged(self, conditionals: list[Conditional]) -> np.ndarray:
        """The remainder's mean [n, L]."""
        parts = by_latent(conditionals)
        return np.hstack([c.differences.weighted_sum(self.residuals[:, at]) for c, at in parts])

    def _variances(
        self, conditionals: list[Conditional], with_harmonics: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those [n, L] that the remainder and the harmonics leave."""
        local = np.hstack([conditional.variance for conditional in conditionals]) * self.levels
        if not with_harmonics:
            return local, np.zeros((len(local), self.sites.values.shape[1]))
        parts = by_latent(conditionals)
        harmonic = [c.differences.moments(self.harmonics.of_latents(at))[1] for c, at in parts]
        return local, np.hstack(harmonic)


def by_latent(conditionals: list[Conditional]) -> Iterator[tuple[Conditional, slice]]:
    """Each conditional, and the latent functions that it is for."""
    for position, conditional in enumerate(conditionals):
        yield conditional, slice(position, position + 1) if conditionals[1:] else slice(None)


def stack(sums: list[Sums]) -> list[np.ndarray]:
    """Several problems' sums as one list of arrays, which adds over rows."""
    return list(map(np.stack, zip(*sums, strict=True)))


def unstack(arrays: list[np.ndarray]) -> list[Sums]:
    return list(map(Sums, *arrays))
