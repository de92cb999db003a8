"""
The estimators' defaults beside tuned LightGBM and GPBoost's Vecchia GP, on the public tables.

    python -m benchmarks.accuracy --data FOLDER [--tables power ...] [--seeds 5]
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.tasks import NAMES, Scores, Task, load_task
from benchmarks.timing import print_table, timed
from gpflow_vish.estimators import VISHClassifier, VISHRegressor


def ours(task: Task, seed: int = 0) -> peers.Run:
    X, y, X_test, _ = task.data
    kind = VISHClassifier if task.has_labels else VISHRegressor
    estimator = kind(inputs=task.inputs, random_state=seed, progress=False)
    _, seconds = timed(lambda: estimator.fit(X, y))
    if task.has_labels:
        chances, to_predict = timed(lambda: estimator.predict_proba(X_test))
        return peers.Run(task.scores(chances), seconds, to_predict)
    (mean, stddev), to_predict = timed(lambda: estimator.predict(X_test, return_std=True))
    return peers.Run(task.scores(mean, stddev**2), seconds, to_predict)


def compare(task: Task, gpboost_seconds: float) -> list[str]:
    own, boosted = ours(task), peers.lightgbm(task)
    cells = [
        task.name,
        f"{len(task.data.X):,}",
        _cell(own),
        _coverage([own.scores]),
        _cell(boosted),
    ]
    cells.append(f"{own.fit / boosted.fit:.3g}, {own.prediction / boosted.prediction:.3g}")
    if not gpboost_seconds or task.data.y.max() > 1 and task.has_labels:  # It has no softmax.
        return [*cells, "not run", ""]
    vecchia = peers.gpboost(task, gpboost_seconds)
    if vecchia is None:
        return [*cells, f"over {gpboost_seconds:.0f} s", ""]
    return [*cells, _cell(vecchia), f"{own.fit / vecchia.fit:.2f}"]


def across_seeds(task: Task, seeds: Iterable[int]) -> list[str]:
    runs = [ours(task, seed)[0] for seed in seeds]
    errors, nlpds, _ = np.transpose(runs)
    nlpd = "" if task.has_labels else f"{nlpds.min():.3f} to {nlpds.max():.3f}"
    spread = f"{errors.std(ddof=1) / errors.mean():.1%}"
    return [task.name, f"{errors.min():.4g} to {errors.max():.4g}", spread, nlpd, _coverage(runs)]


def _cell(run: peers.Run) -> str:
    scores, seconds, _ = run
    nlpd = "" if np.isnan(scores.nlpd) else f", {scores.nlpd:.3f}"
    return f"{scores.error:.4g}{nlpd} in {seconds:.1f} s"


def _coverage(runs: list[Scores]) -> str:
    shares = sorted(run.coverage for run in runs if not np.isnan(run.coverage))
    return " to ".join(dict.fromkeys(f"{share:.1%}" for share in shares[:1] + shares[-1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the tables")
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--gpboost-seconds", type=float, default=150, help="0 leaves it out")
    parser.add_argument("--seeds", type=int, help="only compare this many of our own seeds")
    options = parser.parse_args()
    tasks = (load_task(name, options.data) for name in options.tables)
    if options.seeds:
        header = ["Table", "Error", "Its deviation", "NLPD", "Coverage"]
        print_table(header, (across_seeds(task, range(options.seeds)) for task in tasks))
        return
    X = np.random.default_rng(0).normal(size=(2000, 3))
    VISHRegressor(progress=False).fit(X, np.sin(30 * X[:, 0]))  # Loads or compiles the loops.
    header = ["Table", "Rows", "Ours", "Coverage", "LightGBM", "Fit, prediction / LightGBM's"]
    header += ["GPBoost", "Fit / GPBoost's"]
    print_table(header, (compare(task, options.gpboost_seconds) for task in tasks))


if __name__ == "__main__":
    main()
