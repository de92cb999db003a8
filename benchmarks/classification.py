"""
Labels and counts: the estimators' defaults against an SVGP with natural gradients.

    python -m benchmarks.classification --data FOLDER [--tables magic ...] [--seconds 100]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gpflow
import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm, poisson
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import baselines
from benchmarks.tables import standardise
from benchmarks.tasks import LABELS, load_task
from benchmarks.timing import print_table, timed
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from gpflow_vish.likelihoods import Logistic

COUNTS = ["bike_hourly"]
_BOOSTING = {"max_iter": 300, "early_stopping": True, "random_state": 0}


class Labels:
    """Predictions are probabilities [N, classes]."""

    header = ("Log loss", "Accuracy", "AUC", "Calibration error")

    def __init__(self, y: np.ndarray) -> None:
        classes = len(np.unique(y))
        is_binary = classes == 2
        likelihood = (
            gpflow.likelihoods.Bernoulli() if is_binary else gpflow.likelihoods.Softmax(classes)
        )
        if is_binary and len(y) > 100_000:
            # GPflow's probit is not log-concave, and with so many rows its natural steps give NaN.
            likelihood = Logistic()
        self.svgp = {"likelihood": likelihood, "num_latent_gps": 1 if is_binary else classes}
        self.estimators = {
            "VISH": VISHClassifier(progress=False),
            "Gradient boosting": HistGradientBoostingClassifier(**_BOOSTING),
            "Linear": LogisticRegression(max_iter=1000),
        }

    def predict(self, model: object, X: np.ndarray) -> np.ndarray:
        if not isinstance(model, gpflow.models.SVGP):
            return model.predict_proba(X)
        probabilities = baselines.cached_predict(model)(X)[0]
        return (
            np.hstack([1 - probabilities, probabilities])
            if model.num_latent_gps == 1
            else probabilities
        )

    def scores(self, y: np.ndarray, probabilities: np.ndarray) -> list[float]:
        confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
        # The gap between confidence and accuracy, in ten bins of confidence.
        gaps = np.bincount((confidence * 10).astype(int), is_right - confidence)
        ranked = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
        auc = roc_auc_score(y, ranked, multi_class="ovr")
        return [log_loss(y, probabilities), is_right.mean(), auc, abs(gaps).sum() / len(y)]


class Counts:
    """Predictions are the mean and standard deviation [N, 1] of a Poisson's normal log rate."""

    header = ("Log loss", "RMSE", "95% coverage")

    def __init__(self, y: np.ndarray) -> None:
        offset = gpflow.functions.Constant(np.log(y.mean()))
        self.svgp = {"likelihood": gpflow.likelihoods.Poisson(), "mean_function": offset}
        self.estimators = {
            "VISH": VISHRegressor(likelihood="poisson", progress=False),
            "Gradient boosting": HistGradientBoostingRegressor(loss="poisson", **_BOOSTING),
            "Linear": PoissonRegressor(max_iter=1000),
        }

    def predict(self, model: object, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(model, VISHRegressor):
            mean, variance = model.fitted_.marginals.log_rate(X, with_noise=True)
            return mean, np.sqrt(variance)
        if isinstance(model, gpflow.models.SVGP):
            mean, variance = baselines.cached_predict(model, with_noise=False)(X)
            return mean, np.sqrt(variance)
        return np.log(model.predict(X))[:, None], np.zeros((len(X), 1))

    def scores(self, y: np.ndarray, log_rate: tuple[np.ndarray, np.ndarray]) -> list[float]:
        # A fine grid, as a large count's likelihood is far narrower than the Gauss-Hermite spacing.
        grid = np.linspace(-8, 8, 641)
        weights, rates = (
            norm.pdf(grid) / norm.pdf(grid).sum(),
            np.exp(log_rate[0] + log_rate[1] * grid),
        )
        loss = -logsumexp(poisson.logpmf(y[:, None], rates), axis=1, b=weights).mean()
        below, up_to = (poisson.cdf(y[:, None] - step, rates) @ weights for step in (1, 0))
        rmse = np.sqrt(np.mean((y - rates @ weights) ** 2))
        return [loss, rmse, np.mean((up_to > 0.025) & (below < 0.975))]


def compare(name: str, folder: Path, seconds: float) -> Iterator[list[str]]:
    data = standardise(load_task(name, folder).data, target=False)
    task = Labels(data.y) if name in LABELS else Counts(data.y)

    def scores(model: object) -> list[float]:
        return task.scores(data.y_test, task.predict(model, data.X_test))

    def row(method: str, model: object, elapsed: float) -> list[str]:
        return [name, method, *(f"{score:.4f}" for score in scores(model)), f"{elapsed:.1f}"]

    def build() -> gpflow.models.SVGP:
        points = baselines.inducing_points(data.X, 500)
        kernel = baselines.matern(data.X, np.sqrt(data.X.shape[1]))
        return gpflow.models.SVGP(
            kernel, inducing_variable=points, num_data=len(data.X), **task.svgp
        )

    for method, estimator in task.estimators.items():
        yield row(method, *timed(partial(estimator.fit, data.X, data.y)))
    rows = data.X, data.y[:, None].astype(int if name in LABELS else float)
    model, curve = baselines.train_svgp(build, rows, seconds, lambda m: scores(m)[0], natural=True)
    yield row("SVGP", model, baselines.time_to_reach(curve, curve[-1][1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the tables")
    parser.add_argument("--tables", nargs="+", choices=LABELS + COUNTS, default=LABELS + COUNTS)
    parser.add_argument("--seconds", type=float, default=100, help="how long the SVGP trains")
    options = parser.parse_args()
    for names, header in (LABELS, Labels.header), (COUNTS, Counts.header):
        chosen = (name for name in names if name in options.tables)
        rows = (row for name in chosen for row in compare(name, options.data, options.seconds))
        print_table(["Table", "Method", *header, "Fit (s)"], rows)
        print()


if __name__ == "__main__":
    main()
