"""Tables as they come: text, categories, times and gaps. All of them are synthetic."""

from datetime import timedelta
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_vish as vish
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from tests.estimators.tables import coverage, rmse

TOWNS = {"Zürich": 2.0, "NA": -1.0, "$5 and $10": 0.0, "Oslo": 1.0, None: -2.0}


def orders(num_rows, seed=0):
    """A frame, its targets, and their mean."""
    rng = np.random.default_rng(seed)
    hours = rng.integers(24 * 60, size=num_rows)
    frame = pd.DataFrame(
        {
            "price": rng.normal(size=num_rows).round(2),
            "town": rng.choice(list(TOWNS), num_rows),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], num_rows)),
            "gift": rng.random(num_rows) < 0.3,
            "at": pd.Timestamp("2024-03-01", tz="Europe/Oslo") + pd.to_timedelta(hours, "h"),
            "wait": pd.to_timedelta(rng.integers(600, size=num_rows), "s"),
            "age": np.where(rng.random(num_rows) < 0.2, np.nan, rng.normal(size=num_rows)),
            "id": [f"order {seed}-{row}" for row in range(num_rows)],
        }
    )
    f = frame["price"] * np.where(frame["size"] == "M", -1, 1) + frame["gift"]
    f += [TOWNS[None if pd.isna(town) else town] for town in frame["town"]]
    f += np.sin(frame["at"].dt.hour * np.pi / 12) + frame["wait"].dt.seconds / 600
    f = (f + frame["age"].fillna(3) / 2).to_numpy(float)
    return frame, f + 0.2 * rng.normal(size=num_rows), f


(X, Y, _), (X_TEST, Y_TEST, F_TEST) = orders(700), orders(500, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return VISHRegressor(60).fit(X, Y)


def test_every_kind_of_column_is_learned(fitted):
    assert rmse(fitted.predict(X_TEST), F_TEST) < 0.15
    assert 0.92 < coverage(fitted, X_TEST, Y_TEST) < 0.99
    assert fitted.feature_importances_[-1] < 1e-6
    assert max(map(len, fitted.summary().splitlines())) <= 100


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.convert_dtypes]
)
def test_each_library_gives_the_same_predictions(fitted, convert):
    expected = fitted.predict(X_TEST)
    assert_array_equal(fitted.predict(convert(X_TEST)), expected)
    assert_array_equal(VISHRegressor(60).fit(convert(X), pl.Series(Y)).predict(X_TEST), expected)


def test_dask_and_streams_give_the_same_predictions(fitted):
    lazy, expected = dd.from_pandas(X.assign(y=Y), npartitions=3), fitted.predict(X)
    on_dask = VISHRegressor(60).fit(lazy[list(X)], lazy["y"])
    assert_allclose(on_dask.predict(lazy[list(X)]).compute(), expected, atol=1e-9)
    assert on_dask.score(lazy[list(X)], lazy["y"]) == pytest.approx(fitted.score(X, Y))
    assert_allclose(np.concatenate(list(fitted.predict([X[:9], X[9:]]))), expected, atol=1e-9)
    streamed = VISHRegressor(60).fit([(X[:300], Y[:300]), (X[300:], Y[300:])])
    assert rmse(streamed.predict(X_TEST), F_TEST) < 0.15


def test_labels_on_dask_may_be_a_column_of_integer_categories():
    frame = X[["price", "town"]].assign(label=pd.Categorical(7 * (X["price"] > 0)))
    lazy = dd.from_pandas(frame, npartitions=2)
    classifier = VISHClassifier(20).fit(lazy[["price", "town"]], lazy[["label"]])
    assert classifier.classes_.tolist() == [0, 7]
    assert classifier.score(lazy[["price", "town"]], lazy["label"]) > 0.97


