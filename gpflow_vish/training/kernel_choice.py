"""A kernel chosen from the data, for stock GPflow models."""

from dataclasses import replace
from typing import Any

import gpflow
import numpy as np
from gpflow.likelihoods.utils import inv_probit

from gpflow_vish.automatic import pipeline
from gpflow_vish.automatic.families import Counts, Family, Gaussian, Labels, StudentT
from gpflow_vish.automatic.search.groups import Group, as_kernel, prior_variances
from gpflow_vish.automatic.settings import MAX_AUTOMATIC_FEATURES, Settings
from gpflow_vish.checks import Seed, check_integer
from gpflow_vish.data import ArrayRows, as_rows
from gpflow_vish.kernels import Pruned
from gpflow_vish.likelihoods import Logistic, Softmax
from gpflow_vish.training.guesses import guess_latents

_PROBIT = np.sqrt(np.pi / 8)
"""A probit's latent values are this share of the log odds."""


def choose_kernel(
    data: Any,
    num_features: int,
    likelihood: gpflow.likelihoods.Likelihood | None = None,
    *,
    inputs: str = "euclidean",
    seed: Seed = 0,
    progress: bool = True,
) -> Pruned:
    """
    Choose the scaling, directions, groups of columns and harmonics that suit some data.

    This does for `SphericalHarmonicFeatures` what k-means does for inducing points, with the
    estimators' search. The kernel takes raw inputs, and its variances suit the raw targets under a
    zero mean function. Its spectra are trainable. `gpflow.set_trainable(kernel, True)` adds the
    weights of its columns, which costs more in each step. For counts that vary more than a
    Poisson's, it has a fixed `nugget`.

    :param data: `(X, Y)`, `(X, Y, weights)`, or any other source of rows. At most 230,000 are used.
    :param num_features: the most features to use. It takes fewer if more do not help.
    :param likelihood: the one that the model will have. By default, a Gaussian.
    :param inputs: "euclidean"; or "latlon" or "sphere" if the first columns are a location.
    :param seed: fixes the sample, and with it the result.
    :param progress: whether work that takes more than two seconds shows a progress bar.
    :return: a kernel for one latent function, or for several that share it.

    >>> import gpflow_vish as vish
    >>> X = np.random.default_rng(0).uniform([0, 1000], [1, 3000], size=(500, 2))
    >>> Y = 50 + np.sin(6 * X[:, :1]) * X[:, 1:] / 100
    >>> kernel = vish.training.choose_kernel((X, Y), 40)
    >>> features = vish.SphericalHarmonicFeatures(kernel)
    >>> model = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), features, num_data=500)
    >>> mean, variance = vish.training.fit(model, (X, Y)).predict_y(X)
    """
    check_integer("num_features", num_features, 1, MAX_AUTOMATIC_FEATURES)
    if not isinstance(likelihood, gpflow.likelihoods.Likelihood | None):
        raise TypeError(f"likelihood must be a GPflow likelihood, not {likelihood!r}.")
    settings, rng = Settings(num_features, 0, inputs, progress), np.random.default_rng(seed)
    # A stock model has one noise level. Its budget binds, so better features are worth more rounds.
    settings = replace(settings, local_scale=False, max_separate_targets=1, extra_rounds=5)
    rows, (family, unit) = as_rows(data), _family(likelihood)
    if family.is_gaussian and likelihood is not None:
        sample = rows.sample(settings.kept_size(sum(rows.widths())), rng)
        rows = ArrayRows(*guess_latents(likelihood, sample))
    transform, chosen = pipeline.choose_features(rows, family, settings, int(rng.integers(2**31)))
    offset, spread = (unit**2 * np.mean(values**2) for values in transform.targets[:2])
    groups, level = _without_constants(_rescaled(chosen.groups, spread))
    level, nugget = level + offset + spread, 0.0
    if isinstance(family, Counts):
        # The prior's mean rate is exp(variance / 2). Far above the counts, it would stall the first
        # hundreds of natural-gradient steps. This variance leaves the log rate within reach.
        level, nugget = min(level, 1 + abs(np.log(chosen.rows.Y.mean() + 1e-9))), chosen.nugget
    constant = Group((0,), 1.0, np.zeros((1, 2), int), np.log(level) - [0, 30, 30])
    kernel = as_kernel([constant, *groups], transform.inputs, nugget)
    gpflow.set_trainable([term.projection for term in kernel.kernel.kernels], False)
    return kernel


def _family(likelihood: gpflow.likelihoods.Likelihood | None) -> tuple[Family, float]:
    """The search's nearest match, and the likelihood's latent values over that match's."""
    stock = gpflow.likelihoods
    if isinstance(likelihood, Logistic | stock.Bernoulli):
        return Labels(2), _PROBIT if getattr(likelihood, "invlink", None) is inv_probit else 1.0
    if isinstance(likelihood, Softmax | stock.Softmax | stock.MultiClass):
        return Labels(likelihood.latent_dim or 2), 1.0
    if isinstance(likelihood, stock.Poisson):
        return Counts(), 1.0
    return StudentT() if isinstance(likelihood, stock.StudentT) else Gaussian(), 1.0


def _rescaled(groups: list[Group], factor: float) -> list[Group]:
    """With all their variances multiplied."""
    return [replace(g, log_spectrum=g.extended_spectrum() + np.log(factor)) for g in groups]


def _without_constants(groups: list[Group]) -> tuple[list[Group], float]:
    """The groups less their constant features, and the total variance of those."""
    masks = [g.indices[:, 0] == 1 if g.is_linear else g.degrees == 0 for g in groups]
    rest = [replace(g, indices=g.indices[~mask]) for g, mask in zip(groups, masks, strict=True)]
    return [g for g in rest if len(g.indices)], prior_variances(groups) @ np.concatenate(masks)
