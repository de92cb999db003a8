"""The GPU's programs, compiled by XLA for the CPU, against NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from threadpoolctl import threadpool_limits

import gpflow_vish as vish
from gpflow_vish.estimators import VISHRegressor, base
from gpflow_vish.models import CollapsedGPR, device
from gpflow_vish.models.sums import float32_suffices
from gpflow_vish.parallel import parallel_map
from tests.marks import slow
from tests.models.cases import assert_close, collapsed, table


def pretend_gpu(monkeypatch):
    """Send batches of 64 rows down the GPU's path, and return the programs that they run."""
    programs, compile_program = [], device.xla_program

    def record(*arguments):
        programs.append(compile_program(*arguments))
        return programs[-1]

    device._checked_program.cache_clear()
    monkeypatch.setattr(device, "default_gpu", lambda: "CPU:0")
    monkeypatch.setattr(device, "_is_quicker", lambda *_: True)
    monkeypatch.setattr(device, "_failed", set())
    monkeypatch.setattr(device, "gpu_batch_size", lambda _: 64)
    monkeypatch.setattr(device, "xla_program", record)
    return programs


def test_values_equal_numpy_with_one_program_for_each_task(monkeypatch, caplog):
    def results(num_rows, bias):
        X, Y = table(num_rows, num_targets=2)
        kernel = vish.kernels.ArcCosine(2, bias=bias)
        features = vish.SphericalHarmonicFeatures(kernel, 10)
        model = CollapsedGPR((X, Y, abs(X[:, 0])), kernel, features, noise_variance=[0.1, 0.3])
        return [*model.sums(), *model.predict(X), *model.predictor()(X, with_variance=False)]

    cases = [(200, 1.0), (64, 0.5), (129, 2.0)]
    expected = [results(*case) for case in cases]
    programs = pretend_gpu(monkeypatch)
    for case, values in zip(cases, expected, strict=True):
        assert_close(results(*case), values, 1e-10)
    assert [program.experimental_get_tracing_count() for program in programs] == [1, 1, 1]
    assert not caplog.records


@pytest.mark.parametrize(
    ("inputs", "row", "message"),
    [
        ("euclidean", [1e200, 0], "infinity or a value near it"),
        ("sphere", [0.5, 0.5], "not a unit vector"),
        ("latlon", [120, 0], "Are the columns swapped"),
    ],
)
def test_inputs_are_still_checked(monkeypatch, inputs, row, message):
    X, Y = table(200)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    programs = pretend_gpu(monkeypatch)
    model = CollapsedGPR((X.copy(), Y), vish.kernels.Matern32(2, 2, inputs=inputs))
    X[150] = row
    for task in (model.predict, lambda X: model.partial_fit((X, Y))):
        with pytest.raises(ValueError, match=f"In row 150, .*{message}"):
            task(X)
    assert len(programs) == 2


def test_less_than_a_batch_stays_with_numpy(monkeypatch):
    programs = pretend_gpu(monkeypatch)
    collapsed(table(63)).predict(table(63)[0])
    assert not programs


def test_a_device_scope_keeps_the_work_on_the_cpu():
    with tf.device("CPU"):
        assert device.default_gpu() is None


def test_a_short_stream_is_not_padded_and_worker_threads_keep_off_the_gpu(monkeypatch):
    programs = pretend_gpu(monkeypatch)
    collapsed([table(10)]).elbo()
    assert not programs
    with threadpool_limits(2):
        assert list(parallel_map(lambda _: device.gpu_for(10**6, 10), range(2))) == [None, None]


def test_a_device_that_fails_is_named_once_and_the_cpu_takes_over(monkeypatch):
    def out_of_memory(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "Out of memory")

    X, Y = table(500)
    expected = collapsed((X, Y)).predict(X)
    pretend_gpu(monkeypatch)
    monkeypatch.setattr(device, "run", out_of_memory)
    with pytest.warns(UserWarning, match="CPU:0 cannot do this work.*Out of memory") as caught:
        assert_close(collapsed((X, Y)).predict(X), expected, 1e-10)
    assert len(caught) == 1
    assert device.gpu_for(10**6, 10) is None


@pytest.mark.parametrize(("seconds", "is_used"), [(1.0, True), (3.0, False)])
def test_a_gpu_is_used_only_if_it_is_quicker(monkeypatch, seconds, is_used):
    monkeypatch.setattr(device, "default_gpu", lambda: f"GPU:{seconds}")
    monkeypatch.setattr(device, "repeat", lambda work, **_: [seconds if work.args[1] else 2.0])
    assert bool(device.gpu_for(10**6, 100)) == is_used


@pytest.mark.parametrize("gpu", [None, "CPU:0"])
def test_float32_products_keep_the_precision_definite_where_the_bound_allows_them(gpu):
    X = np.random.default_rng(0).normal(size=(9000, 2))
    kernel = vish.kernels.Matern32(2, 12, radial_power=0)  # On a hemisphere these are collinear.
    expansion = vish.SphericalHarmonicFeatures(kernel).expansion(kernel)
    variances, features = expansion.stddevs().numpy() ** 2, 33 * expansion(X).numpy()
    assert [float32_suffices(9000 * w, variances) for w in (33**2, 34**2)] == [True, False]
    exact, rounded = features @ features.T, device.gram(features.astype(np.float32), gpu)
    whitening = np.linalg.inv(np.linalg.cholesky(np.eye(len(exact)) + exact))
    assert 0 < np.linalg.norm(whitening @ (rounded - exact) @ whitening.T, 2) < 1


@pytest.mark.parametrize("num_neighbors", [slow(0), 8])
def test_an_estimators_search_compiles_once_whatever_its_features(monkeypatch, num_neighbors):
    X, Y = table(600)
    X = X[:, :1]  # With more, the pilot for directions would fill one of these tiny batches.
    expected = VISHRegressor(20, num_neighbors=num_neighbors).fit(X, Y).predict(X, return_std=True)
    pretend_gpu(monkeypatch)
    monkeypatch.setattr(device, "gpu_batch_size", lambda _: 500)
    monkeypatch.setattr(device, "PRODUCT_ROWS", 256)
    monkeypatch.setattr(device, "PRODUCT_BATCH", 512)
    monkeypatch.setattr(base, "_GPU_BLOCK", 550)
    device._product_program.cache_clear()
    regressor = VISHRegressor(20, num_neighbors=num_neighbors).fit(X, Y)
    assert 1 <= device._product_program.cache_info().misses <= 2  # One for each float type.
    assert_close(regressor.predict(X, return_std=True), expected, 0.02)
