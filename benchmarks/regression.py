"""
VISHRegressor, with its defaults, against the best GP for each size of table.

    python -m benchmarks.regression --data FOLDER [--parts airline medium small ablation]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import gpflow
import numpy as np

from benchmarks import airline, baselines
from benchmarks.baselines import Predict
from benchmarks.scores import Result, boosting, evaluate, regressor
from benchmarks.tables import Split, load, split, standardise
from benchmarks.timing import print_table

MEDIUM = ["kin40k", "protein", "kin8nm", "power", "bike_hourly", "nycflights13"]
SMALL = ["yacht", "energy", "concrete"]
SVGP_GOAL = 0.821

ABLATIONS = {
    "Warps of skewed columns": (
        "automatic.transform.warps._choose",
        lambda _, column: (column.mean(), column.std() or 1, False),
    ),
    "Contrasts": ("automatic.transform.contrasts._MAX_CONTRASTS", 0),
    "Learned directions": (
        "automatic.preparation.find_directions",
        lambda rows: np.zeros((rows.X.shape[1], 0)),
    ),
    "Groups of columns": ("automatic.search.proposals.Proposer.__call__", lambda *_: []),
    "Coded categories": ("automatic.preparation.find_codes", lambda _: {}),
    "Neighbouring harmonics": (
        "automatic.search.candidates._neighbours",
        lambda indices, *_: indices,
    ),
    "Input-dependent noise": ("automatic.search.noise._confidence", lambda *_: -1),
    "Calibration": ("automatic.search.calibration._MIN_CALIBRATION_ROWS", np.inf),
    "Exact inference": ("automatic.regression.SMALL_TABLE", 0),
}
"""Each idea, the name that carries it, and a replacement that switches it off."""


def table(name: str, folder: Path | None, **options: int) -> Split:
    return standardise(split(*load(name, folder), **options))


def exact_gpr(X: np.ndarray, y: np.ndarray, lengthscale: float = 1.0) -> Predict:
    model = gpflow.models.GPR((X, y[:, None]), baselines.matern(X, lengthscale))
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables)
    return model.predict_y


def run_airline(folder: Path | None) -> None:
    comparison = airline.Comparison(table("airline_2008_jan_apr", folder), 420, SVGP_GOAL)
    comparison.run()
    comparison.save(Path("results"))
    reached = baselines.time_to_reach(comparison.curve, SVGP_GOAL)
    print(f"The SVGP reached MSE {SVGP_GOAL} after {reached:.0f} s.")


def run_medium(folder: Path | None) -> None:
    def row(name: str) -> list[str]:
        data, tuned = table(name, folder), []

        def sgpr(X: np.ndarray, y: np.ndarray) -> Predict:
            tuned.append(baselines.TunedSGPR(X, y))
            return tuned[0].predictor()

        methods = regressor, sgpr, lambda *_: tuned[0].with_noise_model(), boosting
        return [name, *_compare([evaluate(method, data) for method in methods])]

    names = "ours / SGPR / SGPR with our noise / boosting"
    print_table(["Table", f"NLPD: {names}", "MSE", *_TIME_HEADER], map(row, MEDIUM))


def run_small(folder: Path | None) -> None:
    def row(name: str) -> list[str]:
        splits = [table(name, folder, seed=seed, tenths=9) for seed in range(10)]
        runs = [[evaluate(method, data) for data in splits] for method in (regressor, exact_gpr)]
        return [name, *_compare([Result(*np.mean(run, axis=0)) for run in runs])]

    print_table(["Table", "NLPD: ours / GPR", "MSE", *_TIME_HEADER], map(row, SMALL))


_TIME_HEADER = ["Our coverage", "Fit (s): ours / GP", "Time ratio"]


def _compare(results: list[Result]) -> list[str]:
    ours, theirs = results[:2]
    return [
        " / ".join(f"{result.nlpd:.3f}" for result in results),
        " / ".join(f"{result.mse:.4f}" for result in results),
        f"{ours.coverage:.1%}",
        f"{ours.fit_seconds:.1f} / {theirs.fit_seconds:.1f}",
        f"{ours.fit_seconds / theirs.fit_seconds:.2f}",
    ]


def run_ablation(folder: Path | None) -> None:
    names = ["kin8nm", "bike_hourly", "concrete", "airline_2008_year_sample"]
    splits = [table(name, folder) for name in names]

    def nlpds() -> np.ndarray:
        return np.array([evaluate(regressor, data).nlpd for data in splits])

    def rows() -> Iterator[list[str]]:
        full = nlpds()
        yield ["Nothing (the NLPD itself)", *(f"{value:.3f}" for value in full)]
        for idea, (name, replacement) in ABLATIONS.items():
            with patch(f"gpflow_vish.{name}", replacement):
                changes = nlpds() - full
            yield [idea, *(f"{change:+.3f}" for change in changes)]

    print_table(["Switched off", *names], rows())


PARTS = {"airline": run_airline, "medium": run_medium, "small": run_small, "ablation": run_ablation}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the tables")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options.data)
        print()


if __name__ == "__main__":
    main()
