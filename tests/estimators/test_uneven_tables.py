"""Synthetic tables in which a few rows or values are unlike the rest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpflow_vish.estimators import VISHRegressor
from tests.estimators.tables import rmse


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_an_uneven_join_leaves_the_quantiles_right(rng):
    X = rng.normal(size=(4000, 2))
    y = X[:, 0] + rng.normal(size=4000)
    joined = np.repeat(np.arange(2000), np.where(np.arange(2000) % 10, 1, 30))
    quantiles = VISHRegressor(20).fit(X[joined], y[joined]).predict_quantiles(X[2000:], [0.1, 0.9])
    assert_allclose(np.mean(y[2000:, None] < quantiles, axis=0), [0.1, 0.9], atol=0.04)


@pytest.mark.parametrize("none", ["1900-01-01", "9999-12-31"])
def test_a_date_that_stands_for_none_does_not_flatten_the_others(rng, none):
    days = rng.integers(730, size=1000)
    f, dates = abs(days - 300) / 100, np.datetime64("2023-01-01", "s") + days * 86_400
    dates[:12] = none
    frame = pd.DataFrame({"date": dates})
    regressor = VISHRegressor().fit(frame[:600], f[:600] + 0.1 * rng.normal(size=600))
    assert rmse(regressor.predict(frame[600:]), f[600:]) < 0.05


def test_a_rare_flag_with_a_large_effect_is_the_most_important(rng):
    X = np.column_stack([rng.normal(size=5000), np.arange(5000) < 5])
    y = X[:, 0] + 200 * X[:, 1] + 0.1 * rng.normal(size=5000)  # The flag has 98% of the variance.
    assert VISHRegressor(20, num_neighbors=0).fit(X, y).feature_importances_[1] > 0.9


def test_the_baseline_is_the_average_over_the_rows_and_not_over_the_levels(rng):
    frame = pd.DataFrame({"plan": ["free"] * 950 + ["pro"] * 50})
    y = 100.0 * (frame["plan"] == "pro") + rng.normal(size=1000)
    assert_allclose(VISHRegressor().fit(frame, y).explain(frame)["baseline"], 5, atol=0.3)
