"""Updates and merges equal one fit on all rows, or else change nothing."""

from itertools import count

import gpflow
import numpy as np
import pytest

import gpflow_vish as vish
from gpflow_vish.models import CollapsedGPR, Sums
from tests.models.cases import assert_same_fit, collapsed, harmonic_noise, kernel, table

X, Y = table(90, num_targets=2)
WEIGHTS = np.linspace(0, 2, 90)
SHARDS = [(X[rows], Y[rows], WEIGHTS[rows]) for rows in (slice(20), slice(20, 21), slice(21, 90))]


def model_of(data):
    mean = gpflow.functions.Constant([0.3, -0.2])
    return collapsed(data, mean_function=mean, noise_variance=harmonic_noise())


def test_updates_equal_one_fit():
    model = model_of(SHARDS[0]).partial_fit(SHARDS[1]).partial_fit(iter(SHARDS[2:]))
    assert_same_fit(model, model_of((X, Y, WEIGHTS)))
    before = model.elbo()
    assert vish.training.fit(model, max_steps=2).elbo() > before


def test_merged_shards_equal_one_fit_and_the_others_stay():
    first, *others = map(model_of, SHARDS)
    others[0].kernel.lengthscales.assign(3.0)  # The sums do not depend on the spectrum.
    assert_same_fit(first.merge(*others), model_of((X, Y, WEIGHTS)))
    assert_same_fit(others[1], model_of(SHARDS[2]))


def interrupted():
    yield SHARDS[1]
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([SHARDS[1], (X * np.nan, Y)], ValueError, "NaN at row 1,"),
        ((X, Y[:, 0]), ValueError, r"are \(2, 2\), not \(2, 1\)"),
        ((X[:, :1], Y), ValueError, r"are \(2, 2\), not \(1, 2\)"),
        (interrupted(), KeyboardInterrupt, None),
    ],
)
def test_a_failed_update_changes_nothing(data, error, message):
    model = model_of(SHARDS[0])
    with pytest.raises(error, match=message):
        model.partial_fit(data)
    assert_same_fit(model, model_of(SHARDS[0]))
    assert model.rows is not None
    assert model.kernel.projection.weights.trainable


def test_a_failure_between_two_writes_is_undone(monkeypatch):
    model = model_of(SHARDS[0]).partial_fit(SHARDS[1])
    doubled = Sums(*(2 * value for value in model.sums()))
    variable_type, writes = type(model.noise_level.unconstrained_variable), count()
    assign = variable_type.assign

    def interrupt_the_third(variable, value):
        if next(writes) == 2:
            raise KeyboardInterrupt
        assign(variable, value)

    with monkeypatch.context() as patch:
        patch.setattr(variable_type, "assign", interrupt_the_third)
        with pytest.raises(KeyboardInterrupt):
            model.set_sums(doubled)
    assert_same_fit(model, model_of(SHARDS[:2]))


def test_sums_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="cross must have shape"):
        collapsed((X, Y)).set_sums(collapsed((X, Y[:, 0])).sums())


def matern(**options):
    return vish.kernels.Matern32(2, 3, **{"weights": [0.7, 1.2], "bias": 0.9, **options})


@pytest.mark.parametrize(
    ("difference", "options"),
    [
        ("number of inputs or targets", lambda: {"data": (X, Y[:, 0])}),
        ("features", lambda: {"inducing_variable": vish.SphericalHarmonicFeatures(kernel(), 2)}),
        ("projection", lambda: {"kernel": matern(bias=0.91)}),
        ("projection", lambda: {"kernel": matern(active_dims=[1, 0])}),
        ("projection", lambda: {"kernel": matern(radial_power=0)}),
        ("mean function", lambda: {"mean_function": gpflow.functions.Identity(2)}),
        ("noise profile", lambda: {"noise_variance": harmonic_noise()}),
    ],
)
def test_models_that_differ_do_not_merge(difference, options):
    model = collapsed((X, Y))
    with pytest.raises(ValueError, match=f"differs in its {difference}"):
        model.merge(CollapsedGPR(**{"data": (X, Y), "kernel": kernel(), **options()}))
    assert_same_fit(model, collapsed((X, Y)))


def test_a_model_does_not_merge_with_itself():
    model = collapsed((X, Y))
    with pytest.raises(ValueError, match="twice"):
        model.merge(model)
