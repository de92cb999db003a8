"""Columns that nearly determine each other."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from gpflow_vish.automatic.transform.contrasts import Contrasts
from gpflow_vish.estimators import VISHRegressor
from tests.estimators.tables import rmse


def journeys(num_rows, seed):
    """Each ends after its length and a short wait, and a few clocks are a day out."""
    rng = np.random.default_rng(seed)
    start, length = rng.uniform(0, 1000, num_rows), rng.gamma(4, 30, num_rows)
    wait = rng.uniform(0, 20, num_rows)
    end = start + length + wait - 1440 * (rng.random(num_rows) < 0.02)
    other = rng.normal(size=num_rows)
    return pd.DataFrame({"start": start, "length": length, "end": end, "other": other}), wait


def test_the_contrast_is_the_hidden_difference_despite_outliers():
    frame, wait = journeys(3000, 0)
    (contrast,) = Contrasts.fit(frame.to_numpy())(frame.to_numpy()).T
    is_usual = frame["end"] > frame["start"]
    assert abs(np.corrcoef(contrast[is_usual], wait[is_usual])[0, 1]) > 0.99


def test_two_mixed_causes_come_apart():
    rng = np.random.default_rng(0)
    base, smooth, steps = *rng.normal(size=(2, 4000)), rng.integers(3, size=4000)
    X = np.column_stack([100 * base, 100 * base + smooth + steps, 100 * base + smooth - steps])
    assert abs(np.corrcoef(Contrasts.fit(X)(X)[:, 0], steps)[0, 1]) > 0.99


def test_independent_and_exactly_dependent_columns_have_none():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    assert Contrasts.fit(np.column_stack([X, X[:, 0], X[:, 1] - X[:, 2]])).weights.size == 0


def test_a_regressor_finds_a_function_of_the_difference_in_any_units():
    (frame, wait), (new, new_wait) = journeys(4000, 0), journeys(1000, 1)
    y = np.sin(wait / 2) + 0.1 * np.random.default_rng(2).normal(size=4000)
    regressor, is_usual = VISHRegressor(60).fit(frame, y), new["end"] > new["start"]
    assert rmse(regressor.predict(new)[is_usual], np.sin(new_wait / 2)[is_usual]) < 0.15
    assert "start × length × end" in regressor.summary()
    factors = [1e-3, 60, -5, 1e6]
    rescaled = VISHRegressor(60).fit(frame * factors, y)
    assert_allclose(
        rescaled.predict(new * factors)[is_usual], regressor.predict(new)[is_usual], atol=0.2
    )


def test_copies_of_a_column_with_many_missing_value_codes():
    X = np.random.default_rng(0).normal(size=(2000, 20))
    X[::5, 0] = -9999
    X[:, 1] = X[:, 0]
    assert np.isfinite(Contrasts.fit(X)(X)).all()
