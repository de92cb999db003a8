"""Synthetic targets that are straight in heavy-tailed columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV

import gpflow_vish as vish
from gpflow_vish.automatic.transform import lines
from gpflow_vish.data import Batch
from gpflow_vish.estimators import VISHRegressor


def accounts(num_rows, unit=1.0):
    """Income, costs and an idle column; and the profit."""
    X = unit * np.random.default_rng(num_rows).lognormal(size=(num_rows, 3))
    return X, X[:, 0] - X[:, 1]


@pytest.mark.parametrize(("num_rows", "unit"), [(50, 1e9), (300, 1e-6), (2000, 1)])
def test_a_total_goes_on_far_beyond_the_rows(num_rows, unit):
    far = unit * np.array([[200, 30, 1], [5, 100, 1]])
    mean = VISHRegressor().fit(*accounts(num_rows, unit)).predict(far)
    assert_allclose(mean, unit * np.array([170, -95]), rtol=0.01)


def test_a_target_that_levels_off_gets_no_line():
    X, _ = accounts(300)
    regressor = VISHRegressor().fit(X, np.log(X[:, 0]))
    assert regressor.predict([[1e4, 1, 1]]) < np.log(1e4)


def test_a_line_is_saved_exported_and_explained_by_its_own_column(tmp_path):
    regressor, far = VISHRegressor().fit(*accounts(300)), np.array([[200.0, 30, 1], [100, 30, 1]])
    vish.save(regressor, tmp_path / "model.vish")
    assert_allclose(vish.load(tmp_path / "model.vish").predict(far), [170, 70], rtol=0.01)
    assert_allclose(regressor.to_gpflow().predict_f(far)[0][:, 0], [170, 70], rtol=0.01)
    assert np.diff(regressor.explain(far)["x0"]) == pytest.approx(-100, rel=0.01)


def test_the_left_out_error_is_scikit_learns():
    X, y = accounts(40)
    y = y + np.random.default_rng(0).normal(size=40)
    expected = -RidgeCV(40 * lines._PENALTIES).fit(X, y).best_score_
    rows = Batch(X, (y - y.mean())[:, None], np.ones((40, 1)))
    assert lines._ridge_error(rows) == pytest.approx(expected)


def test_collinear_spectra_stay_in_line_beyond_the_training_rows():
    rng, waves = np.random.default_rng(0), np.linspace(0, 1, 40)
    amounts = np.column_stack([rng.gamma(6, size=150), rng.normal(size=(150, 3))])
    amounts[-1, 0] = 25
    X = amounts @ (np.cos(np.outer([0.5, 3, 6, 9], waves)) * [[1], [0.3], [0.03], [0.003]])
    X, y = X + 1e-4 * rng.normal(size=X.shape), amounts[:, 3]
    assert abs(VISHRegressor().fit(X[:-1], y[:-1]).predict(X[-1:]) - y[-1]) < 0.3
