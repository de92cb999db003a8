"""The chosen model, conditioned on all the rows and calibrated. It works on scaled inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from gpflow_vish.arrays import Array, ones_like
from gpflow_vish.automatic.calibration import Widths
from gpflow_vish.automatic.candidate import Candidate, Prediction, by_latent, stack, unstack
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.families import Family, Sites
from gpflow_vish.automatic.gaps import GapModel
from gpflow_vish.automatic.search.groups import Group, feature_map
from gpflow_vish.blas import product, row_products
from gpflow_vish.data import Batch, Rows
from gpflow_vish.data.rows import add_up
from gpflow_vish.models import Predictor, Sums
from gpflow_vish.models.sums import accumulate, batch_sums
from gpflow_vish.parallel import in_blocks


@dataclass(frozen=True)
class Posterior:
    """
    :param candidate: it has its rows only if it has a remainder.
    :param sums: those that gave the candidate's coefficients, with unit noise at a level of 1.
    """

    candidate: Candidate
    sums: list[Sums]
    widths: Widths
    gaps: GapModel | None

    @classmethod
    def of(cls, candidate: Candidate, *others: Any) -> Self:
        """A posterior that holds only what predictions need, and is ready to make them."""
        if candidate.neighbourhoods is None:
            none = np.zeros(0, int)
            sites = Sites(*(values[none] for values in candidate.sites))
            return cls(candidate.but(rows=candidate.rows.rows(none), sites=sites), *others)
        candidate.neighbourhoods.forget()
        return cls(candidate.warm(), *others)

    @property
    def family(self) -> Family:
        return self.candidate.family

    @property
    def groups(self) -> list[Group]:
        return self.candidate.groups

    @property
    def harmonics(self) -> Predictor:
        return self.candidate.harmonics

    @property
    def has_remainder(self) -> bool:
        return self.candidate.remainder is not None

    @property
    def has_varying_noise(self) -> bool:
        return bool(
            self.candidate.scale or self.widths.profile or self.widths.prior_weight < np.inf
        )

    def mean(self, X: np.ndarray) -> np.ndarray:
        """Of the latent function [n, L]."""
        return self.candidate.mean(X)

    def left_out_mean(self, rows: np.ndarray, X: np.ndarray) -> np.ndarray:
        """The same at training rows, with inputs X, whose own targets a remainder would echo."""
        return self.candidate.cavities(rows).mean if self.has_remainder else self.mean(X)

    def moments(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The latent function's mean and variance [n, L], and the variance of the noise."""
        prediction = self.candidate.predict(X)
        return prediction.mean, *self.calibrated(X, prediction)

    def nugget(self, X: Array) -> Array:
        """The noise variance [n, 1 or L] before calibration, at arrays or at tensors."""
        candidate = self.candidate
        profile = candidate.scale.profile(X) if candidate.scale else ones_like(X[:, :1])
        return profile * (candidate.nugget * candidate.levels)

    def calibrated(self, X: Array, prediction: Prediction) -> tuple[Array, Array]:
        """The candidate's latent variance and noise, as wide as they must be. Tensors will do."""
        factors = self.widths(X, prediction.scatter)
        variance, noise = prediction.variance * factors, prediction.nugget * factors
        return variance + (
            self.gaps(X, prediction.mean, variance, noise) if self.gaps else 0
        ), noise

    def covariance(self, X: np.ndarray) -> np.ndarray:
        """Of the latent function [n, n, L]."""
        harmonics, kriging, layers = self.candidate.harmonics, self.candidate.kriging, []
        assert harmonics.root is not None
        for latent, (features, stddevs) in enumerate(self._parts(X)):
            whitened = product(harmonics.root[latent % len(harmonics.root)], features)
            layers.append(row_products(whitened.T))
            if kriging:
                layers[-1] += stddevs * kriging.correlation(X, latent).matrix() * stddevs.T
        roots = np.sqrt(self._factors(X))
        return roots[:, None] * np.stack(layers, axis=-1) * roots

    def draw_errors(self, X: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Joint draws [n, L, count] of the latent function less its mean, at a cost linear in n."""
        coefficients, kriging = (
            self.candidate.harmonics.draw_errors(count, rng),
            self.candidate.kriging,
        )

        def block(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            features, stddevs = zip(*self._parts(X), strict=True)
            parts = [own.T @ coefficients[:, latent] for latent, own in enumerate(features)]
            return np.stack(parts, axis=1), np.hstack(stddevs)

        errors, stddevs = in_blocks(block, X, 1024)
        for latent in range(errors.shape[1] if kriging else 0):
            correlation = kriging.correlation(X, latent)  # type: ignore[union-attr]
            errors[:, latent] += stddevs[:, [latent]] * correlation.draw(count, rng)
        return errors * np.sqrt(self._factors(X))[..., None]

    def with_source(self, source: Rows) -> Self:
        """With more scaled rows, for a posterior that has no remainder."""
        return self._plus(self.candidate, source_sums(self.candidate, source, False))

    def with_rows(self, added: DistinctRows, kept: DistinctRows, num_neighbors: int) -> Self:
        """
        With more scaled rows, each conditioned on its neighbours among all that came before it.

        :param kept: the rows that are the neighbours from then on.
        """
        old = self.candidate.rows
        joined = self._on(old.followed_by(added), num_neighbors)
        sums = joined.sums(np.arange(old.num_rows, joined.rows.num_rows))
        is_same = kept.num_rows == joined.rows.num_rows and np.array_equal(kept.Y, joined.rows.Y)
        return self._plus(joined if is_same else self._on(kept, num_neighbors), sums)

    def _on(self, rows: DistinctRows, num_neighbors: int) -> Candidate:
        sites = self.family.first_sites(rows)
        return self.candidate.but(rows=rows, sites=sites, num_neighbors=num_neighbors).reindexed()

    def _plus(self, candidate: Candidate, sums: list[Sums]) -> Self:
        totals = unstack(add_up([stack(self.sums), stack(sums)]))
        return self.of(candidate.conditioned(totals), totals, self.widths, self.gaps)

    def _factors(self, X: np.ndarray) -> np.ndarray:
        """By how much calibration multiplies the latent variance. Correlations stay as they are."""
        prediction = self.candidate.predict(X)
        return self.calibrated(X, prediction)[0] / (prediction.variance + 1e-300)

    def _parts(self, X: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each latent function: differenced features [M, n], and the remainder's deviations."""
        harmonics = self.candidate.harmonics
        levels = np.broadcast_to(self.candidate.levels, harmonics.mean.shape[1])
        for (differences, variance, _), columns in by_latent(self.candidate.conditionals(X)):
            features = differences.features(harmonics.feature_map, harmonics.scales)
            yield from ((features, np.sqrt(variance * level)) for level in levels[columns])


def source_sums(candidate: Candidate, source: Rows, progress: bool) -> list[Sums]:
    """One pass over scaled rows, in bounded memory, for a candidate that has no remainder."""
    features = feature_map(candidate.groups)
    if candidate.family.is_gaussian:
        source = source.map(candidate.scale.profile.reweight) if candidate.scale else source
        return [accumulate(source, *features, progress).weighted(1 / candidate.nugget)]
    light = Posterior.of(candidate, [], Widths(np.ones(1)), None).candidate
    return unstack(source.sum(partial(_site_sums, light), 4096, progress))


def _site_sums(candidate: Candidate, batch: Batch) -> list[np.ndarray]:
    """The sums of the sites that the candidate's predictions give these rows."""
    is_counted = batch.weights > 0
    rows = DistinctRows.unmerged(batch._replace(weights=np.where(is_counted, batch.weights, 1)))
    mean, variance, nugget, _ = candidate.predict(rows.X)
    values, variances = candidate.family.sites(rows, mean, variance, nugget)
    weights, harmonics = is_counted / (nugget / rows.weights + variances), candidate.harmonics
    problems = (Batch(rows.X, values[:, [i]], weights[:, [i]]) for i in range(values.shape[1]))
    return stack([batch_sums(harmonics.feature_map, harmonics.scales, p) for p in problems])
