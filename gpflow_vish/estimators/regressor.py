"""The regressor."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpflow_vish.automatic import pipeline, updates
from gpflow_vish.automatic.counts import (
    count_covariance,
    count_moments,
    count_quantiles,
    draw_counts,
)
from gpflow_vish.automatic.families import Counts, Gaussian, StudentT
from gpflow_vish.automatic.marginals import Marginals
from gpflow_vish.automatic.result import Fitted
from gpflow_vish.checks import check_integer
from gpflow_vish.data import Rows, as_rows, is_dask
from gpflow_vish.data.batch import as_numbers
from gpflow_vish.estimators.base import VISHEstimator
from gpflow_vish.estimators.validation import (
    as_array,
    is_stream,
    read_inputs,
    read_stream,
    read_targets,
)
from gpflow_vish.parallel import share_of_cores

_FAMILIES = {"gaussian": Gaussian(), "student_t": StudentT(), "poisson": Counts()}


class VISHRegressor(MultiOutputMixin, RegressorMixin, VISHEstimator):
    """
    A Gaussian process that scales the data and chooses its own features, neighbours and noise.

    :param num_features: the most harmonic features to use. Fewer are faster, and more are more
        accurate. The default follows the number of rows.
    :param num_neighbors: how many near rows each prediction is conditioned on, for what the
        features cannot resolve. By default the data decide, and the estimator keeps up to five
        million training rows. 0 gives harmonics alone.
    :param likelihood: "gaussian"; "student_t" to resist gross outliers; or "poisson" for counts.
    :param categorical_features: the columns whose numbers are codes of categories, by name, by
        position or as a mask. Text and categorical columns need not be listed.
    :param periods: `{column: period}` for columns that repeat, such as `{"hour": 24}`. The period
        of a date is a duration, or a number of days.
    :param inputs: "euclidean"; "latlon" if the first two columns are latitude and longitude in
        degrees; or "sphere" if the first columns are a unit vector. Ordinary columns may follow.
    :param random_state: seeds the order of the rows, and with it the result.
    :param n_jobs: how many cores to use, as in scikit-learn. -1 means all that are available.
    :param progress: whether work that takes more than two seconds shows a progress bar.
    :ivar fitted_: the fit itself, a `vish.training.Fitted`.
    :ivar n_features_in_: the number of columns of X.
    :ivar feature_names_in_: their names, if X was a data frame.

    >>> X = np.random.default_rng(0).uniform(-1, 1, size=(200, 2))
    >>> regressor = VISHRegressor().fit(X, np.sin(3 * X[:, 0]) + X[:, 1])
    >>> mean, std = regressor.predict([[0.0, 0.5]], return_std=True)
    >>> mean.round(2)
    array([0.5])
    """

    def __init__(
        self,
        num_features: int | None = None,
        *,
        num_neighbors: int | None = None,
        likelihood: str = "gaussian",
        categorical_features: Any = None,
        periods: Mapping[Any, Any] | None = None,
        inputs: str = "euclidean",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.num_features = num_features
        self.num_neighbors = num_neighbors
        self.likelihood = likelihood
        self.categorical_features = categorical_features
        self.periods = periods
        self.inputs = inputs
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """
        Choose a model for the training rows, and condition it on them.

        :param X: a table [N, D], as an array, a data frame or a Dask collection; or a re-iterable
            of (X, y) or (X, y, sample_weight) batches. Values may be missing.
        :param y: targets [N] or [N, P], none of them missing. Leave it out for a stream.
        :param sample_weight: relative precisions [N]. A row of weight 2 has half the noise
            variance. For counts it stands for two rows.
        :return: this estimator. If the fit fails, it stays as it was.
        """
        if self.likelihood not in _FAMILIES:
            raise ValueError(
                f"likelihood must be one of {list(_FAMILIES)}, not {self.likelihood!r}."
            )
        if self.likelihood != "gaussian" and y is not None and not is_dask(y):
            y = column_or_1d(as_array(y), warn=True)
        blank = self._blank()
        rows = blank._rows(X, y, sample_weight, reset=True)
        blank.is_column_ = rows.widths()[1] > 1 or (y is not None and np.ndim(as_array(y)) == 2)
        result = pipeline.fit(rows, _FAMILIES[self.likelihood], *blank._settings())
        return self._adopt(blank, result)

    @available_if(lambda self: self.likelihood == "gaussian")
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """
        Add rows. If they are refused or the call is interrupted, the estimator stays as it was.

        It makes its choices again, from all its rows, while they are at most 3,000, whenever they
        have doubled, and when new rows contradict it. With `num_neighbors=0` it lets go of its rows
        beyond 3,000, and the call that passes that size fixes the choices.

        :param X: new inputs, as for `fit`.
        :param y: their targets.
        :param sample_weight: their weights, on the scale of the earlier ones.
        :return: this estimator.
        """
        if not hasattr(self, "fitted_"):
            return self.fit(X, y, sample_weight)
        rows = self._rows(X, y, sample_weight, reset=False)
        with share_of_cores(self._num_jobs):
            self.fitted_ = Fitted(updates.update(self.fitted_.result, rows, *self._settings()))
        return self

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, with_noise: bool = True
    ) -> Any:
        """
        The mean and, if asked for, the standard deviation or the covariance.

        :param X: a table [N, D] with the columns of the fit. A Dask collection gives lazy Dask
            arrays, and a stream of batches gives an iterator of results.
        :param return_std: whether to add the standard deviations, which have the shape of the
            means.
        :param return_cov: whether to add the covariance [N, N], or [N, N, P] for several targets.
        :param with_noise: whether the spread is that of a new observation, or of the mean alone.
        :return: the means [N] or [N, P], or a pair of the means and their spread.
        """
        check_is_fitted(self)
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both.")
        marginals, has_counts = self.fitted_.marginals, self._has_counts
        moments = partial(_moments, marginals, has_counts, self.is_column_, with_noise, return_std)
        if not return_cov:
            return self._map(moments, X)
        X = self._in_memory(X)
        covariance_of = count_covariance if has_counts else Marginals.covariance
        with share_of_cores(self._num_jobs):
            mean, covariance = moments(X), covariance_of(marginals, X, with_noise)
        return mean, covariance if covariance.shape[-1] > 1 else covariance[..., 0]

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """
        Quantiles of a new observation, from the real shape of the errors. They never cross.

        :param X: inputs, as for `predict`.
        :param quantiles: Q probabilities, each between 0 and 1, in any order.
        :return: [N, Q], or [N, P, Q] for several targets. Those of counts are whole numbers.
        """
        check_is_fitted(self)
        levels = np.atleast_1d(as_numbers("quantiles", quantiles))
        if levels.ndim > 1 or not np.all((levels > 0) & (levels < 1)):
            raise ValueError(
                f"quantiles must be a list of numbers between 0 and 1, not {quantiles}."
            )
        function = count_quantiles if self._has_counts else Marginals.quantiles
        return self._map(partial(_quantiles, function, self.fitted_.marginals, levels), X)

    score = VISHEstimator.score

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = 0, with_noise: bool = True
    ) -> np.ndarray:
        """
        Joint draws at some rows, from the distribution that `predict_quantiles` describes.

        :param X: a table [N, D] in memory.
        :param n_samples: the number of draws.
        :param random_state: seeds the draws.
        :param with_noise: whether to draw new observations, or the mean function alone.
        :return: [N, n_samples], or [N, P, n_samples] for several targets.
        """
        check_is_fitted(self)
        check_integer("n_samples", n_samples, 1)
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
        draw = draw_counts if self._has_counts else Marginals.draw
        with share_of_cores(self._num_jobs):
            draws = draw(self.fitted_.marginals, self._in_memory(X), n_samples, with_noise, rng)
        return draws if draws.shape[1] > 1 else draws[:, 0]

    @property
    def _has_counts(self) -> bool:
        return isinstance(self.fitted_.result.posterior.family, Counts)

    def _rows(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Rows:
        if is_stream(X):
            data = read_stream(self, X, y, sample_weight, reset=reset)
        else:
            data = read_inputs(self, X, reset=reset), read_targets(self, y), as_array(sample_weight)
        return as_rows(data, allow_missing=self._takes_missing)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.likelihood == "poisson"
        tags.target_tags.multi_output = self.likelihood == "gaussian"
        return tags


def _quantiles(
    function: Callable, marginals: Marginals, levels: np.ndarray, X: np.ndarray
) -> np.ndarray:
    values = function(marginals, X, levels)
    return values if values.shape[1] > 1 else values[:, 0]


def _moments(
    marginals: Marginals,
    has_counts: bool,
    is_column: bool,
    with_noise: bool,
    with_std: bool,
    X: np.ndarray,
) -> Any:
    if has_counts:
        results = count_moments(marginals, X, with_noise)
    else:
        results = marginals(X, with_noise) if with_std else (marginals.mean(X),)
    mean, *stddev = (result if is_column else result[:, 0] for result in results)
    return (mean, *stddev) if with_std else mean
