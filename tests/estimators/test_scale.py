"""Streams, updates, Dask and files, through the estimators."""

import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_vish as vish
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from tests.estimators.tables import coverage, rmse, smooth, table

X, Y = table(8000)
X_TEST, _ = table(300, seed=1)
LABELS = np.where(Y > 0, "up", "down")


def batches(*arrays):
    return list(zip(*(np.array_split(array, 7) for array in arrays), strict=True))


@pytest.fixture(scope="module")
def in_memory():
    return VISHRegressor(60).fit(X, Y)


@pytest.mark.slow
def test_a_sorted_stream_fits_and_predicts(in_memory):
    order = np.argsort(X[:, 0])
    streamed = VISHRegressor(60).fit(batches(X[order], Y[order]))
    predicted = np.concatenate(list(streamed.predict(iter(np.array_split(X_TEST, 3)))))
    assert_allclose(predicted, streamed.predict(X_TEST))
    errors = [rmse(mean, smooth(X_TEST)) for mean in (predicted, in_memory.predict(X_TEST))]
    assert errors[0] < errors[1] + 0.02
    assert VISHClassifier(60).fit(batches(X[order], LABELS[order])).score(X, LABELS) > 0.9


@pytest.mark.parametrize("estimator", [VISHRegressor(), VISHClassifier()])
def test_a_one_shot_iterator_is_refused_unread(estimator):
    stream = iter(batches(X, Y > 0))
    with pytest.raises(ValueError, match=r"(?i)re-iterable|one-shot|once"):
        estimator.fit(stream)
    assert len(list(stream)) == 7


def test_a_memory_map_gives_the_same_fit(in_memory, tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_allclose(VISHRegressor(60).fit(mapped, Y).predict(mapped), in_memory.predict(X))


@pytest.mark.slow
def test_parquet_files_on_a_cluster_give_the_same_fit(in_memory, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=Y, label=LABELS)
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path)
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        rows = dd.read_parquet(tmp_path)
        regressor = VISHRegressor(60).fit(rows[list("abcd")], rows["y"])
        mean, stddev = regressor.predict(rows[list("abcd")], return_std=True)
        expected = in_memory.predict(X, return_std=True)
        assert_allclose([mean.compute(), stddev.compute()], expected, atol=1e-8)
        with pytest.raises(ValueError, match="Column 0 is 'b'"):
            regressor.predict(rows[list("bacd")])
        classifier = VISHClassifier(60, num_neighbors=0).fit(rows[list("abcd")], rows["label"])
        assert np.mean(classifier.predict(rows[list("abcd")]).compute() == LABELS) > 0.9


def test_updates_equal_one_model_of_all_rows(monkeypatch):
    monkeypatch.setattr("gpflow_vish.automatic.starts.with_scale", lambda candidate, *_: candidate)
    estimator = VISHRegressor(60, num_neighbors=0).fit(X[:4000], Y[:4000])
    estimator.partial_fit(X[4000:4001], Y[4000:4001]).partial_fit(batches(X[4001:], Y[4001:]))
    fitted, model = estimator.fitted_, estimator.model_
    data = fitted.inputs(X), (Y - fitted.targets.mean) / fitted.targets.spread
    whole = vish.models.CollapsedGPR(data, model.kernel, noise_variance=model.noise_level.numpy())
    expected = fitted.targets.mean + fitted.targets.spread * whole.predict(fitted.inputs(X_TEST))[0]
    assert_allclose(estimator.predict(X_TEST), expected[:, 0], atol=1e-8)


def test_small_first_batches_do_not_fix_the_choices():
    estimator = VISHRegressor(80)
    for start, stop in [(0, 5), (5, 100), (100, 3500), (3500, 5000)]:
        estimator.partial_fit(X[start:stop], Y[start:stop])
    assert estimator.fitted_.result.posterior.sums[0].count == 5000
    assert rmse(estimator.predict(X_TEST), smooth(X_TEST)) < 0.08


@pytest.mark.parametrize("num_rows", [100, 3500])
def test_a_refused_update_changes_nothing(num_rows):
    estimator = VISHRegressor(30).fit(X[:num_rows], Y[:num_rows])
    before = estimator.predict(X_TEST)
    with pytest.raises(ValueError, match="NaN at row 7999"):
        estimator.partial_fit(X, np.append(Y[:-1], np.nan))
    assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict(X_TEST), before)