def test_other_ways_to_store_the_same_values(fitted):
    stored = X_TEST.assign(
        price=[Decimal(f"{price:.2f}") for price in X_TEST["price"]],
        town=(X_TEST["town"] + " ").fillna(""),
        size=X_TEST["size"].astype(object),
        gift=X_TEST["gift"].astype(object),
        at=X_TEST["at"].dt.tz_convert("UTC"),
        wait=X_TEST["wait"].astype(object),
        age=X_TEST["age"].astype(object).where(X_TEST["age"].notna(), pd.NA),
    )
    assert_array_equal(fitted.predict(stored), fitted.predict(X_TEST))
    as_text = X_TEST.assign(at=X_TEST["at"].astype(str), price=X_TEST["price"].astype(str))
    assert_allclose(fitted.predict(as_text), fitted.predict(X_TEST))


def test_renamed_levels_and_reordered_rows_fit_as_well():
    renamed, test = (frame.assign(town=frame["town"].str[::-1]) for frame in (X, X_TEST))
    assert rmse(VISHRegressor(60).fit(renamed[::-1], Y[::-1]).predict(test), F_TEST) < 0.15


def test_the_rows_of_a_new_level_share_its_effect(fitted):
    rows = X_TEST[:60].assign(town=["Lima", "Quito"] * 30, id=X["id"][0])
    covariance = fitted.predict(rows, return_cov=True, with_noise=False)[1]
    # The known towns' effects have a variance of 2.
    assert covariance[::2, ::2].mean() - covariance[::2, 1::2].mean() > 1
    draws = fitted.sample_y(rows, 4000, with_noise=False)
    assert_allclose(np.cov(draws), covariance, atol=0.15 * covariance.max())


@pytest.mark.parametrize("change", [{"town": "Lima"}, {"price": None}])
def test_a_new_level_or_a_new_gap_gets_a_middling_mean_and_a_wide_interval(fitted, change):
    mean, stddev = fitted.predict(X_TEST.assign(**change), return_std=True)
    assert abs(np.mean(mean - F_TEST)) < 0.4
    assert np.mean(abs(Y_TEST - mean) < 1.96 * stddev) > 0.9
    assert np.median(stddev) < 2.5 * rmse(mean, Y_TEST)


def test_thousands_of_levels_shrink_by_their_size():
    rng = np.random.default_rng(0)
    effects, x = rng.normal(size=3000), rng.normal(size=9000)
    levels = (3000 * rng.random(9000) ** 2).astype(int)
    y = 3 * np.sin(2 * x) + effects[levels] + rng.normal(size=9000)
    rows = np.column_stack([x, levels])
    regressor = VISHRegressor(60, categorical_features=[1]).fit(rows[:6000], y[:6000])
    counts = np.bincount(levels[:6000], minlength=3000)
    best = np.bincount(levels[:6000], (y - 3 * np.sin(2 * x))[:6000], 3000) / (counts + 1)
    mean, stddev = regressor.predict(rows[6000:], return_std=True)
    ideal = rmse(3 * np.sin(2 * x[6000:]) + best[levels[6000:]], y[6000:])
    assert rmse(mean, y[6000:]) < 1.03 * ideal
    assert 0.93 < coverage(regressor, rows[6000:], y[6000:]) < 0.97
    seen = counts[levels[6000:]]
    assert stddev[seen == 0].mean() > 1.1 * stddev[seen > 10].mean()


def test_masked_values_are_missing():
    x = np.random.default_rng(0).normal(size=(300, 2))
    masked = np.ma.masked_equal(np.where(x[:, :1] > 1, [1e20, 0], x), 1e20)
    mean = VISHRegressor().fit(masked, 5 * (x[:, 0] > 1)).predict([[np.nan, 0], [0, 0]])
    assert_allclose(mean, [5, 0], atol=0.1)


def test_a_periodic_column_joins_its_ends():
    rng = np.random.default_rng(0)
    wind = pd.DataFrame({"bearing": rng.uniform(20, 340, 400)})
    y = np.cos(np.radians(2 * wind["bearing"])) + 0.05 * rng.normal(size=400)
    regressor = VISHRegressor(periods={"bearing": 360}).fit(wind, y)
    assert_allclose(regressor.predict(pd.DataFrame({"bearing": [0, 360, -720]})), 1, atol=0.1)


