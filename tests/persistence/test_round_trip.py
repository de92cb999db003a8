"""What is loaded is what was saved."""

import inspect
import subprocess
import sys
from types import SimpleNamespace

import gpflow
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import functions, likelihoods

import gpflow_vish as vish
from gpflow_vish.persistence.stock_kinds import STOCK_KINDS
from tests.models.cases import assert_close, assert_same_fit, collapsed, kernel, table
from tests.persistence.cases import FIXTURES, MODELS, X_NEW, shaken, svgp


@pytest.fixture
def reload(tmp_path):
    def save_and_load(value):
        vish.save(value, tmp_path / "model.vish")
        return vish.load(tmp_path / "model.vish")

    return save_and_load


def assert_same_parameters(loaded, original):
    ours, theirs = map(gpflow.utilities.parameter_dict, (loaded, original))
    assert type(loaded) is type(original)
    assert ours.keys() == theirs.keys()
    for name, parameter in ours.items():
        if isinstance(parameter, gpflow.Parameter):
            np.testing.assert_array_equal(parameter, theirs[name])


@pytest.mark.parametrize("name", MODELS)
def test_models(name, reload):
    model = MODELS[name]()
    loaded = reload(model)
    assert_same_parameters(loaded, model)
    assert_close(loaded.predict_y(X_NEW), model.predict_y(X_NEW), 1e-13)
    data = [(X_NEW, np.ones_like(model.predict_y(X_NEW)[0]))] if "svgp" in name else []
    assert_close([loaded.training_loss(*data)], [model.training_loss(*data)], 1e-13)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.vish")), ids=lambda path: path.stem)
def test_files_from_earlier_releases(path):
    results = np.hstack(vish.load(path).predict_y(X_NEW))
    assert_close(results, np.loadtxt(path.with_suffix(".txt")))


