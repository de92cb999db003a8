"""The inputs that break GP software, through every interface that fits and predicts."""

import pickle
import subprocess
import sys
import tracemalloc
from typing import NamedTuple

import dask.array as da
import gpflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_vish as vish
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from gpflow_vish.models import CollapsedGPR
from tests.marks import slow

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, size=(300, 3))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=300)
LATLON = X[:, :2] * [90, 180]


class Fit(NamedTuple):
    """`predict` gives the mean and the spread of the latent function."""

    model: object
    predict: object


def kernel_for(X, inputs):
    return vish.kernels.Matern32(X.shape[1], 3, inputs=inputs)


def stock(model):
    return Fit(model, lambda X: [np.ravel(moment) for moment in model.predict_f(X)])


def svgp(X, y, inputs="euclidean"):
    kernel = kernel_for(X, inputs)
    features = vish.SphericalHarmonicFeatures(kernel)
    model = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(0.05), features)
    vish.training.fit_natural(model, (X, y))
    return stock(model)


def collapsed(X, y, inputs="euclidean", source=lambda *arrays: arrays):
    model = CollapsedGPR(source(X, y), kernel_for(X, inputs), noise_variance=0.05)
    model.sums()
    return Fit(model, lambda X: [np.ravel(moment) for moment in model.predict(X)])


def stream(X, y, inputs="euclidean"):
    return collapsed(X, y, inputs, lambda X, y: [(X[:100], y[:100]), (X[100:], y[100:])])


def cluster(X, y, inputs="euclidean"):
    return collapsed(X, y, inputs, lambda X, y: (da.from_array(X, (100, -1)), y))


def estimator(model):
    def predict(X):
        model.predict(X)
        return [np.ravel(moment) for moment in model.fitted_.marginals(np.asarray(X, float))]

    return Fit(model, predict)


def exact(X, y, inputs="euclidean"):
    return estimator(VISHRegressor(inputs=inputs).fit(X, y))


def regressor(X, y, inputs="euclidean"):
    return estimator(VISHRegressor(25, inputs=inputs).fit(X, y))


def counter(X, y, inputs="euclidean"):
    counts = np.round(5 * np.exp(y))
    return estimator(VISHRegressor(25, likelihood="poisson", inputs=inputs).fit(X, counts))


def classifier(X, y, inputs="euclidean"):
    return estimator(VISHClassifier(25, inputs=inputs).fit(X, np.where(np.isfinite(y), y > 0, y)))


ESTIMATORS = [exact, regressor, counter, classifier]
INTERFACES = [svgp, collapsed, stream, cluster, *ESTIMATORS]
every_interface = pytest.mark.parametrize("interface", INTERFACES)
every_estimator = pytest.mark.parametrize("interface", ESTIMATORS)


@pytest.fixture(scope="module", params=INTERFACES)
def fit(request):
    return request.param(X, Y)


def with_row(array, row, value):
    array = array.copy()
    array[row] = value
    return array


def follows(fit, X, y):
    return np.corrcoef(fit.predict(X)[0], y)[0, 1] > 0.85


@every_interface
def test_duplicate_antipodal_and_zero_rows_with_degenerate_columns(interface):
    rows, y = np.vstack([X, X[:9], -X[:9], 0 * X[:1]]), np.r_[Y, Y[:9], -Y[:9], 0]
    rows = np.column_stack([rows[:, :2], rows[:, 0], np.ones(len(rows))])
    assert follows(interface(rows, y), rows, y)


@pytest.mark.parametrize("interface", INTERFACES[1:])  # Stock models take only their own type.
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_narrow_types_equal_float64(interface, dtype):
    rows = np.round(2 * X).astype(dtype)
    expected = interface(rows.astype(float), Y).predict(rows.astype(float))
    assert_allclose(interface(rows, Y).predict(rows), expected, atol=1e-9)


@every_interface
def test_fewer_rows_than_features(interface):
    rows = np.argsort(Y)[[0, 1, 2, -3, -2, -1]]
    assert follows(interface(X[rows], Y[rows]), X[rows], Y[rows])


@pytest.mark.parametrize("interface", INTERFACES[:-1])
def test_one_row_and_a_constant_target(interface):
    for rows in (X[:1], X):
        mean, spread = interface(rows, np.ones(len(rows))).predict(rows)
        expected = np.log(14) if interface is counter else 1
        assert_allclose(mean, expected, rtol=0.2)
        assert np.all(spread >= 0)


@every_interface
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((with_row(X, 7, np.inf), Y), "X contains infinity at row 7"),
        ((X, with_row(Y, 7, np.inf)), "(?i)y contains infinity at row 7"),
        ((X[:0], Y[:0]), "no rows|0 sample"),
        ((X, Y[:-1]), "has (300|200) rows, but Y.* has (299|199)"),
    ],
)
def test_bad_training_data_is_named(interface, data, message):
    with pytest.raises(ValueError, match=message):
        interface(*data)


