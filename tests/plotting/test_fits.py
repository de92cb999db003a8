import gpflow
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import lognorm, norm
from sklearn.exceptions import NotFittedError

import gpflow_vish as vish
from gpflow_vish import plotting
from gpflow_vish.estimators import VISHClassifier, VISHRegressor

from .drawn import band_edges

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
LINE = np.linspace(-1, 1, 20)[:, None]


def prior_svgp(likelihood, **options):
    kernel = vish.kernels.Matern32(1, 3)
    return gpflow.models.SVGP(kernel, likelihood, vish.SphericalHarmonicFeatures(kernel), **options)


def test_the_bands_of_a_gpflow_model_are_its_intervals(ax):
    Y = np.hstack([LINE, np.sin(3 * LINE)])
    model = gpflow.models.GPR((LINE, Y), gpflow.kernels.RBF(), noise_variance=0.1)
    assert plotting.plot_fit(model, LINE, Y, limits=(-3, 2), output=1, ax=ax) is ax
    x = ax.lines[0].get_xdata()
    assert_allclose(x[[0, -1]], [-3, 2])
    for band, predict in zip(ax.collections, [model.predict_f, model.predict_y], strict=False):
        mean, variance = (part.numpy()[:, 1] for part in predict(x[:, None]))
        assert_allclose(band_edges(band), norm.interval(0.95, mean, variance**0.5))
    assert_allclose(ax.lines[0].get_ydata(), mean)
    assert_allclose(ax.collections[2].get_offsets(), np.hstack([LINE, Y[:, 1:]]))


def test_an_estimator_is_sliced_in_the_users_units(regressor, table):
    X = table[0][:3].assign(bowl=[-1.0, 0.5, 2.0], junk=[0.0, 0.1, 1.0])
    ax = plotting.plot_fit(regressor, X, column="wave")
    rows = pd.DataFrame({"wave": ax.lines[0].get_xdata(), "bowl": 0.5, "junk": 0.1})
    for band, with_noise in zip(ax.collections, [False, True], strict=True):
        moments = regressor.predict(rows, return_std=True, with_noise=with_noise)
        assert_allclose(band_edges(band), norm.interval(0.95, *moments))
    assert ax.get_xlabel() == "wave"
    assert list(regressor.feature_names_in_) == list(X)


def test_two_classes_get_a_band_of_probabilities(classifier, table):
    X = table[0][:1]
    ax = plotting.plot_fit(classifier, X, ["warm"], limits=(-200, 200))
    x, chance = ax.lines[0].get_data()
    assert_allclose(chance, classifier.predict_proba(X.loc[[0] * len(x)].assign(wave=x))[:, 1])
    assert np.all(abs(band_edges(ax.collections[0]) - 0.5) <= 0.5)
    assert ax.collections[1].get_offsets()[0, 1] == 1
    assert ax.get_ylabel() == "probability of warm"


def test_the_band_of_counts_is_that_of_a_log_normal_rate():
    X = np.linspace(0, 3, 400)[:, None]
    model = VISHRegressor(20, likelihood="poisson")
    model.fit(X, np.random.default_rng(0).poisson(np.exp(X[:, 0])))
    ax = plotting.plot_fit(model, X)
    mean, stddev = model.predict(
        ax.lines[0].get_xdata()[:, None], return_std=True, with_noise=False
    )
    ratio = 1 + (stddev / mean) ** 2
    expected = lognorm.interval(0.95, np.log(ratio) ** 0.5, scale=mean / ratio**0.5)
    assert_allclose(band_edges(ax.collections[0]), expected)


def test_the_relevance_of_an_estimator_is_sorted_and_named(regressor, ax):
    assert plotting.plot_relevance(regressor, max_inputs=2, ax=ax) is ax
    assert [label.get_text() for label in ax.get_yticklabels()] == ["bowl", "wave"]
    assert_allclose([bar.get_width() for bar in ax.patches], regressor.feature_importances_[[1, 0]])


def test_the_relevance_of_a_linear_model_is_its_squared_slopes():
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = gpflow.models.GPR((X, X @ [[2], [0], [1]]), gpflow.kernels.Linear())
    ax = plotting.plot_relevance(model, X)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x1", "x2", "x0"]
    assert_allclose([bar.get_width() for bar in ax.patches], [0, 0.2, 0.8], atol=0.06)


@pytest.mark.parametrize("excess", [1, 2])
def test_coverage_falls_with_overconfidence(excess, ax):
    model = prior_svgp(gpflow.likelihoods.Gaussian(2.0))  # At 0, y has variance 1 + 2.
    y = excess * 3**0.5 * norm.ppf(np.arange(0.5, 5000) / 5000)
    assert plotting.plot_calibration(model, np.zeros((5000, 1)), y, label="prior", ax=ax) is ax
    claimed, observed = ax.lines[0].get_data()
    assert_allclose(observed, 2 * norm.cdf(norm.ppf((1 + claimed) / 2) / excess) - 1, atol=1e-3)


@pytest.mark.parametrize("edges", [[510], [500, 525]])
def test_reliability_averages_to_the_accuracy(table, edges):
    X, y = table
    labels = np.array(["c", "a", "b"])[np.searchsorted(edges, y)]
    model = VISHClassifier(10).fit(X[:100], labels[:100])
    claimed, observed = plotting.plot_calibration(model, X, labels).lines[0].get_data()
    assert np.all(np.diff(claimed) >= 0)
    assert claimed.mean() == pytest.approx(model.predict_proba(X).max(axis=1).mean())
    assert observed.mean() == pytest.approx(model.score(X, labels))


def test_bad_arguments_are_named_before_a_figure_opens(regressor, classifier, table):
    (X, y), fit, calibration = table, plotting.plot_fit, plotting.plot_calibration
    counts = prior_svgp(gpflow.likelihoods.Poisson())
    classes = prior_svgp(gpflow.likelihoods.MultiClass(3), num_latent_gps=3)
    for error, message, plot, arguments, options in [
        (TypeError, "needs a GPflow model", fit, ("model", X), {}),
        (NotFittedError, "not fitted", fit, (VISHRegressor(), X), {}),
        (ValueError, "but the fit had", fit, (regressor, X.iloc[:, ::-1]), {}),
        (ValueError, "2 columns, but the fit had 3", fit, (regressor, X.to_numpy()[:, :2]), {}),
        (ValueError, "no column 'age'", fit, (regressor, X), {"column": "age"}),
        (ValueError, "output must be", fit, (regressor, X), {"output": 1}),
        (ValueError, "no rows", fit, (regressor, X[:0]), {}),
        (ValueError, "infinity at row 0", fit, (regressor, X * np.inf), {}),
        (ValueError, "MultiClass", fit, (classes, LINE), {}),
        (ValueError, "600 rows, but y", calibration, (regressor, X, y[:5]), {}),
        (ValueError, "label 'hot'", calibration, (classifier, X[:1], ["hot"]), {}),
        (ValueError, "Poisson", calibration, (counts, LINE, LINE), {}),
        (ValueError, "needs X", plotting.plot_relevance, (counts,), {}),
    ]:
        with pytest.raises(error, match=message):
            plot(*arguments, **options)
        assert not plt.get_fignums()
