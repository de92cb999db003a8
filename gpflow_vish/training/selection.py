"""Features and noise models chosen from the data, for a kernel that you have built yourself."""

from typing import Any

import gpflow
import numpy as np

from gpflow_vish.automatic.search.groups import Layout
from gpflow_vish.automatic.search.noise import search_noise
from gpflow_vish.automatic.search.selection import select
from gpflow_vish.checks import Seed, check_integer, check_positive
from gpflow_vish.data import ArrayRows, Batch, as_rows
from gpflow_vish.inference import SphericalHarmonicFeatures
from gpflow_vish.models import HarmonicNoise
from gpflow_vish.models.sums import accumulate


def select_harmonics(
    kernel: gpflow.kernels.Kernel,
    data: Any,
    num_features: int,
    *,
    noise_variance: float = 1.0,
    sample_size: int = 30_000,
    seed: Seed = 0,
) -> list[np.ndarray]:
    """
    Choose the harmonics that add most to a regression.

    :param kernel: a zonal kernel or a sum of them, whose harmonics are the candidates.
    :param data: `(X, Y)`, `(X, Y, weights)`, or any other source of rows.
    :param num_features: how many to choose.
    :param noise_variance: that of the targets. With less noise, finer harmonics are worth having.
    :param sample_size: the number of rows to choose on.
    :param seed: fixes that sample.
    :return: the indices for each term, as `vish.kernels.Pruned(kernel, indices)` takes them.
    """
    features = SphericalHarmonicFeatures(kernel)
    check_integer("num_features", num_features, 1, features.num_inducing)
    check_positive("noise_variance", noise_variance)
    sample = as_rows(data).sample(sample_size, np.random.default_rng(seed))
    expansion = features.expansion(kernel)
    feature_map = expansion.feature_map(sample.X.shape[1])
    sums = accumulate(ArrayRows(*sample), feature_map, expansion.scales().numpy())
    gains = select([sums], expansion.stddevs().numpy(), noise_variance, num_features)
    is_chosen = ~np.isnan(gains)
    return [
        indices[is_chosen[expansion.term_of == term]]
        for term, indices in enumerate(features.harmonics.indices)
    ]


def fit_noise(
    X: np.ndarray, residuals: np.ndarray, *, num_features: int = 200, seed: Seed = 0
) -> HarmonicNoise | None:
    """
    Find how the noise variance depends on the inputs.

    :param X: standardised inputs [N, D].
    :param residuals: any model's errors there, [N] or [N, P].
    :param num_features: the most features that the log variance may use.
    :param seed: fixes which rows are held out.
    :return: the noise, or None if held-out rows do not confirm that its variance changes.
    """
    check_integer("num_features", num_features, 1)
    X, Y, weights = as_rows((X, residuals)).sample(200_000, np.random.default_rng(seed))
    squares = Batch(X, Y**2, weights)
    noise = search_noise(squares, num_features, Layout(X.shape[1]))
    return noise and noise.as_function(float(np.mean(squares.Y / noise.profile(X))))
