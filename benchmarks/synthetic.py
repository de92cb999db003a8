"""
The regressor's coverage, bias and error on many synthetic problems, beside the better of two peers.

    python -m benchmarks.synthetic [--first 40000] [--count 240] [--all]
"""

import argparse
import warnings
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from threadpoolctl import threadpool_limits

from benchmarks.problems import DESIGNS, FUNCTIONS, NOISES, Problem, draw_problem
from benchmarks.timing import print_table
from gpflow_vish.estimators import VISHRegressor

MIN_COVERAGE, MAX_RATIO = 0.88, 1.5


class Outcome(NamedTuple):
    seed: int
    kinds: tuple[str, str, str]
    shape: tuple[int, ...]
    coverage: float  # Of the 95% intervals.
    bias: float  # In standard deviations of the target.
    ratio: float  # Our MSE over the better peer's.

    @property
    def is_good(self) -> bool:
        return self.coverage >= MIN_COVERAGE and self.ratio <= MAX_RATIO


def boosting(problem: Problem) -> np.ndarray:
    N = len(problem.y)
    model = HistGradientBoostingRegressor(
        max_iter=500,
        min_samples_leaf=min(max(N // 30, 2), 20),
        early_stopping=True,
        validation_fraction=0.15,
        n_iter_no_change=20,
        random_state=0,
    )
    return model.fit(problem.X, problem.y).predict(problem.X_test)


def exact_gp(problem: Problem) -> np.ndarray:
    """Matérn-5/2 with a lengthscale for each column: tuned on 400 rows, and given 3,000."""
    X, y, width = problem.X, problem.y, problem.X.shape[1]
    rows = np.random.default_rng(0).permutation(len(y))
    kernel = ConstantKernel() * Matern(np.full(width, 0.2 * width**0.5), nu=2.5) + WhiteKernel(0.1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # A junk column reaches its bound.
        tuned = GaussianProcessRegressor(kernel, normalize_y=True).fit(X[rows[:400]], y[rows[:400]])
    model = GaussianProcessRegressor(tuned.kernel_, normalize_y=True, optimizer=None)
    return model.fit(X[rows[:3000]], y[rows[:3000]]).predict(problem.X_test)


def peer_error(problem: Problem) -> float:
    return min(problem.squared_error(peer(problem)) for peer in (boosting, exact_gp))


def run(seed: int, max_rows: int = 30_000) -> Outcome:
    problem = draw_problem(seed, max_rows)
    with threadpool_limits(1):
        regressor = VISHRegressor(progress=False).fit(problem.X, problem.y)
        mean, stddev = regressor.predict(problem.X_test, return_std=True)
        ratio = problem.squared_error(mean) / peer_error(problem)
    coverage = np.mean(abs(problem.y_test - mean) < 1.96 * stddev)
    bias = np.mean(mean - problem.f_test) / problem.y_test.std()
    return Outcome(seed, problem[:3], problem.X.shape, coverage, bias, ratio)


def summary(name: str, outcomes: list[Outcome]) -> list[object]:
    coverage, bias, ratio = np.transpose([outcome[3:] for outcome in outcomes])
    shares = [o.is_good for o in outcomes], coverage >= MIN_COVERAGE, ratio <= MAX_RATIO
    return [
        name,
        len(outcomes),
        *(f"{np.mean(share):.1%}" for share in shares),
        f"{np.median(coverage):.1%}",
        f"{np.median(abs(bias)):.3f}",
        f"{np.median(ratio):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=40_000, help="the first seed")
    parser.add_argument("--count", type=int, default=240)
    parser.add_argument("--all", action="store_true", help="list the good problems too")
    options = parser.parse_args()
    with get_context("spawn").Pool() as pool:  # Nothing is timed.
        outcomes = list(pool.imap(run, range(options.first, options.first + options.count)))
    print_table(
        ["Seed", "Kind", "Rows × columns", "Coverage", "Bias", "MSE / the peer's"],
        (
            [o.seed, ", ".join(o.kinds), "{} × {}".format(*o.shape), *o[3:]]
            for o in outcomes
            if options.all or not o.is_good
        ),
    )
    print()
    groups = {
        kind: [o for o in outcomes if kind in o.kinds] for kind in FUNCTIONS + DESIGNS + NOISES
    }
    print_table(
        ["Kind", "Problems", "Both", "Covered", "Near the peer", "Coverage", "Bias", "MSE ratio"],
        (summary(name, part) for name, part in ({"all": outcomes} | groups).items() if part),
    )


if __name__ == "__main__":
    main()