def test_a_new_process_predicts_the_same_and_goes_on_fitting(tmp_path):
    X, Y = table()
    vish.save(collapsed((X[:40], Y[:40])), tmp_path / "model.vish")
    np.savez(tmp_path / "rest.npz", X=X[40:], Y=Y[40:])
    script = (
        "import sys, numpy as np, gpflow_vish as vish\n"
        "model, rest = vish.load('model.vish'), np.load('rest.npz')\n"
        "np.save('predictions.npy', model.predict(rest['X']))\n"
        "vish.save(model.partial_fit((rest['X'], rest['Y'])), 'model.vish')\n"
        "assert not {'dask', 'gpflow_vish.estimators'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_close(np.load(tmp_path / "predictions.npy"), collapsed((X[:40], Y[:40])).predict(X[40:]))
    assert_same_fit(vish.load(tmp_path / "model.vish"), collapsed((X, Y)))


ZONAL = [
    cls
    for cls in vars(vish.kernels).values()
    if inspect.isclass(cls) and issubclass(cls, vish.kernels.ZonalKernel)
    if not inspect.isabstract(cls) and cls is not vish.kernels.ShapeFunction
]


@pytest.mark.parametrize(
    "build",
    [
        *(lambda cls=cls: cls(1, 3, radial_power=0, active_dims=[1]) for cls in ZONAL),
        lambda: vish.kernels.ArcCosine(1, order=2, active_dims=slice(1, 2)),
        lambda: vish.kernels.NeuralTangent(2, depth=3),
        lambda: vish.kernels.Matern52(2, 4, inputs="latlon"),
        lambda: kernel() * gpflow.kernels.Linear() + gpflow.kernels.White(),
        lambda: gpflow.kernels.SharedIndependent(kernel() + gpflow.kernels.Constant(), 2),
        lambda: gpflow.kernels.SeparateIndependent([kernel(), kernel()]),
    ],
)
def test_kernels(build, reload):
    prior = shaken(build())
    np.testing.assert_array_equal(reload(prior)(X_NEW, full_cov=True), prior(X_NEW, full_cov=True))


@pytest.mark.parametrize(
    "build",
    [
        lambda: likelihoods.Bernoulli(
            tf.sigmoid, quadrature=gpflow.quadrature.NDiagGHQuadrature(1, 3)
        ),
        lambda: likelihoods.Beta(scale=2.0),
        lambda: likelihoods.Exponential(tf.nn.softplus),
        lambda: likelihoods.Gamma(shape=2.0),
        lambda: likelihoods.Gaussian(scale=functions.Constant([0.5])),
        lambda: likelihoods.MultiClass(3),
        lambda: likelihoods.Ordinal(np.array([-0.5, 0.7])),
        lambda: likelihoods.Poisson(binsize=2.0),
        lambda: likelihoods.Softmax(3),
        lambda: likelihoods.StudentT(df=5.0),
    ],
)
def test_likelihoods(build, reload):
    def bound(model):
        tf.random.set_seed(0)
        return model.elbo((X_NEW, np.ones((3, 1), int if likelihood.latent_dim else float)))

    likelihood = build()
    model = svgp(likelihood=likelihood, num_latent_gps=likelihood.latent_dim or 1, whiten=False)
    loaded = reload(model)
    assert_same_parameters(loaded, model)
    assert bound(loaded) == bound(model)


def test_mean_functions(reload):
    constant = functions.Constant([1.0, 2.0]) + functions.Zero(2)
    mean = shaken(constant + functions.Identity(2) * functions.Polynomial(2, 2, 2))
    np.testing.assert_array_equal(reload(mean)(X_NEW), mean(X_NEW))


def test_shared_frozen_and_bounded_parameters_and_priors(reload):
    first, second = kernel(), kernel()
    bounded = tfp.bijectors.Sigmoid(np.float64(0.5), np.float64(2))
    prior = tfp.distributions.LogNormal(np.float64(0), np.float64(2))
    first.variance = second.variance = gpflow.Parameter(0.7, transform=bounded, prior=prior)
    gpflow.set_trainable(first.projection, False)
    loaded = reload(first + second).kernels
    assert loaded[0].variance is loaded[1].variance
    assert loaded[0].variance.transform.high == 2
    assert loaded[0].variance.log_prior_density() == first.variance.log_prior_density()
    assert [term.projection.bias.trainable for term in loaded] == [False, True]


def test_every_prior(reload):
    for name, kind in STOCK_KINDS.items():
        if issubclass(kind.cls, tfp.distributions.Distribution):
            prior = kind.cls(
                *[0.5, 2.0][: 1 if name in ("tfp.Exponential", "tfp.HalfNormal") else 2]
            )
            assert reload(prior).log_prob(0.7) == prior.log_prob(0.7)


def test_a_float32_model_stays_float32(reload):
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)):
        model = collapsed(table())
    loaded = reload(model)
    assert {parameter.dtype for parameter in loaded.parameters} == {tf.float32}
    assert_close(loaded.predict(X_NEW), model.predict(X_NEW), 1e-13)
    assert gpflow.default_float() is np.float64


def test_an_estimator_is_saved_through_its_state(reload, monkeypatch):
    class VISHRegressor(SimpleNamespace):
        def get_state(self):
            return vars(self)

        @classmethod
        def from_state(cls, state):
            return cls(**state)

    module = SimpleNamespace(VISHRegressor=VISHRegressor)
    monkeypatch.setitem(sys.modules, "gpflow_vish.estimators", module)
    state = {
        "options": {"groups": [(0, 1), [2]], "seed": None, "array": True, 3: float("inf")},
        "count": np.int32(3),
        "classes": np.array(["late", "früh"]),
        "names": np.array([["x", 1]], dtype=object),
        "scale": np.arange(6.0).reshape(2, 3).T,
    }
    loaded = vars(reload(VISHRegressor(model=collapsed(table()), **state)))
    assert_same_fit(loaded.pop("model"), collapsed(table()))
    assert repr(loaded) == repr(state)
