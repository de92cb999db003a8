"""The public tables as prediction tasks, and their scores. This does not import TensorFlow."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.tables import Split, load, read_table, split

LATE = "flights_late"
LABELS = ["magic", "dry_bean", LATE]
LOCATIONS = ["cru_temperature", "world_cities", "modis_temperature", "etopo20"]
VALUES = [
    *("yacht", "energy", "concrete", "power", "kin8nm", "pumadyn32nm", "bike_hourly", "kin40k"),
    *("protein", "airline_2008_year_sample", "nycflights13", "airline_2008_jan_apr"),
]
NAMES = VALUES + LOCATIONS + LABELS

_MAX_TEST_ROWS = 100_000


class Scores(NamedTuple):
    """For values, MSE and NLPD are those of the standardised target."""

    error: float  # The MSE; the RMSE in its own units for a location; or the log loss.
    nlpd: float = np.nan
    coverage: float = np.nan  # Of the 95% intervals.


class Task(NamedTuple):
    name: str
    data: Split

    @property
    def has_labels(self) -> bool:
        return self.name in LABELS

    @property
    def inputs(self) -> str:
        return "latlon" if self.name in LOCATIONS else "euclidean"

    def scores(self, mean: np.ndarray, variance: np.ndarray | None = None) -> Scores:
        """Of predictions at the test rows. For labels, `mean` holds the classes' probabilities."""
        y, unit = self.data.y_test, self.data.y.var()
        if self.has_labels:
            return Scores(-np.mean(np.log(mean[np.arange(len(y)), y] + 1e-15)))
        squares = (y - mean) ** 2
        error = np.sqrt(squares.mean()) if self.name in LOCATIONS else squares.mean() / unit
        if variance is None:
            return Scores(error)
        nlpd = np.mean(np.log(2 * np.pi * variance / unit) + squares / variance) / 2
        return Scores(error, nlpd, np.mean(squares < 1.96**2 * variance))


def load_task(name: str, folder: Path) -> Task:
    if name == "modis_temperature":
        table = read_table(folder / f"{name}.csv.gz", ["lat", "lon", "temperature", "is_test"])
        X, y = table[["lat", "lon"]].to_numpy(), table["temperature"].to_numpy()
        is_test = table["is_test"].to_numpy(bool)
        return Task(name, Split(X[~is_test], y[~is_test], X[is_test], y[is_test]))
    X, y = load("airline_2008_jan_apr" if name == LATE else name, folder)
    if name in LABELS:
        y = np.unique(y > 15 if name == LATE else y, return_inverse=True)[1]
    elif name == "world_cities":
        X, y = X[y > 0], np.log(y[y > 0])
    data = split(X, y, tenths=9 if name == "etopo20" else None)
    tested = slice(_MAX_TEST_ROWS)
    return Task(name, data._replace(X_test=data.X_test[tested], y_test=data.y_test[tested]))
