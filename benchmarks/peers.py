"""The strongest other methods: LightGBM, and GPBoost's Vecchia GP. Neither is a dependency."""

import pickle
import subprocess
import sys
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from benchmarks.tasks import Scores, Task


class Run(NamedTuple):
    scores: Scores
    fit: float  # In seconds.
    prediction: float = np.nan


def boosted(X: Any, y: np.ndarray, **objective: Any) -> Any:
    """LightGBM on an array or a frame: up to 2,000 trees, stopped early on a tenth of the rows."""
    import lightgbm

    order = np.random.default_rng(0).permutation(len(X))
    held_out, rows = np.split(order, [min(len(X) // 10, 50_000)])
    leaves, rate = (255, 0.1) if len(X) > 200_000 else (63, 0.05)
    options = {"num_leaves": leaves, "learning_rate": rate, "feature_fraction": 0.8, "verbose": -1}
    train, check = (lightgbm.Dataset(X.take(part, axis=0), y[part]) for part in (rows, held_out))
    stopping = lightgbm.early_stopping(50, verbose=False)
    return lightgbm.train(options | objective, train, 2000, [check], callbacks=[stopping])


def lightgbm(task: Task) -> Run:
    X, y, X_test, _ = task.data
    objective: dict[str, Any] = {}
    if task.has_labels:
        several = {"objective": "multiclass", "num_class": y.max() + 1}
        objective = several if y.max() > 1 else {"objective": "binary"}
    start = perf_counter()
    model = boosted(X, y, **objective)
    seconds, mean = perf_counter() - start, model.predict(X_test)
    to_predict = perf_counter() - start - seconds
    is_binary = task.has_labels and mean.ndim == 1
    mean = np.column_stack([1 - mean, mean]) if is_binary else mean
    return Run(task.scores(mean), seconds, to_predict)


def gpboost(task: Task, seconds: float) -> Run | None:
    """In a process of its own, which is ended after this long, its prediction included."""
    command = [sys.executable, "-m", __spec__.name]
    try:
        done = subprocess.run(
            command, input=pickle.dumps(task), stderr=subprocess.PIPE, stdout=subprocess.DEVNULL,
            timeout=seconds, check=True,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return None
    *scores, fit_seconds = map(float, done.stderr.splitlines()[-1].split())
    return Run(Scores(*scores), fit_seconds)


def _gpboost(task: Task) -> tuple[Scores, float]:
    """20 neighbours, and a Matérn kernel: with a range for each column, or on unit vectors."""
    import gpboost

    X, y, X_test, _ = task.data
    if task.inputs == "latlon":
        points, test_points = _unit_vectors(X), _unit_vectors(X_test)
    else:
        points, test_points = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, X_test))
    # On the satellite's gaps it does far better with a rough kernel and a linear trend.
    has_gaps = task.name == "modis_temperature"
    trend, test_trend = (
        np.column_stack([np.ones(len(rows)), (rows - X.mean(axis=0))[:, : 2 * has_gaps]])
        for rows in (X, X_test)
    )
    centre, unit = (0, 1) if task.has_labels else (y.mean(), y.std())
    start = perf_counter()
    model = gpboost.GPModel(
        gp_coords=points,
        cov_function="matern" if task.inputs == "latlon" else "matern_ard",
        cov_fct_shape=0.5 if has_gaps else 1.5,
        gp_approx="vecchia",
        num_neighbors=20,
        likelihood="bernoulli_logit" if task.has_labels else "gaussian",
    )
    has_trend = has_gaps or task.has_labels
    model.fit((y - centre) / unit, X=trend if has_trend else None)
    seconds = perf_counter() - start
    predicted = model.predict(
        gp_coords_pred=test_points, X_pred=test_trend if has_trend else None, predict_var=True
    )
    mean = centre + unit * predicted["mu"]
    if task.has_labels:
        return task.scores(np.column_stack([1 - mean, mean])), seconds
    return task.scores(mean, unit**2 * predicted["var"]), seconds


def _unit_vectors(latlon: np.ndarray) -> np.ndarray:
    lat, lon = np.radians(latlon.T)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


if __name__ == "__main__":
    scores, seconds = _gpboost(pickle.load(sys.stdin.buffer))
    print("\n", *scores, seconds, file=sys.stderr)  # GPBoost itself writes to standard output.
