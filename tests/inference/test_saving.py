"""GPflow's ways to show, copy and save a model."""

import copy
import pickle

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow import utilities

from gpflow_vish import SphericalHarmonicFeatures, kernels
from gpflow_vish.harmonics import harmonic_indices
from tests.inference.dense import assert_all_close, randomise_q

X = np.random.default_rng(0).normal(size=(5, 2))


def selected_model(seed, pruned=False):
    rng = np.random.default_rng(seed)
    kernel = kernels.Matern32(2, 4, weights=rng.uniform(1, 2, 2))
    indices = [rng.permutation(harmonic_indices(3, range(5)))[:8]]
    kernel = kernels.Pruned(kernel, indices) if pruned else kernel
    features = SphericalHarmonicFeatures(kernel, indices=None if pruned else indices)
    return randomise_q(gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), features), seed)


def pickled(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, utilities.deepcopy, utilities.freeze, pickled]
)
def test_copies_predict_the_same_and_stand_alone(duplicate, pruned):
    model = selected_model(0, pruned)
    expected, twin = model.predict_f(X), duplicate(model)
    utilities.multiple_assign(model, utilities.parameter_dict(selected_model(1, pruned)))
    assert_all_close(twin.predict_f(X), expected)
    assert_all_close(model.predict_f(X), selected_model(1, pruned).predict_f(X))


def test_the_summary_lists_the_kernels_parameters(capsys):
    utilities.print_summary(selected_model(0))
    summary = capsys.readouterr().out
    assert all(name in summary for name in ("projection.weights", "bias", "lengthscales"))


@pytest.mark.parametrize("pruned", [False, True])
def test_a_checkpoint_restores_another_set_of_harmonics(tmp_path, pruned):
    saved, model = selected_model(0, pruned), selected_model(1, pruned)
    path = tf.train.Checkpoint(model=saved).save(tmp_path / "model")
    model.predict_f(X)
    tf.train.Checkpoint(model=model).restore(path).assert_consumed()
    assert_all_close(model.predict_f(X), saved.predict_f(X))


def test_functions_traced_with_other_harmonics_give_no_wrong_numbers(tmp_path):
    model = selected_model(1)
    traced, compiled = (tf.function(model.predict_f, jit_compile=jit) for jit in (False, True))
    traced(X), compiled(X)
    path = tf.train.Checkpoint(model=selected_model(0)).save(tmp_path / "model")
    tf.train.Checkpoint(model=model).restore(path)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Trace it again"):
        traced(X)
    assert np.isnan(compiled(X)).all()


@pytest.mark.parametrize("cached", [False, True])
def test_a_saved_model_predicts_any_number_of_rows(tmp_path, cached):
    model = selected_model(0)
    predict = model.posterior().predict_f if cached else model.predict_f
    model.compiled = tf.function(lambda X: predict(X), [tf.TensorSpec([None, 2], tf.float64)])
    tf.saved_model.save(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert_all_close(loaded.compiled(X), model.predict_f(X))
