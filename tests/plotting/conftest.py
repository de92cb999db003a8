import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from gpflow_vish.estimators import VISHClassifier, VISHRegressor

from ..examples import render_and_close


@pytest.fixture(autouse=True)
def _render():
    yield
    render_and_close()


@pytest.fixture
def ax():
    return plt.subplots()[1]


@pytest.fixture(scope="package")
def table():
    """Columns and a target in units far from 1."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, (600, 3)) * [100, 1, 1], columns=["wave", "bowl", "junk"])
    return X, 500 + 30 * np.sin(X.wave / 50) + 10 * X.bowl**2 + 3 * rng.normal(size=600)


@pytest.fixture(scope="package")
def regressor(table):
    return VISHRegressor(30).fit(*table)


@pytest.fixture(scope="package")
def classifier(table):
    X, y = table
    return VISHClassifier(20).fit(X, np.where(y > 510, "warm", "cold"))
