"""
Labels and counts: the estimators' defaults against an SVGP with natural gradients.

    python -m benchmarks.classification --data FOLDER [--tables magic ...] [--seconds 300]
"""

from collections.abc import Iterator

import gpflow
import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm, poisson
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import baselines
from benchmarks.tables import Split, load, parse_options, split, standardise
from benchmarks.timing import print_table, timed
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from gpflow_vish.likelihoods import Logistic

TABLES = ["magic", "dry_bean", "bike_hourly", "airline_2008_jan_apr"]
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


def compare(task: Labels | Counts, data: Split, seconds: float) -> Iterator[list[str]]:
    def scores(model: object) -> list[float]:
        return task.scores(data.y_test, task.predict(model, data.X_test))

    def build() -> gpflow.models.SVGP:
        points = baselines.inducing_points(data.X, 500)
        kernel = baselines.matern(data.X, np.sqrt(data.X.shape[1]))
        return gpflow.models.SVGP(
            kernel, inducing_variable=points, num_data=len(data.X), **task.svgp
        )

    for name, estimator in task.estimators.items():
        elapsed = timed(lambda estimator=estimator: estimator.fit(data.X, data.y))[1]
        yield [name, *(f"{score:.4f}" for score in scores(estimator)), f"{elapsed:.1f}"]
    rows = data.X, data.y[:, None].astype(int if "num_latent_gps" in task.svgp else float)
    model, curve = baselines.train_svgp(build, rows, seconds, lambda m: scores(m)[0], natural=True)
    reached = baselines.time_to_reach(curve, curve[-1][1])
    yield [
        "SVGP",
        *(f"{s:.4f}" for s in scores(model)),
        f"{curve[-1][0]:.0f}; that loss by {reached:.0f}",
    ]
    print("\nSVGP log loss:", ", ".join(f"{loss:.4f} at {time:.0f} s" for time, loss in curve))


def main() -> None:
    options = parse_options(__doc__, TABLES)
    for name in options.tables:
        X, y = load(name, options.data)
        if name != "bike_hourly":  # A flight is late from 15 minutes.
            y = np.unique(y >= 15 if name.startswith("airline") else y, return_inverse=True)[1]
        data = standardise(split(X, y), target=False)
        data = data._replace(X_test=data.X_test[:100_000], y_test=data.y_test[:100_000])
        task = Counts(data.y) if name == "bike_hourly" else Labels(data.y)
        print(f"\n{name}\n")
        print_table(["Method", *task.header, "Fit (s)"], compare(task, data, options.seconds))


if __name__ == "__main__":
    main()
