"""
The regressor beside GPflow's exact GP, on noiseless simulators with few runs.

    python -m benchmarks.simulators
"""

from collections.abc import Callable

import gpflow
import numpy as np
from scipy.stats import qmc

from benchmarks.timing import print_table, timed
from gpflow_vish.estimators import VISHRegressor


def borehole(U: np.ndarray) -> np.ndarray:
    """The flow of water through a borehole (Morris, Mitchell and Ylvisaker, 1993)."""
    low = [0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855]
    high = [0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045]
    bore, reach, upper, upper_head, lower, lower_head, length, conductivity = qmc.scale(
        U, low, high
    ).T
    resistance = (
        np.log(reach / bore) * (1 + upper / lower) + 2 * length * upper / bore**2 / conductivity
    )
    return 2 * np.pi * upper * (upper_head - lower_head) / resistance


def friedman(U: np.ndarray) -> np.ndarray:
    """The first function of Friedman (1991)."""
    return 10 * np.sin(np.pi * U[:, 0] * U[:, 1]) + 20 * (U[:, 2] - 0.5) ** 2 + U[:, 3:5] @ [10, 5]


SIMULATORS = {"Borehole": (borehole, 8), "Friedman": (friedman, 5)}


def exact(kernel: type, X: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    data = X, (y[:, None] - y.mean()) / y.std()
    model = gpflow.models.GPR(data, kernel(lengthscales=np.ones(X.shape[1])), noise_variance=0.01)
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables)
    return lambda X: y.mean() + y.std() * model.predict_f(X)[0].numpy()[:, 0]


def compare(name: str, num_runs: int, seed: int = 0) -> list[object]:
    simulator, width = SIMULATORS[name]
    X = qmc.LatinHypercube(width, seed=seed).random(num_runs)
    X_test = np.random.default_rng(seed).random((2000, width))
    y, y_test = simulator(X), simulator(X_test)
    regressor, seconds = timed(lambda: VISHRegressor(progress=False).fit(X, y))
    mean, stddev = regressor.predict(X_test, return_std=True)
    kernels = gpflow.kernels.Matern52, gpflow.kernels.SquaredExponential
    means = [mean, *(exact(kernel, X, y)(X_test) for kernel in kernels)]
    ours, *theirs = np.sqrt(np.mean((means - y_test) ** 2, axis=1))
    covered = f"{np.mean(abs(mean - y_test) < 1.96 * stddev):.1%}"
    return [name, num_runs, ours, *theirs, ours / np.nanmin(theirs), covered, seconds]


def main() -> None:
    header = ["Simulator", "Runs", "Our RMSE", "Matérn-5/2", "Squared exponential"]
    header += ["Ours / the better", "Coverage", "Our time (s)"]
    print_table(header, (compare(name, runs) for name in SIMULATORS for runs in (100, 200, 500)))


if __name__ == "__main__":
    main()
