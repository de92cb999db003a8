"""The collapsed model as a TensorFlow module, and what it refuses."""

import copy
import gc
import pickle
import tracemalloc
import weakref

import gpflow
import numpy as np
import pytest
import tensorflow as tf

import gpflow_vish as vish
from gpflow_vish.models import CollapsedGPR
from tests.models.cases import (
    assert_close,
    assert_same_fit,
    collapsed,
    harmonic_noise,
    kernel,
    table,
)

X, Y = table()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_equal_and_independent(clone):
    model = collapsed((X, Y), noise_variance=harmonic_noise())
    bound = model.elbo()
    twin = clone(model)
    assert_same_fit(twin, model)
    twin.kernel.projection.bias.assign(2.0)
    assert twin.elbo() != bound == model.elbo()


def test_print_summary_lists_the_parameters(capsys):
    gpflow.utilities.print_summary(collapsed((X, Y)))
    assert "kernel.projection.weights" in capsys.readouterr().out


def restore(source, target, folder):
    source.elbo()
    path = tf.train.Checkpoint(model=source).write(str(folder / "checkpoint"))
    tf.train.Checkpoint(model=target).read(path).assert_consumed()


def test_a_checkpoint_brings_parameters_and_leaves_a_model_its_own_rows(tmp_path):
    target = collapsed(table(seed=1))
    restore(collapsed((X, Y), noise_variance=0.7), target, tmp_path)
    assert_same_fit(target, collapsed(table(seed=1), noise_variance=0.7))


def test_a_checkpoint_of_an_updated_model_brings_its_sums(tmp_path):
    target = collapsed((X[:1], Y[:1]))
    restore(collapsed((X[:9], Y[:9])).partial_fit((X[9:], Y[9:])), target, tmp_path)
    assert_same_fit(target, collapsed((X, Y)))
    assert target.rows is None


def test_saved_model(tmp_path):
    model = collapsed((X, Y), noise_variance=harmonic_noise())
    model.serve = tf.function(
        model.predict_y, input_signature=[tf.TensorSpec([None, 2], "float64")]
    )
    tf.saved_model.save(model, str(tmp_path))
    expected = model.predict_y(X)
    del model
    gc.collect()
    loaded = tf.saved_model.load(str(tmp_path))
    assert_close(loaded.serve(X), expected)


def test_xla_compiles_the_bound_and_never_uses_stale_sums():
    model = collapsed((X, Y))
    model.set_sums(model.sums())
    compiled = tf.function(model.elbo, jit_compile=True)
    assert_close([compiled()], [model.elbo()])
    model.kernel.projection.bias.assign(2.0)
    assert np.isnan(compiled())
    with pytest.raises(ValueError, match="no longer has those rows"):
        model.elbo()


def test_float32():
    expected = collapsed((X, Y), noise_variance=harmonic_noise()).predict_y(X)
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)):
        mean = gpflow.functions.Constant(np.zeros(1, np.float32))
        model = collapsed((X, Y), noise_variance=harmonic_noise(), mean_function=mean)
        results = model.predict_y(X.astype(np.float32))
        assert [result.dtype for result in (*results, model.elbo())] == [tf.float32] * 3
        assert_close(results, expected, 1e-4)
        before = model.elbo()
        assert vish.training.fit(model, max_steps=3).elbo() > before


def test_variances_are_not_negative_with_almost_no_noise():
    model = collapsed(table(3000), noise_variance=1.1e-6)
    for _, variance in (model.predict(X), model.predict_f(X), model.posterior().predict_f(X)):
        assert np.all(variance >= 0)


def test_memory_is_bounded_by_the_batch():
    data = table(150_000)
    model = CollapsedGPR(data, vish.kernels.Matern32(2, 15))
    tracemalloc.start()
    model.predict(data[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150_000 * 256 * 8 / 4


def test_the_rows_are_read_once_however_often_the_model_predicts():
    reads = []
    model = collapsed(vish.data.as_rows((X, Y)).map(lambda batch: reads.append(batch) or batch))
    model.predict_f(X[:1])
    reads.clear()
    model.noise_level.assign(0.3)
    model.kernel.lengthscales.assign(0.5)
    model.predict_f(X[:1])
    model.predict(X[:1])
    assert not reads


def test_fitted_models_are_freed_without_warnings(caplog):
    references = []
    for _ in range(6):
        model = vish.training.fit(collapsed((X, Y)), max_steps=1)
        references += map(weakref.ref, [model, model.kernel, model.rows])
    traced = collapsed((X, Y))
    gpflow.optimizers.Scipy().minimize(
        traced.training_loss, traced.trainable_variables, options={"maxiter": 1}
    )
    references.append(weakref.ref(traced.rows))
    del model, traced
    gc.collect()
    assert not any(reference() for reference in references)
    assert not caplog.records


def spoiled(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((spoiled(X, (7, 1), np.nan), Y), "X contains NaN at row 7, column 1"),
        ((X, spoiled(Y, 9, np.inf)), "Y contains infinity at row 9"),
        ((X, Y, spoiled(np.ones(60), 4, -1)), "weights is negative at row 4"),
        ((X, spoiled(Y, 9, 1e200)), "not finite"),
        ((X[:0], Y[:0]), "no rows"),
        ((X, Y[1:]), "X has 60 rows, but Y has 59"),
        ((X[:, 0], Y), r"X must have shape \[N, D\]"),
        ((np.hstack([X, X]), Y), "input_dim=2"),
        ((X + 1j, Y), "X must hold only real numbers"),
        ((X, np.full(60, "late")), "Y must hold only real numbers"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_bad_data_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        collapsed(data).elbo()


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="use SGPR"):
        CollapsedGPR((X, Y), kernel(), gpflow.inducing_variables.InducingPoints(X))
    with pytest.raises(ValueError, match="noise_variance must be"):
        collapsed((X, Y), noise_variance=np.ones(60))
    with pytest.raises(ValueError, match="the limit is 12,000"):
        CollapsedGPR((X, Y), vish.kernels.Matern32(2, 120))
    with pytest.raises(ValueError, match="X has 4 columns, but the model has 2"):
        collapsed((X, Y)).predict(np.hstack([X, X]))
    with pytest.raises(ValueError, match="row 8500"):
        collapsed((X, Y)).predict(spoiled(np.zeros((9000, 2)), 8500, np.nan))
