import gpflow
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import gpflow_vish as vish
from gpflow_vish import plotting
from gpflow_vish.estimators import VISHRegressor

from .drawn import band_edges

X = np.random.default_rng(0).normal(size=(80, 6))
Y = (5 * np.sin(X[:, 0]) + 2 * X[:, 1] * X[:, 2] + X[:, 4])[:, None]


def test_each_term_is_that_of_the_exact_gp():
    kernel = vish.kernels.grouped([[3, 4, 5], [1, 2], [0]], max_degree=3)
    model = vish.models.CollapsedGPR((X, np.hstack([-Y, Y])), kernel, noise_variance=0.1)
    axes = plt.subplots(2, 2)[1]
    curve, colours, cloud = plotting.plot_terms(model, X, output=1, axes=axes)
    assert curve is axes[0, 0]

    inverse, centring = np.linalg.inv(kernel(X) + 0.1 * np.eye(80)), np.eye(80) - 1 / 80
    triple, pair, single = (term(X).numpy() for term in kernel.kernels)
    means = [centring @ K @ inverse @ Y[:, 0] for K in (single, pair, triple)]
    stddev = np.diag(centring @ (single - single @ inverse @ single) @ centring) ** 0.5
    interval = np.array(norm.interval(0.95, means[0], stddev))[:, np.argsort(X[:, 0])]
    assert_allclose(band_edges(curve.collections[0]), interval, atol=1e-7)
    assert_allclose(colours.collections[0].get_offsets(), X[:, 1:3])
    assert_allclose(colours.collections[0].get_array(), means[1], atol=1e-7)
    assert_allclose(cloud.collections[0].get_offsets().T, [X[:, 4], means[2]], atol=1e-7)
    assert [ax.get_title() for ax in (curve, colours, cloud)] == ["x0", "x1, x2", "x3, x4, x5"]


@pytest.mark.parametrize("q_diag", [False, True])
def test_an_untrained_svgp_shows_the_prior_with_what_the_features_leave_out(q_diag):
    kernel = vish.kernels.Matern32(1, 5, radial_power=0)
    features = vish.SphericalHarmonicFeatures(kernel, max_degree=0)
    model = gpflow.models.SVGP(kernel, gpflow.likelihoods.Bernoulli(), features, q_diag=q_diag)
    (ax,) = plotting.plot_terms(model, X[:, :1])
    stddev = kernel.variance_by_degree().numpy()[1:].sum() ** 0.5
    assert_allclose(band_edges(ax.collections[0])[1], norm.ppf(0.975) * stddev)


def test_an_estimators_terms_add_up_to_its_predictions(regressor, table):
    X, total = table[0][:50].sort_values("wave"), 0
    for ax in plotting.plot_terms(regressor, X, max_terms=30):
        if ax.lines:
            total += np.interp(X[ax.get_xlabel()], *ax.lines[0].get_data())
        else:
            colours = ax.collections[0].get_array()
            total += ax.collections[0].get_offsets()[:, 1] if colours is None else colours
    mean = regressor.predict(X)
    assert_allclose(total - total.mean(), mean - mean.mean(), atol=0.05 * mean.std())


def test_a_coded_category_is_drawn_against_its_own_column():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=12), np.arange(1200) % 12
    X = np.column_stack([rng.normal(size=1200), codes])
    model = VISHRegressor(40).fit(X, effects[codes] + 0.1 * rng.normal(size=1200))
    (ax,) = plotting.plot_terms(model, X, max_terms=1)
    assert ax.get_xlabel() == "x1"
    assert np.corrcoef(ax.lines[0].get_ydata(), effects)[0, 1] > 0.7


def test_local_detail_is_shown_with_its_column_and_empty_terms_are_not():
    x = np.linspace(0, 1, 40)[:, None]
    panels = plotting.plot_terms(VISHRegressor().fit(x, np.cos(4 * np.pi * x[:, 0])), x)
    assert [ax.get_title() for ax in panels] == ["x0"]
    assert_allclose(panels[0].lines[0].get_ydata(), np.cos(4 * np.pi * x[:, 0]), atol=0.1)


def test_the_terms_of_one_among_separate_latent_gps():
    kernels = [vish.kernels.grouped([[column]], max_degree=3) for column in (0, 4)]
    kernel = gpflow.kernels.SeparateIndependent(kernels)
    features, q_mu = vish.SphericalHarmonicFeatures(kernel), np.arange(14.0).reshape(7, 2)
    likelihood = gpflow.likelihoods.Gaussian()
    model = gpflow.models.SVGP(kernel, likelihood, features, q_mu=q_mu, num_latent_gps=2)
    (ax,) = plotting.plot_terms(model, X, output=1)
    mean = model.predict_f(X[np.argsort(X[:, 4])])[0].numpy()[:, 1]
    assert_allclose(ax.lines[0].get_ydata(), mean - mean.mean(), atol=1e-9)
