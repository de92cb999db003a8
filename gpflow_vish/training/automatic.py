"""The estimators' fits, without scikit-learn."""

from typing import Any

import numpy as np

from gpflow_vish.automatic import pipeline, updates
from gpflow_vish.automatic.families import Counts, Family, Gaussian, Labels
from gpflow_vish.automatic.result import Fitted
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.checks import Seed
from gpflow_vish.data import as_rows


def fit_regression(
    data: Any,
    *,
    num_features: int | None = None,
    num_neighbors: int | None = None,
    inputs: str = "euclidean",
    seed: Seed = 0,
    progress: bool = True,
) -> Fitted:
    """
    Scale the data, and choose harmonics, a remainder and a noise model for it.

    :param data: `(X, Y)`, `(X, Y, weights)`, or any other source of rows.
    :param num_features: the most features to use. The default follows the number of rows.
    :param num_neighbors: the rows that the remainder conditions on. By default the data decide,
        and 0 gives harmonics alone.
    :param inputs: "euclidean"; or "latlon" or "sphere" if the first columns are a location.
    :param seed: fixes the order of the rows, and with it the result.
    :param progress: whether work that takes more than two seconds shows a progress bar.
    :return: the fit, whose latent functions are the targets' means.
    """
    return _fit(data, Gaussian(), seed, Settings(num_features, num_neighbors, inputs, progress))


def fit_classification(
    data: Any,
    num_classes: int,
    *,
    num_features: int | None = None,
    num_neighbors: int | None = None,
    inputs: str = "euclidean",
    seed: Seed = 0,
    progress: bool = True,
) -> Fitted:
    """
    `fit_regression` for labels, with a logistic or softmax likelihood.

    :param data: `(X, labels)`, `(X, labels, weights)`, or any other source of rows.
    :param num_classes: the number of classes. Labels run from 0 to one less than it.
    :param num_features: the most features to use. The default follows the number of rows.
    :param num_neighbors: the rows that the remainder conditions on. 0 gives harmonics alone.
    :param inputs: "euclidean"; or "latlon" or "sphere" if the first columns are a location.
    :param seed: fixes the order of the rows, and with it the result.
    :param progress: whether work that takes more than two seconds shows a progress bar.
    :return: the fit, whose latent functions are log odds.
    """
    settings = Settings(num_features, num_neighbors, inputs, progress)
    return _fit(data, Labels(num_classes), seed, settings)


def fit_counts(
    data: Any,
    *,
    num_features: int | None = None,
    num_neighbors: int | None = None,
    inputs: str = "euclidean",
    seed: Seed = 0,
    progress: bool = True,
) -> Fitted:
    """
    `fit_regression` for counts, which may vary more than a Poisson's.

    :param data: `(X, counts)`, `(X, counts, weights)`, or any other source of rows.
    :param num_features: the most features to use. The default follows the number of rows.
    :param num_neighbors: the rows that the remainder conditions on. 0 gives harmonics alone.
    :param inputs: "euclidean"; or "latlon" or "sphere" if the first columns are a location.
    :param seed: fixes the order of the rows, and with it the result.
    :param progress: whether work that takes more than two seconds shows a progress bar.
    :return: the fit, whose latent function is the log rate.
    """
    return _fit(data, Counts(), seed, Settings(num_features, num_neighbors, inputs, progress))


def add_rows(fitted: Fitted, data: Any) -> Fitted:
    """
    Add rows, in place, to the result of `fit_regression`. Every choice that the fit made stays.

    :param fitted: the fit to add to.
    :param data: `(X, Y)`, `(X, Y, weights)`, or any other source of rows.
    :return: `fitted`.
    """
    posterior = fitted.result.posterior
    if not (posterior.family.is_gaussian and posterior.groups):
        raise TypeError("Only a Gaussian fit with features can add rows. Fit all the rows again.")
    # A fit with num_neighbors=0 has neither of these, and must let go of its rows.
    settings = Settings(num_neighbors=None if posterior.has_remainder or posterior.gaps else 0)
    fitted.result = updates.add(fitted.result, as_rows(data), settings)
    return fitted


def _fit(data: Any, family: Family, seed: Seed, settings: Settings) -> Fitted:
    number = int(np.random.default_rng(seed).integers(2**31))
    return Fitted(pipeline.fit(as_rows(data), family, settings, number))