def test_a_trend_and_its_seasons_go_on():
    months, rng = pd.date_range("2000", periods=144, freq="MS"), np.random.default_rng(0)
    y = (1 + np.arange(144) / 40) * rng.uniform(0.7, 1.3, 12)[months.month - 1]
    y, frame = y * (1 + 0.02 * rng.normal(size=144)), pd.DataFrame({"month": months.date})
    mean, stddev = VISHRegressor().fit(frame[:120], y[:120]).predict(frame[120:], return_std=True)
    assert rmse(mean, y[120:]) < 0.6 * rmse(np.tile(y[108:120], 2), y[120:])
    assert np.mean(abs(y[120:] - mean) < 1.96 * stddev) > 0.8
    assert stddev[12:].mean() > stddev[:12].mean()


def test_a_file_keeps_the_columns_and_takes_more_rows(tmp_path):
    options = {"periods": {"wait": timedelta(minutes=20)}, "categorical_features": X.columns[3:4]}
    regressor = VISHRegressor(30, **options).fit(X[:200], Y[:200])
    vish.save(regressor, tmp_path / "file")
    loaded = vish.load(tmp_path / "file")
    assert_allclose(*(r.predict_quantiles(X_TEST, [0.1, 0.9]) for r in (loaded, regressor)))
    assert loaded.partial_fit(X[200:], Y[200:]).score(X_TEST, Y_TEST) > regressor.score(
        X_TEST, Y_TEST
    )


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        (
            {},
            {"price": X["price"].astype(str).where(X.index != 7, "?")},
            "'price'.*row 7 has '\\?'",
        ),
        ({}, {"price": X["price"].astype(str).str.replace(".", ",")}, "'price' of X holds numbers"),
        ({}, {"age": np.where(X.index == 3, np.inf, 0)}, "infinity at row 3, column 'age'"),
        ({}, {"id": [[1]] * len(X)}, "column 'id'"),
        ({"categorical_features": ["twon"]}, {}, "categorical_features has 'twon'"),
        ({"periods": {"town": 3}}, {}, "'town' holds categories"),
        ({"periods": {"price": 0}}, {}, "period of column 'price' must be positive"),
        ({"inputs": "latlon"}, {}, "first columns must be plain numbers"),
    ],
)
def test_errors_name_the_column(options, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        VISHRegressor(**options).fit(X.assign(**change), Y)


def test_a_missing_target_names_its_row():
    for gap in np.nan, None, pd.NA:
        with pytest.raises(ValueError, match="Y contains NaN at row 5"):
            VISHRegressor().fit(X, pd.Series([*Y[:5], gap, *Y[6:]], dtype=object))


def test_contributions_add_up_and_match_the_true_terms(fitted):
    parts = pd.DataFrame(fitted.explain(X_TEST))
    assert_allclose(parts.sum(axis=1), fitted.predict(X_TEST))
    assert_allclose(parts["baseline"], Y.mean(), atol=0.02)
    assert parts["gift"][X_TEST["gift"]].mean() - parts["gift"][~X_TEST["gift"]].mean() > 0.8
    assert_allclose(pd.DataFrame(fitted.explain(X_TEST[:1])), parts[:1], atol=1e-9)


@pytest.mark.parametrize("num_neighbors", [None, 0])
def test_an_additive_function_is_explained_column_by_column(num_neighbors):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (3100 if num_neighbors == 0 else 300, 2))
    y = np.sin(2 * x[:, 0]) + x[:, 1] ** 2 + 0.1 * rng.normal(size=len(x))
    parts = VISHRegressor(30, num_neighbors=num_neighbors).fit(x, y).explain(x)
    assert rmse(parts["x0"], np.sin(2 * x[:, 0])) < 0.2
    assert parts["baseline"][0] == pytest.approx(y.mean(), abs=0.05)


def test_familiar_gaps_get_no_wider_intervals(fitted):
    stddev = fitted.predict(X_TEST, return_std=True)[1]
    for name in "town", "age":
        assert np.median(stddev[X_TEST[name].isna()]) < 1.3 * np.median(stddev)


