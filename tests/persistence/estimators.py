"""
One estimator of each kind, for the saved files that every later release must still open.

`python -m tests.persistence.estimators` writes the files that are missing. Never replace one.
"""

import numpy as np
import pandas as pd

import gpflow_vish as vish
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from gpflow_vish.persistence import FORMAT_VERSION
from tests.persistence.cases import FIXTURES

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "lat": rng.uniform(40, 50, 3200),
        "lon": rng.uniform(-5, 5, 3200),
        "größe": np.exp(2 * rng.normal(size=3200)),
        "code": rng.integers(9, size=3200),
    }
)
F = (np.sin(X["lon"] / 2) + X["code"] % 2).to_numpy()
Y = F + np.exp((X["lat"].to_numpy() - 50) / 4) * rng.normal(size=3200)
X_NEW = pd.DataFrame([[45, 1, 2.5, 3], [41, -4, 0.1, 8], [60, 20, 1e4, 2]], columns=X.columns)

ESTIMATORS = {
    "features": lambda: VISHRegressor(20, inputs="latlon").fit(X, Y),
    "exact": lambda: VISHRegressor().fit(X[:30], np.column_stack([Y, F])[:30], 1 + X["code"][:30]),
    "contrasts": lambda: VISHRegressor(30).fit(
        X.assign(lon=X["lat"] + X["lon"] / 50), np.column_stack([Y, F + Y / 100])
    ),
    "neighbours": lambda: VISHRegressor(12, num_neighbors=8).fit(X[:300], Y[:300]),
    "robust": lambda: VISHRegressor(12, likelihood="student_t").fit(X[:60], Y[:60]),
    "classes_with_neighbours": lambda: VISHClassifier(12, num_neighbors=8).fit(
        X[:200], np.digitize(Y[:200], [0, 1])
    ),
    "harmonics_alone": lambda: VISHRegressor(20, num_neighbors=0).fit(X, Y),
    "counts": lambda: VISHRegressor(12, likelihood="poisson").fit(X, np.round(np.exp(Y))),
    "columns": lambda: VISHRegressor(20, categorical_features=["code"], periods={"lon": 12.5}).fit(
        X[:300].assign(größe=X["größe"].where(X["lat"] > 42)),
        (np.exp(Y) + 9 * (X["lat"] > 44))[:300],
    ),
    "binary": lambda: VISHClassifier(12).fit(X, Y > 0.5),
    "classes": lambda: VISHClassifier(12).fit(
        X, np.array(["NA", "1", "é"])[np.digitize(Y, [0, 1])]
    ),
}


def outputs(estimator):
    if isinstance(estimator, VISHClassifier):
        return estimator.predict_proba(X_NEW)
    return np.column_stack(estimator.predict(X_NEW, return_std=True))


if __name__ == "__main__":
    folder = FIXTURES / f"format_{FORMAT_VERSION}" / "estimators"
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in ESTIMATORS.items():
        if not any(FIXTURES.glob(f"*/estimators/{name}.vish")):
            estimator = build()
            vish.save(estimator, folder / f"{name}.vish")
            np.savetxt(folder / f"{name}.txt", outputs(estimator))