@pytest.mark.parametrize("interface", [svgp, collapsed, stream])
def test_masked_values_are_missing_and_not_their_fill_value(interface):
    with pytest.raises(ValueError, match="X contains NaN at row 7"):
        interface(np.ma.masked_equal(with_row(X, 7, -999), -999), Y)
    with pytest.raises(ValueError, match="(?i)y contains NaN at row 7"):
        interface(X, np.ma.masked_equal(with_row(Y, 7, -9), -9))


def test_bad_test_points_are_named_and_change_nothing(fit):
    before = fit.predict(X)
    with pytest.raises(ValueError, match="row 7"):
        fit.predict(with_row(X, 7, np.inf))
    with pytest.raises(ValueError, match="2 (columns|features)"):
        fit.predict(X[:, :2])
    assert_allclose(fit.predict(X), before, rtol=0)


def test_a_far_point_is_finite_with_a_wider_interval(fit):
    mean, spread = fit.predict(np.vstack([X, [[1e6, -1e6, 1e6]]]))
    assert np.isfinite([mean, spread]).all()
    assert spread[-1] > 2 * spread[:-1].max()


def test_one_row_alone_equals_that_row_among_many(fit):
    assert_allclose(fit.predict(X[:1]), np.array(fit.predict(X))[:, :1], atol=1e-9)


@every_interface
def test_the_globe_has_no_seam_and_swapped_columns_are_noticed(interface):
    fit = interface(LATLON, Y, "latlon")
    places = np.array([[10.0, -180], [10, 180], [10, 540], [90, 0], [90, 77]])
    for values in fit.predict(places):
        assert_allclose(values, values[[0, 0, 0, 3, 3]], atol=1e-12)
    swapped = with_row(LATLON, 7, [120, 10])
    for use in (fit.predict, lambda rows: interface(rows, Y, "latlon")):
        with pytest.raises(ValueError, match="row 7.*swapped"):
            use(swapped)


@every_interface
@pytest.mark.parametrize("row", [[0, 0, 0], [1, 1, 0]])
def test_a_row_off_the_sphere_is_named(interface, row):
    points = vish.sphere.project(X).numpy()
    with pytest.raises(ValueError, match="row 7.*unit vector"):
        interface(with_row(points, 7, row), Y, "sphere")


@every_estimator
def test_units_do_not_matter(interface):
    raw = X * [1e3, 1e-9, 1e12] + [1e9, 0, 0]
    assert_allclose(interface(raw, Y).predict(raw), interface(X, Y).predict(X), atol=1e-4)


@every_estimator
def test_reordered_and_text_columns_are_named(interface):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = interface(frame, Y).model
    with pytest.raises(ValueError, match="'b', but was 'a'"):
        model.predict(frame[["b", "a", "c"]])
    with pytest.raises(ValueError, match="Column 'c'"):
        model.predict(frame.assign(c="text"))


@pytest.mark.parametrize(
    "interface",
    [
        regressor,
        slow(counter),
        slow(classifier),
    ],
)
def test_a_large_sorted_table(interface):
    """It finds the true function, and without neighbours predictions need none of its rows."""
    rows = np.random.default_rng(1).uniform(-1, 1, size=(30_000, 3))
    y = np.sin(2 * rows[:, 0]) + rows[:, 1] + 0.1 * np.random.default_rng(2).normal(size=30_000)
    order = np.argsort(y)
    fit, truth = interface(rows[order], y[order]), np.sin(2 * X[:, 0]) + X[:, 1]
    is_shown = abs(truth) < (0.3 if interface is classifier else 9)  # Labels show only a sign.
    assert np.corrcoef(fit.predict(X)[0][is_shown], truth[is_shown])[0, 1] > 0.99
    light = fit.model.set_params(num_neighbors=0).fit(rows, 1 * (y > 0))
    assert len(pickle.dumps(light.fitted_.marginals)) < rows.nbytes / 5


@pytest.mark.parametrize("interface", [collapsed, exact, counter, classifier])
def test_many_test_points_need_little_more_memory_than_their_results(interface):
    model = interface(X[:60], Y[:60]).model
    many = np.tile(X, (3334, 1))
    tracemalloc.start()
    model.predict(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # Twenty features of every row would take 160 MB.


_LOAD = """
import sys
import numpy as np, tensorflow as tf
import gpflow_vish as vish

np.random.seed(123), tf.random.set_seed(123)
X = np.load(sys.argv[1])
for path in sys.argv[2:]:
    model = vish.load(path)
    predict = model.fitted_.marginals if hasattr(model, "fitted_") else model.predict_f
    np.save(path + ".npy", np.array(predict(X))[..., 0])
"""


@pytest.mark.slow
def test_a_new_process_with_another_seed_predicts_the_same(tmp_path):
    fits = {tmp_path / interface.__name__: interface(X, Y) for interface in INTERFACES}
    for path, fit in fits.items():
        vish.save(fit.model, path)
    np.save(tmp_path / "X.npy", X)
    subprocess.run([sys.executable, "-c", _LOAD, tmp_path / "X.npy", *fits], check=True)
    for path, fit in fits.items():
        assert_allclose(np.load(f"{path}.npy"), fit.predict(X), atol=1e-9)
