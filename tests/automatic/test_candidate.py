"""A candidate's leave-one-out predictions, and the warps of its inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.families import Gaussian
from gpflow_vish.automatic.search.groups import linear_group
from gpflow_vish.automatic.search.spectrum import Fit
from gpflow_vish.automatic.transform.warps import Warps
from gpflow_vish.data import Batch
from gpflow_vish.models.kriging import Remainder


@pytest.mark.parametrize("num_rows", [12, 60])
def test_cavities_are_refits_even_where_the_features_interpolate(num_rows):
    rng = np.random.default_rng(0)
    X, Y, ones = rng.normal(size=(num_rows, 20)), rng.normal(size=(num_rows, 1)), np.ones(1)
    rows = DistinctRows.unmerged(Batch(X, Y, np.ones_like(Y)))
    parts = Gaussian().first_sites(rows), [linear_group(20)], Fit.zero(1).predictor
    line = Candidate(Gaussian(), rows, *parts, 1e-3, ones)
    line = line.conditioned(line.sums(line.all_rows))
    features, scales = line.harmonics.feature_map, line.harmonics.scales
    ridge = Ridge(alpha=1e-3, fit_intercept=False)
    expected = cross_val_predict(ridge, features(X, scales)[0].T, Y[:, 0], cv=LeaveOneOut())
    assert_allclose(line.cavities(line.all_rows).mean[:, 0], expected, atol=1e-3)


def test_the_mean_at_a_few_rows_needs_no_pass_over_all():
    rng = np.random.default_rng(0)
    X, Y, ones = rng.normal(size=(400, 3)), rng.normal(size=(400, 2)), np.ones((400, 1))
    rows, kernel = DistinctRows.unmerged(Batch(X, Y, ones)), Remainder(np.ones(3), np.ones(5))
    parts = Gaussian().first_sites(rows), [linear_group(3)], Fit.zero(2).predictor
    model = Candidate(Gaussian(), rows, *parts, 0.1, ones[0], remainder=kernel, num_neighbors=9)
    model = model.reindexed()
    model = model.conditioned(model.sums(model.all_rows))
    mean = model.mean(X[:5] + 0.2)
    assert "means" not in vars(model)
    assert_allclose(mean, model.predict(X[:5] + 0.2).mean)


def test_few_rows_rarely_bend_a_column_by_chance():
    normal = np.random.default_rng(0).normal(size=(15, 200))
    assert Warps.fit(normal, may_bend=True).is_bent.mean() < 0.05
    assert Warps.fit(np.exp(2 * normal), may_bend=True).is_bent.mean() > 0.8
