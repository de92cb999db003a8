"""The GPU's programs, compiled by XLA for the CPU, against NumPy."""

import numpy as np
import pytest
import tensorflow as tf

import gpflow_vish as vish
from gpflow_vish.models import CollapsedGPR, device
from tests.models.cases import assert_close, collapsed, table


def pretend_gpu(monkeypatch):
    """Send batches of 64 rows down the GPU's path, and return the programs that they run."""
    programs, compile_program = [], device.xla_program

    def record(*arguments):
        programs.append(compile_program(*arguments))
        return programs[-1]

    device._checked_program.cache_clear()
    monkeypatch.setattr(device, "default_gpu", lambda: "CPU:0")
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
