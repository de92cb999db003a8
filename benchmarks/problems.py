"""Seeded synthetic regression problems, whose true function and noise are known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

FUNCTIONS = ("smooth", "rough", "periodic", "stepped", "sparse")
DESIGNS = ("random", "gridded", "clustered", "repeated")
NOISES = ("light", "heavy", "skewed")

_TEST_ROWS = 2000


class Problem(NamedTuple):
    """The function has unit variance. Test rows are uniform in the cube, whatever the design."""

    function: str
    design: str
    noise: str
    noise_variance: float
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    f_test: np.ndarray

    def squared_error(self, mean: np.ndarray) -> float:
        """The expected MSE on new observations."""
        return np.mean((mean - self.f_test) ** 2) + self.noise_variance


def draw_problem(seed: int, max_rows: int = 30_000) -> Problem:
    rng = np.random.default_rng(seed)
    function, design, noise = (
        kinds[seed % len(kinds)] for kinds in (FUNCTIONS, DESIGNS, NOISES)
    )  # The lengths are coprime, so 60 seeds in a row give every combination.
    num_rows = round(30 * (max_rows / 30) ** rng.random())
    width = rng.integers(8, 21) if function == "sparse" else rng.integers(1, 7)
    # No method can see a wave that falls between a grid's levels, so each has four of them.
    max_frequency = (_side(num_rows, width) - 1) * np.pi / 2 if design == "gridded" else np.inf
    f, stddev = _function(function, width, max_frequency, rng), 0.03 * 30 ** rng.random()
    X, X_test = _design(design, num_rows, width, rng), rng.random((_TEST_ROWS, width))
    f_train, f_test = ((f(rows) - f(X_test).mean()) / f(X_test).std() for rows in (X, X_test))
    y, y_test = (values + stddev * _noise(noise, len(values), rng) for values in (f_train, f_test))
    return Problem(function, design, noise, stddev**2, X, y, X_test, y_test, f_test)


def _function(
    kind: str, width: int, max_frequency: float, rng: Generator
) -> Callable[[np.ndarray], np.ndarray]:
    if kind == "stepped":  # Eight boxes, each bounded in up to two columns.
        columns, edges = rng.integers(width, size=(2, 8)), rng.uniform(0.1, 0.8, (2, 8))
        heights = rng.normal(size=8)
        return lambda X: (X[:, columns] > edges).all(axis=1) @ heights
    if kind == "periodic":
        frequency, slopes = min(rng.uniform(10, 80), max_frequency), rng.normal(size=width)
        return lambda X: np.sin(frequency * X[:, 0]) + X @ slopes
    # A draw from a GP: a squared exponential, or with Cauchy frequencies a Matérn-1/2.
    rates = rng.uniform(1, 8, width) / np.sqrt(min(width, 6))
    if kind == "sparse":
        rates = 2 * rates * (rng.permutation(width) < 3)
    frequencies = rng.normal(size=(width, 400)) * rates[:, None]
    if kind == "rough":
        frequencies /= abs(rng.normal(size=400))
    phases, weights = rng.uniform(0, 2 * np.pi, 400), rng.normal(size=400)
    return lambda X: np.cos(X @ frequencies + phases) @ weights


def _design(kind: str, num_rows: int, width: int, rng: Generator) -> np.ndarray:
    if kind == "random":
        return rng.random((num_rows, width))
    if kind == "gridded":  # A grid with too many nodes has some of them, at random.
        side = _side(num_rows, width)
        nodes = rng.choice(side**width, num_rows, replace=False)
        return np.column_stack(np.unravel_index(nodes, [side] * width)) / (side - 1)
    size = rng.integers(2, min(num_rows // 10, 30) + 1)
    centres = np.resize(rng.random((num_rows // size, width)), (num_rows, width))
    return centres + (kind == "clustered") * 0.01 * rng.normal(size=centres.shape)


def _side(num_rows: int, width: int) -> int:
    return max(int(np.ceil(num_rows ** (1 / width))), 4)


def _noise(kind: str, count: int, rng: Generator) -> np.ndarray:
    """With a mean of 0 and a variance of 1."""
    if kind == "heavy":
        return rng.standard_t(3, count) / np.sqrt(3)
    return rng.exponential(size=count) - 1 if kind == "skewed" else rng.normal(size=count)
