"""Synthetic tables in which a few rows or values are unlike the rest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from gpflow_vish.estimators import VISHClassifier, VISHRegressor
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


@pytest.mark.parametrize("shape", [(40,), (12, 15)])
@pytest.mark.parametrize("likelihood", ["logistic", "poisson"])
def test_cells_with_many_rows_are_about_as_good_as_their_means(rng, shape, likelihood):
    cells = pd.DataFrame(np.indices(shape).reshape(len(shape), -1).T).astype("category")
    f, at = rng.normal(size=len(cells)), np.arange(100 * len(cells)) % len(cells)
    if likelihood == "logistic":
        truth = expit(f)
        y = rng.random(len(at)) < truth[at]
        predicted = VISHClassifier().fit(cells.iloc[at], y).predict_proba(cells)[:, 1]
    else:
        truth = np.exp(f / 2)
        y = rng.poisson(truth[at])
        predicted = VISHRegressor(likelihood="poisson").fit(cells.iloc[at], y).predict(cells)
    assert rmse(predicted, truth) < 1.3 * rmse(np.bincount(at, y) / 100, truth)


@pytest.mark.parametrize("dispersion", [0.0, 0.5])
def test_repeated_counts_show_their_overdispersion(rng, dispersion):
    cells, rates = pd.DataFrame({"shop": list("abcdef")}), np.array([20, 5, 40, 10, 80, 30])
    noise = np.exp(dispersion * rng.normal(size=(500, 6)) - dispersion**2 / 2)
    y = rng.poisson(rates * noise)
    regressor = VISHRegressor(likelihood="poisson").fit(pd.concat([cells] * 500), y.ravel())
    assert_allclose(regressor.predict(cells, return_std=True), [y.mean(0), y.std(0)], rtol=0.2)


def test_a_tally_of_counts_is_not_overdispersed(rng):
    rows = pd.DataFrame({"shop": list("abcdef") * 1000, "y": rng.poisson(5, 6000)})
    tally = rows.value_counts().reset_index(name="rows")
    regressor = VISHRegressor(likelihood="poisson").fit(tally[["shop"]], tally["y"], tally["rows"])
    assert_allclose(regressor.predict(rows[["shop"]][:6], return_std=True)[1], 5**0.5, rtol=0.2)


def test_a_column_that_is_almost_always_missing_is_explained(rng):
    frame = pd.DataFrame({"plan": list("abcd") * 25_000, "x": np.nan})
    frame.loc[:9, "x"] = np.arange(10.0)
    regressor = VISHRegressor().fit(frame, 100 * frame["x"].fillna(0) + rng.normal(size=100_000))
    assert_allclose(sum(regressor.explain(frame[:20]).values()), regressor.predict(frame[:20]))
