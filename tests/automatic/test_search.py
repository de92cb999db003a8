"""The NumPy code of the search, against brute force and against GPflow."""

from dataclasses import replace
from itertools import product

import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import gpflow_vish as vish
from gpflow_vish.automatic.search.candidates import cheapest, new_group
from gpflow_vish.automatic.search.groups import (
    as_kernel,
    feature_map,
    linear_group,
    prior_variances,
)
from gpflow_vish.automatic.search.selection import select
from gpflow_vish.automatic.search.spectrum import condition, tune
from gpflow_vish.data import ArrayRows
from gpflow_vish.models.sums import accumulate
from tests.estimators.tables import table

X, Y = table(200, width=3)
LIMITS = np.full(3, 50)
GROUPS = [linear_group(3), new_group((0,), LIMITS, 10, 1.0), new_group((2, 1), LIMITS, 150, 1.0)]
SUMS = accumulate(ArrayRows(X, Y), *feature_map(GROUPS))


def evidence(groups, noise):
    return multivariate_normal(cov=as_kernel(groups)(X) + noise * np.eye(len(X))).logpdf(Y)


def test_cheapest_indices_match_an_exhaustive_list():
    costs, limits = np.array([1.0, 2.3, 0.7]), np.array([9, 2, 5])
    everything = np.array(list(product(*map(range, limits + 1))))
    assert_allclose(cheapest(costs, limits, 40)[:, 1:] @ costs, np.sort(everything @ costs)[:40])


def test_selection_matches_a_greedy_search_by_determinants():
    stddevs = np.sqrt(prior_variances(GROUPS))
    precision = SUMS.gram * np.outer(stddevs, stddevs) / 0.1 + np.eye(len(stddevs))
    shift = stddevs * SUMS.cross[:, 0] / 0.1

    def value(chosen):
        block = precision[np.ix_(chosen, chosen)]
        return shift[chosen] @ np.linalg.solve(block, shift[chosen]) + np.linalg.slogdet(block)[1]

    chosen = [0]
    while len(chosen) < 25:
        chosen.append(max({*range(len(shift))} - {*chosen}, key=lambda m: value([*chosen, m])))
    gains = select([SUMS], stddevs, 0.1, 25)
    assert np.flatnonzero(~np.isnan(gains)).tolist() == sorted(chosen)
    assert np.nansum(gains) == pytest.approx(value(chosen))


def test_a_fit_equals_exact_regression_with_its_kernel():
    model = gpflow.models.GPR((X, Y[:, None]), as_kernel(GROUPS), noise_variance=0.1)
    predicted = condition(GROUPS, [SUMS], 0.1)(X + 0.3)
    assert_allclose(predicted, model.predict_f(X + 0.3), atol=1e-7)


def test_tuning_reaches_a_peak_of_the_marginal_likelihood():
    groups, noise = tune(GROUPS, [SUMS], 1.0, (1e-6, 10), steps=20)
    peak = evidence(groups, noise)
    assert peak > evidence(GROUPS, 0.04) + 10
    for factor in (0.7, 1.4):
        scaled = [replace(g, log_spectrum=g.log_spectrum + 3 * np.log(factor)) for g in groups]
        assert peak > max(evidence(groups, factor * noise), evidence(scaled, noise))


@pytest.mark.parametrize("prune", [False, True])
def test_selected_harmonics_beat_whole_degrees_of_the_same_count(prune):
    data = X, np.sin(4 * X[:, :1])
    kernel = vish.kernels.grouped([[0], [1, 2]], max_degree=8, lengthscales=0.3)
    whole = vish.SphericalHarmonicFeatures(kernel, 3)
    indices = vish.training.select_harmonics(kernel, data, whole.num_inducing, noise_variance=0.01)
    chosen = vish.SphericalHarmonicFeatures(kernel, indices=indices)
    models = [(kernel, whole), (kernel, chosen)]
    if prune:
        pruned = vish.kernels.Pruned(kernel, indices)
        models[1] = pruned, vish.SphericalHarmonicFeatures(pruned)
    errors = [
        np.std(gpflow.models.SGPR(data, *parts, noise_variance=0.01).predict_f(X)[0] - data[1])
        for parts in models
    ]
    assert chosen.num_inducing == whole.num_inducing
    assert errors[1] < errors[0] / 2


def test_a_noise_model_is_found_only_where_there_is_one():
    X, _ = table(5000)
    residuals = np.random.default_rng(1).normal(size=5000)
    assert vish.training.fit_noise(X, residuals, num_features=40) is None
    noise = vish.training.fit_noise(X, residuals * np.exp(X[:, 0] / 2), num_features=40)
    assert np.std(np.log(noise(X)[:, 0]) - X[:, 0]) < 0.15
    assert np.mean(np.log(noise(X)[:, 0]) - X[:, 0]) == pytest.approx(0, abs=0.1)
