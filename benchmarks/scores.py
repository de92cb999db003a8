"""Fit a regression method, time it, and score it on the test rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.baselines import Predict
from benchmarks.memory import PeakMemory
from benchmarks.peers import boosted
from benchmarks.tables import Split
from benchmarks.timing import timed
from gpflow_vish.estimators import VISHRegressor

Method = Callable[[np.ndarray, np.ndarray], Predict]
"""From training rows to a function that gives predictive means and variances."""


class Result(NamedTuple):
    mse: float
    nlpd: float
    coverage: float  # Of the 95% intervals.
    fit_seconds: float
    predict_seconds: float
    peak_mb: float  # Beyond what the process held before.


HEADER = ["MSE", "NLPD", "Coverage", "Fit (s)", "Predict (s)", "Peak (MB)"]


def cells(result: Result) -> list[str]:
    formats = [".4f", ".3f", ".1%", ".1f", ".2f", ".0f"]
    return list(map(format, result, formats))


def evaluate(method: Method, data: Split) -> Result:
    with PeakMemory() as memory:
        predict, fit_seconds = timed(lambda: method(data.X, data.y))
        moments, predict_seconds = timed(lambda: predict(data.X_test))
    mean, variance = map(np.ravel, moments)
    squares = (data.y_test - mean) ** 2
    nlpd = np.mean(np.log(2 * np.pi * variance) + squares / variance) / 2
    coverage = np.mean(squares < 1.96**2 * variance)
    peak = memory.peak_mb - memory.start_mb
    return Result(squares.mean(), nlpd, coverage, fit_seconds, predict_seconds, peak)


def regressor(X: np.ndarray, y: np.ndarray, **options: object) -> Predict:
    estimator = VISHRegressor(progress=False, **options).fit(X, y)

    def predict(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, stddev = estimator.predict(X, return_std=True)
        return mean, stddev**2

    return predict


def boosting(X: np.ndarray, y: np.ndarray) -> Predict:
    """Its variance is constant: the squared error on its own validation rows."""
    model = HistGradientBoostingRegressor(max_iter=300, early_stopping=True, random_state=0)
    variance = -2 * model.fit(X, y).validation_score_[-1]
    return lambda X: (model.predict(X), np.full(len(X), variance))


def lightgbm(X: np.ndarray, y: np.ndarray) -> Predict:
    """Its variance is constant too."""
    model = boosted(X, y)
    variance = model.best_score["valid_0"]["l2"]
    return lambda X: (model.predict(X), np.full(len(X), variance))
