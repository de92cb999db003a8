"""
Tables as they come, with text, dates and gaps; quantiles; and forecasts. LightGBM is the peer.

    python -m benchmarks.frames --data FOLDER [--parts tables quantiles forecasts]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold

from benchmarks.flights import nycflights_table
from benchmarks.peers import boosted
from benchmarks.tables import read_table
from benchmarks.tasks import load_task
from benchmarks.timing import print_table, timed
from gpflow_vish.estimators import VISHRegressor

LEVELS = (0.1, 0.5, 0.9)


def raw_flights() -> tuple[pd.DataFrame, pd.Series]:
    """What is known of a flight from New York before it departs, and its delay on arrival."""
    keys = ["origin", "time_hour"]
    weather = nycflights_table("weather").drop(columns=["year", "month", "day", "hour"])
    flights = nycflights_table("flights").dropna(subset="arr_delay")
    known = ["carrier", "tailnum", "dest", "distance", "sched_arr_time", *keys]
    X = flights[known].merge(weather.drop_duplicates(keys), how="left", on=keys)
    hour = pd.to_datetime(X.pop("time_hour"), utc=True).dt.tz_convert("America/New_York")
    X["departure"] = hour + pd.to_timedelta(flights["minute"].to_numpy(), unit="min")
    return X, flights["arr_delay"].reset_index(drop=True)


def for_lightgbm(X: pd.DataFrame) -> pd.DataFrame:
    """With native categories, and each time as a number, a time of day and a day of the week."""
    X = X.copy()
    for name in X.select_dtypes("datetimetz"):
        times = X[name].dt
        X[f"{name}_minute"], X[f"{name}_weekday"] = 60 * times.hour + times.minute, times.weekday
        X[name] = X[name].astype("int64")
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def compare_tables(name: str, X: pd.DataFrame, y: pd.Series, splits: list) -> list[object]:
    results, coded, y = [], for_lightgbm(X), y.to_numpy(float)
    for train, test in splits:
        regressor = VISHRegressor(progress=False)
        _, seconds = timed(lambda: regressor.fit(X.iloc[train], y[train]))  # noqa: B023
        mean, stddev = regressor.predict(X.iloc[test], return_std=True)
        peer, peer_seconds = timed(lambda: boosted(coded.iloc[train], y[train]))  # noqa: B023
        errors = y[test] - mean, y[test] - peer.predict(coded.iloc[test])
        covered = np.mean(abs(errors[0]) < 1.96 * stddev)
        results.append([*np.mean(np.square(errors), axis=1), covered, seconds, peer_seconds])
    ours, theirs, covered, seconds, peer_seconds = np.mean(results, axis=0)
    cells = f"{ours**0.5:,.2f} in {seconds:.1f} s", f"{theirs**0.5:,.2f} in {peer_seconds:.1f} s"
    return [name, "{:,} × {}".format(*X.shape), cells[0], f"{covered:.1%}", cells[1]]


def tables(folder: Path) -> Iterator[list[object]]:
    X = read_table(folder / "ames.csv.gz", ["Sale_Price"])
    folds = list(KFold(5, shuffle=True, random_state=0).split(X))
    yield compare_tables("ames", X.drop(columns="Sale_Price"), X["Sale_Price"], folds)
    X, y = raw_flights()
    order = np.random.default_rng(0).permutation(len(X))
    yield compare_tables("nycflights13", X, y, [np.split(order, [len(X) * 2 // 3])])


def quantiles(folder: Path) -> Iterator[list[object]]:
    for name in "bike_hourly", "protein", "airline_2008_jan_apr":
        X, y, X_test, y_test = load_task(name, folder).data
        ours = VISHRegressor(progress=False).fit(X, y).predict_quantiles(X_test, LEVELS)
        for level, own in zip(LEVELS, ours.T, strict=True):
            theirs = boosted(X, y, objective="quantile", alpha=level).predict(X_test)
            losses = (mean_pinball_loss(y_test, q, alpha=level) for q in (own, theirs))
            yield [name, level, *losses, np.mean(y_test <= own), np.mean(y_test <= theirs)]


def forecasts(folder: Path) -> Iterator[list[object]]:
    co2 = read_table(folder / "mauna_loa_co2.csv.gz", ["date", "co2"]).dropna()
    months = pd.date_range("1990", periods=15 * 12, freq="MS")
    season = 1 + 0.25 * np.sin(2 * np.pi * months.month / 12) + 0.15 * (months.month == 12)
    noise = 1 + 0.03 * np.random.default_rng(0).normal(size=len(months))
    sales = np.exp(0.1 * np.arange(len(months)) / 12) * season.to_numpy() * noise
    series = {
        "mauna_loa_co2": (pd.to_datetime(co2["date"]), co2["co2"].to_numpy(), "1997"),
        "synthetic sales": (pd.Series(months), 100 * sales, "2002"),
    }
    for name, (dates, y, start) in series.items():
        X, is_past = dates.to_frame("date"), (dates < start).to_numpy()
        regressor = VISHRegressor(progress=False).fit(X[is_past], y[is_past])
        mean, stddev = regressor.predict(X[~is_past], return_std=True)
        last_year = is_past & (dates.dt.year == int(start) - 1).to_numpy()
        days = dates.dt.dayofyear.to_numpy()
        errors = y[~is_past] - [mean, np.interp(days[~is_past], days[last_year], y[last_year])]
        ours, repeated = np.sqrt(np.mean(errors**2, axis=1))
        covered = f"{np.mean(abs(errors[0]) < 1.96 * stddev):.0%}"
        yield [name, start, ours, covered, f"{stddev[0]:.2g} to {stddev[-1]:.2g}", repeated]


PARTS = {
    "tables": (tables, ["Table", "Size", "Our RMSE", "Coverage", "LightGBM's RMSE"]),
    "quantiles": (
        quantiles,
        ["Table", "Level", "Our loss", "LightGBM's", "Share below ours", "Below LightGBM's"],
    ),
    "forecasts": (
        forecasts,
        ["Series", "From", "Our RMSE", "Coverage", "Deviation", "RMSE of the last year, repeated"],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the tables")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for rows, header in map(PARTS.get, options.parts):
        print_table(header, rows(options.data))
        print()


if __name__ == "__main__":
    main()
