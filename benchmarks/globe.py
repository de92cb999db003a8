"""
Fields on the globe: VISHRegressor's defaults against an SVGP with 1,000 points on unit vectors.

    python -m benchmarks.globe --data FOLDER [--tables etopo20 ...] [--seconds 300]
"""

import sys
from functools import partial
from pathlib import Path

import gpflow
import numpy as np

import gpflow_vish as vish
from benchmarks import baselines
from benchmarks.scores import evaluate, regressor
from benchmarks.tables import load, parse_options, split, standardise
from benchmarks.timing import print_table

TABLES = ["cru_temperature", "etopo20"]


def compare(folder: Path, seconds: float, name: str) -> list[str]:
    raw = split(*load(name, folder), tenths=9)
    data, unit = standardise(raw, inputs=False), raw.y.std()
    ours = evaluate(partial(regressor, inputs="latlon"), data)
    X, X_test = (vish.sphere.from_latlon(rows).numpy() for rows in (data.X, data.X_test))

    def build() -> gpflow.models.SVGP:
        kernel, likelihood = (
            gpflow.kernels.Matern32(lengthscales=0.3),
            gpflow.likelihoods.Gaussian(0.1),
        )
        return gpflow.models.SVGP(
            kernel, likelihood, baselines.inducing_points(X, 1000), num_data=len(X)
        )

    def rmse(model: gpflow.models.SVGP) -> float:
        return unit * np.sqrt(np.mean((baselines.latent_mean(model, X_test) - data.y_test) ** 2))

    _, curve = baselines.train_svgp(build, (X, data.y[:, None]), seconds, rmse, natural=True)
    reached = baselines.time_to_reach(curve, curve[-1][1])
    print(f"{name}, SVGP:", ", ".join(f"{e:.4g} at {t:.0f} s" for t, e in curve), file=sys.stderr)
    return [
        name,
        f"{unit * np.sqrt(ours.mse):.4g} / {curve[-1][1]:.4g}",
        f"{ours.coverage:.1%}",
        f"{ours.fit_seconds:.1f} / {reached:.0f}",
        f"{ours.fit_seconds / reached:.2f}",
    ]


def main() -> None:
    options = parse_options(__doc__, TABLES)
    header = ["Table", "RMSE: ours / SVGP", "Our coverage", "Seconds to that RMSE", "Time ratio"]
    print_table(header, map(partial(compare, options.data, options.seconds), options.tables))


if __name__ == "__main__":
    main()