_GO_ON = """
import sys, numpy as np, gpflow_vish as vish
estimator, (X, y) = vish.load(sys.argv[1]), np.load(sys.argv[2]).values()
before = estimator.predict(X, return_std=True)
np.save(sys.argv[3], [before, estimator.partial_fit(X, y).predict(X, return_std=True)])
"""


@pytest.mark.slow
def test_a_new_process_predicts_the_same_and_goes_on(tmp_path):
    estimator = VISHRegressor(40).fit(X[:4000], Y[:4000] * np.exp(X[:4000, 3]))
    paths = [tmp_path / name for name in ("model.vish", "rows.npz", "out.npy")]
    vish.save(estimator, paths[0])
    np.savez(paths[1], X[7000:], Y[7000:])
    subprocess.run([sys.executable, "-c", _GO_ON, *paths], check=True)
    before = estimator.predict(X[7000:], return_std=True)
    after = estimator.partial_fit(X[7000:], Y[7000:]).predict(X[7000:], return_std=True)
    assert_allclose(np.load(paths[2]), [before, after], atol=1e-10)


def test_a_stream_of_frames_is_read_by_name():
    frame = pd.DataFrame(X[:200], columns=list("abcd"))
    swapped = frame[list("bacd")]
    with pytest.raises(ValueError, match="Column 0 is 'b'"):
        VISHRegressor().fit([(frame, Y[:200]), (swapped, Y[:200])])
    estimator = VISHRegressor().fit([[frame, Y[:200]]])
    assert_allclose(next(estimator.predict([[frame, Y[:200]]])), estimator.predict(frame))
    with pytest.raises(ValueError, match="Column 0 is 'b'"):
        next(estimator.predict([swapped]))


def test_a_data_set_with_text_labels():
    dataset = tf.data.Dataset.from_tensor_slices((X[:300], LABELS[:300])).batch(100)
    assert VISHClassifier().fit(dataset).classes_.tolist() == ["down", "up"]


def test_updates_that_the_first_fit_cannot_follow_are_not_silent():
    estimator = VISHRegressor(40, num_neighbors=0).fit(X[:3500], Y[:3500])
    later = X + [6, 0, 0, 0]
    with pytest.warns(UserWarning, match="outside the range"):
        estimator.partial_fit(later, smooth(later))
    assert coverage(estimator, later, smooth(later)) > 0.92


def test_an_update_after_mostly_zero_weights():
    estimator = VISHRegressor().fit(X[:3200], Y[:3200], np.arange(3200) < 100)
    assert len(estimator.partial_fit(X[-50:], Y[-50:]).model_.data[0]) == 150


def test_rows_that_are_sent_again_do_not_narrow_the_intervals():
    regressor = VISHRegressor(40).fit(X[:500], Y[:500]).partial_fit(X[200:600], Y[200:600])
    assert coverage(regressor, *table(1000, seed=2)) > 0.92


def test_an_update_keeps_the_skew_of_repeated_inputs():
    rng = np.random.default_rng(0)
    rows = rng.integers(50, size=(5500, 1)) / 7
    y = rows[:, 0] + rng.lognormal(size=5500)
    regressor = VISHRegressor(20).fit(rows[:5000], y[:5000]).partial_fit(rows[5000:], y[5000:])
    is_below = y[:, None] < regressor.predict_quantiles(rows, [0.1, 0.5])
    assert_allclose(is_below.mean(axis=0), [0.1, 0.5], atol=0.06)


def test_an_update_names_the_row_of_a_bad_location():
    places = 50 * X[:200, :2]
    regressor = VISHRegressor(20, inputs="latlon").fit(places[:100], Y[:100])
    places[107, 0] = np.nan
    with pytest.raises(ValueError, match="row 7,"):
        regressor.partial_fit(places[100:], Y[100:200])


def test_a_fit_without_scikit_learn_draws_with_its_covariance():
    fitted = vish.training.fit_regression((X[:100], Y[:100]), num_features=10)
    rows = 2 * X[100:106]
    draws = fitted.draw(rows, 20_000, False, np.random.default_rng(0))[:, 0]
    covariance = fitted.covariance(rows, with_noise=False)[..., 0]
    assert_allclose(np.cov(draws), covariance, atol=0.05 * covariance.max())


def test_a_fit_without_scikit_learn_checks_its_widths():
    fitted = vish.training.fit_regression((X[:100], Y[:100]), num_features=10)
    with pytest.raises(ValueError, match="1 columns, but the fit had 4"):
        fitted.marginals(X[:5, :1])
    with pytest.raises(ValueError, match="numbers of inputs and targets"):
        vish.training.add_rows(fitted, (X[:5, :1], Y[:5]))
