import gc
import logging
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from tests.estimators.tables import coverage, table
from tests.marks import slow

X, Y = table(120)
FRAME = pd.DataFrame(X, columns=["a", "b", "c", "d"])


def with_value(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.fixture(scope="module", params=[VISHRegressor, VISHClassifier])
def fitted(request):
    return request.param().fit(FRAME, Y > 0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((with_value(X, (7, 2), np.inf), Y > 0), "X contains infinity at row 7, column 2"),
        ((X, with_value(1.0 * (Y > 0), 9, np.inf)), "(?i)y contains infinity at row 9"),
        ((X[:0], Y[:0]), "0 sample"),
        ((X, Y[:-1] > 0), "120 rows, but Y has 119"),
        ((X, Y > 0, -np.ones(120)), "weights is negative at row 0"),
        ((X, Y > 0, np.zeros(120)), "weights are all zero"),
        ((FRAME.assign(c="1,5"), Y > 0), "Column 'c'"),
        ((np.zeros((120, 501)), Y > 0), "501 columns"),
    ],
)
def test_a_refused_fit_names_the_cause_and_changes_nothing(fitted, data, message):
    before = dict(vars(fitted))
    with pytest.raises(ValueError, match=message):
        fitted.fit(*data)
    assert vars(fitted).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(fitted).items())


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME[["a", "c", "b", "d"]], "Column 1 is 'c', but was 'b'"),
        (FRAME[["a", "b", "c"]], "missing:\n- d"),
        (FRAME.assign(d="text"), "Column 'd'"),
        (FRAME.assign(d=np.inf), "infinity at row 0, column 'd'"),
    ],
)
def test_a_refused_prediction_names_the_column(fitted, frame, message):
    with pytest.raises(ValueError, match=message):
        fitted.predict(frame)


def test_column_types_do_not_matter():
    whole = np.round(4 * X)
    types = {0: "Int64", 1: "float32", 2: "Float64", 3: object}
    expected = VISHRegressor().fit(whole, Y).predict(whole)
    for rows in (pd.DataFrame(whole).astype(types), whole.astype(np.int8), whole.tolist()):
        assert_array_equal(VISHRegressor().fit(rows, Y).predict(rows), expected)


@pytest.mark.parametrize("num_features", [None, 20])
@pytest.mark.parametrize("num_rows", [1, 2, 400])
def test_a_constant_target_or_constant_columns(num_rows, num_features):
    X, y = table(num_rows)
    assert_allclose(VISHRegressor(num_features).fit(X, 0 * y + 7).predict(X + 0.1), 7)
    mean = VISHRegressor(num_features).fit(0 * X + 3, y).predict(0 * X + 3)
    assert_allclose(mean, y.mean(), atol=0.01)


def random_table(rng, num_rows):
    """Columns of mixed kinds and scales, of which the first drives the target."""
    base = rng.normal(size=num_rows)
    kinds = [
        lambda: rng.normal(size=num_rows),
        lambda: np.exp(3 * rng.normal(size=num_rows)),
        lambda: rng.standard_cauchy(num_rows),
        lambda: rng.integers(rng.choice([2, 7, 60]), size=num_rows),
        lambda: rng.random(num_rows) < 0.005,
        lambda: np.ones(num_rows),
        lambda: base,
        lambda: base + 1e-3 * rng.normal(size=num_rows),
    ]
    columns = [base] + [kinds[kind]() for kind in rng.integers(len(kinds), size=rng.integers(20))]
    X = np.column_stack(columns) * 10.0 ** rng.integers(-20, 20, size=len(columns))
    return X, np.tanh(2 * base) + rng.choice([0.01, 0.3, 3]) * rng.standard_t(5, size=num_rows)


@pytest.mark.parametrize("seed", [0, 1, 4, 5, *map(slow, [2, 3, *range(6, 12)])])
def test_random_tables_get_a_finite_and_calibrated_fit(seed):
    rng, num_rows = np.random.default_rng(seed), [3, 30, 500, 3300][seed % 4]
    X, y = random_table(rng, num_rows + 2000)
    train, test = slice(num_rows), slice(num_rows, None)
    scale = 10.0 ** rng.integers(-20, 20)
    regressor = VISHRegressor([None, 60, 25][seed % 3]).fit(X[train], scale * y[train])
    assert np.isfinite(regressor.predict(X[test], return_std=True)).all()
    train = train if seed < 4 else slice(min(num_rows, 500))  # Sites are slow on many rows.
    classifier = VISHClassifier(40).fit(X[train], y[train] > np.median(y[train]))
    assert_allclose(classifier.predict_proba(X[test]).sum(axis=1), 1)
    counts = rng.poisson(np.exp(np.clip(y[train], -5, 5)))
    counter = VISHRegressor(20, likelihood="poisson").fit(X[train], counts)
    assert np.isfinite(counter.predict(X[test], return_std=True)).all()
    if num_rows >= 500:
        assert 0.9 < coverage(regressor, X[test], scale * y[test]) < 0.99


@pytest.mark.slow
def test_memory_for_many_test_points_is_bounded_by_a_batch():
    estimator, rows = VISHRegressor(100).fit(*table(3500)), table(1_000_000)[0]
    tracemalloc.start()
    estimator.predict(rows, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # The features alone would take 800 MB.
    with pytest.raises(ValueError, match="limit is 20,000"):
        estimator.predict(rows, return_cov=True)


@pytest.mark.parametrize("estimator", [VISHRegressor, VISHClassifier])
def test_many_fits_leave_nothing_behind_and_trace_nothing(estimator, caplog, request):
    def live_variables_and_graphs():
        gc.collect()
        return sum(issubclass(type(item), tf.Variable | tf.Graph) for item in gc.get_objects())

    counts = []
    gc.freeze()  # Earlier objects then need no scanning.
    request.addfinalizer(gc.unfreeze)
    with caplog.at_level(logging.WARNING):
        for seed in range(4):
            rows, y = table(200 + seed, seed=seed)
            estimator(20).fit(rows, y > 0).predict(X)
            counts.append(live_variables_and_graphs())
    assert counts[-1] <= counts[1]
    assert not caplog.records


_PAST_THE_LIMITS = """
import resource
import numpy as np, psutil, pytest
import gpflow_vish as vish
from gpflow_vish.estimators import VISHClassifier, VISHRegressor

X = np.random.default_rng(0).normal(size=(300, 8))
kernel = vish.kernels.Matern32(8, 8)
cap = psutil.Process().memory_info().vms + 500 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for message, request in {
    "limit is 50,000": lambda: vish.SphericalHarmonicFeatures(vish.kernels.Matern32(50, 10)),
    "from 0 to 1000": lambda: vish.kernels.Matern32(2, 10**9),
    "limit is 12,000": lambda: vish.models.CollapsedGPR((X, X[:, 0]), kernel),
    "from 1 to 4000": lambda: VISHRegressor(10**6).fit(X, X[:, 0]),
    "from 1 to 500": lambda: VISHRegressor().fit(np.zeros((5, 10**5)), np.arange(5)),
    "from 2 to 100": lambda: VISHClassifier().fit(X, np.arange(300) // 2),
}.items():
    with pytest.raises(ValueError, match=message):
        request()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_requests_past_a_limit_are_refused_under_a_memory_cap():
    result = subprocess.run(
        [sys.executable, "-c", _PAST_THE_LIMITS], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
