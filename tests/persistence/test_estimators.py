import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_vish as vish
from gpflow_vish.estimators import VISHRegressor
from tests.persistence.cases import FIXTURES
from tests.persistence.estimators import ESTIMATORS, X_NEW, X, Y, outputs

SAVED = sorted(FIXTURES.glob("*/estimators/*.vish"))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_file_and_a_pickle_keep_everything(name, tmp_path):
    estimator = ESTIMATORS[name]()
    vish.save(estimator, tmp_path / "estimator.vish")
    for copy in (vish.load(tmp_path / "estimator.vish"), pickle.loads(pickle.dumps(estimator))):
        assert_allclose(outputs(copy), outputs(estimator), atol=1e-12)
        assert_array_equal(copy.predict(X_NEW), estimator.predict(X_NEW))
        assert (copy.summary(), copy.get_params()) == (estimator.summary(), estimator.get_params())


def test_every_kind_has_a_file():
    assert {path.stem for path in SAVED} == set(ESTIMATORS)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_files_from_earlier_releases(path):
    assert_allclose(outputs(vish.load(path)), np.loadtxt(path.with_suffix(".txt")), rtol=1e-6)


def test_a_saved_file_goes_on_fitting():
    estimator = vish.load(FIXTURES / "format_1/estimators/features.vish")
    assert estimator.partial_fit(X[:50], Y[:50]).model_.sums().count == len(X) + 50


@pytest.mark.parametrize("name", ["exact", "contrasts"])
def test_a_migrated_fit_saves_again_and_takes_more_rows(name, tmp_path):
    estimator = vish.load(next(path for path in SAVED if path.stem == name))
    vish.save(estimator, tmp_path / "again.vish")
    again = vish.load(tmp_path / "again.vish")
    assert_allclose(outputs(again), outputs(estimator), atol=1e-12)
    assert again.summary() == estimator.summary()
    rows = X[:200].assign(lon=X["lat"] + X["lon"] / 50) if name == "contrasts" else X[:200]
    before = again.predict(rows).mean(axis=0)
    after = again.partial_fit(rows, np.column_stack([Y, Y])[:200] + 2).predict(rows).mean(axis=0)
    assert np.all(after > before + 0.05)


def test_an_estimator_with_a_random_state_object_is_saved(tmp_path):
    estimator = VISHRegressor(random_state=np.random.RandomState(0)).fit(X[:20], Y[:20])
    vish.save(estimator, tmp_path / "estimator.vish")
    assert_array_equal(outputs(vish.load(tmp_path / "estimator.vish")), outputs(estimator))