def test_a_gap_in_only_one_of_two_columns_that_share_their_gaps_is_unfamiliar():
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((500, 1)) < 0.3, np.nan, rng.normal(size=(500, 2)))
    regressor = VISHRegressor(30).fit(rows, np.nansum(rows, axis=1) + 0.1 * rng.normal(size=500))
    both, *one = regressor.predict([[np.nan] * 2, [np.nan, 0], [0, np.nan]], return_std=True)[1]
    assert both < 0.2
    assert min(one) > 0.7


def test_an_empty_first_partition_settles_no_types(fitted):
    text = X.assign(at=X["at"].astype(str), price=X["price"].astype(str), y=Y)
    lazy = dd.concat([dd.from_pandas(part, npartitions=1) for part in (text[:0], text)])
    assert VISHRegressor(9).fit(lazy[list(X)], lazy["y"]).schema_.kinds == fitted.schema_.kinds


def test_a_column_may_be_called_baseline():
    frame = X[["price", "gift"]].set_axis(["baseline", "gift"], axis=1)
    parts = VISHRegressor(9).fit(frame, 3 * X["price"] + 0.1 * Y).explain(frame)
    assert np.ptp(parts["baseline"]) == 0
    assert parts["baseline (column)"].std() == pytest.approx(3, rel=0.1)


def test_an_update_learns_new_levels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=5000), "shop": rng.choice(list("abcde"), 5000)})
    frame.loc[4000:, "shop"] = rng.choice(list("fg"), 1000)
    f = frame["x"] + frame["shop"].map(dict(zip("abcdefg", [0, 4, -4, 2, -2, 1, -1], strict=True)))
    y = f + 0.1 * rng.normal(size=5000)
    regressor = VISHRegressor(20).fit(frame[:4000], y[:4000]).partial_fit(frame[4000:], y[4000:])
    assert rmse(regressor.predict(frame[4000:]), f[4000:]) < 0.1


@pytest.mark.parametrize("num_days", [1, 3])
def test_the_date_of_an_export_is_no_trend(num_days):
    frame = X[["price", "at"]].assign(exported=np.datetime64("2024-05") + np.arange(700) % num_days)
    regressor = VISHRegressor(30).fit(frame, X["price"] + X["at"].dt.month + Y / 50)
    later = regressor.predict(frame.assign(exported=np.datetime64("2026-01-01")))
    assert rmse(later, regressor.predict(frame)) < 0.1


def test_text_that_was_always_missing_may_appear_later():
    frame = X[["price"]].assign(note=pd.Series([None] * 700, dtype="string"))
    regressor = VISHRegressor(20).fit(frame, Y)
    assert_allclose(
        regressor.predict(frame.assign(note="late")), regressor.predict(frame), atol=0.1
    )


def test_large_levels_are_the_same_to_training_rows_and_new_ones(fitted):
    inputs, rows = fitted.fitted_.inputs, fitted.fitted_.result.memory.rows.X
    sizes = next(c for c in inputs.columns.categories if c.column == 2)
    folds = np.arange(len(rows)) % 8
    assert_array_equal(sizes(rows, folds)[1], sizes(rows, None)[1])


@pytest.mark.parametrize(("num_levels", "repeats"), [(12, 24), (60, 5)])
@pytest.mark.parametrize("seed", range(6))
def test_categories_alone_are_about_as_good_as_their_means(num_levels, repeats, seed):
    rng = np.random.default_rng(seed)
    effects, levels = rng.normal(size=num_levels), np.arange(num_levels * repeats) % num_levels
    frame = pd.DataFrame({"school": [f"s{level}" for level in levels], "region": levels % 2})
    frame["sex"] = np.where(levels % 3, "girls", "boys")
    f = effects[levels] + levels % 2
    regressor = VISHRegressor().fit(frame, f + 0.7 * rng.normal(size=len(f)))
    assert rmse(regressor.predict(frame), f) < 1.6 * 0.7 / np.sqrt(repeats)
