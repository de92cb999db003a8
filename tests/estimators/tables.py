"""Synthetic tables whose true function and noise are known."""

import numpy as np


def smooth(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]


def table(num_rows, width=4, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.5, 1.5, size=(num_rows, width))
    return X, smooth(X) + noise * rng.normal(size=num_rows)


def rmse(predicted, true):
    return np.sqrt(np.mean((predicted - true) ** 2))


def coverage(estimator, X, y):
    mean, stddev = estimator.predict(X, return_std=True)
    return np.mean(abs(y - mean) < 1.96 * stddev)
