from datetime import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpflow_vish.data.schema import CATEGORY, NUMBER, TIME, Schema

HOURS = pd.date_range("2024-03-30", periods=60, freq="h")
OSLO = HOURS.tz_localize("UTC").tz_convert("Europe/Oslo")
MONTHS = pd.date_range("2020", periods=30, freq="MS")
FLAGS = pd.Series([True, None, False], dtype=object)


def frame(values):
    return pd.DataFrame({"c": values})


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (OSLO, HOURS.strftime("%Y-%m-%dT%H:%MZ")),
        (OSLO, OSLO.astype(str)),
        (pd.to_datetime(HOURS.astype(str) + "+01:00"), HOURS.astype(str) + "+01:00"),
        (HOURS.strftime("%Y-%m-%dT%H:%MZ"), OSLO),
        (HOURS.to_period("h"), HOURS),
        (MONTHS.to_period("M"), MONTHS),
        (MONTHS.strftime("%Y-%m"), MONTHS),
        (FLAGS.astype("string"), FLAGS),
        (FLAGS, FLAGS.astype("string")),
        (pd.Categorical([1.5, 3.0]), ["1.5", "3"]),
    ],
)
def test_the_same_values_stored_in_another_way(fitted, given):
    schema = Schema.of(frame(fitted))
    assert_array_equal(schema.encode(frame(given)), schema.encode(frame(fitted)))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([None, None], NUMBER),
        (["01234", "10115"], CATEGORY),
        (["1", "2", "3", "many"], CATEGORY),
        (["1.5", "2"], NUMBER),
        ([0.25, 1.5, "3"], NUMBER),
        ([120, 4500, "37"], NUMBER),
        (["2024-01-31", " "], TIME),
        ([*(f"{hour}:00" for hour in range(8, 20)), "closed"], CATEGORY),
        (["45:10", "59:30", "1:02:30"], CATEGORY),
    ],
)
def test_the_kind_of_a_column_of_objects(values, kind):
    assert Schema.of(frame(values)).kinds == (kind,)


@pytest.mark.parametrize("values", [np.arange(60) / 7, map(str, range(60)), HOURS.astype(str)])
def test_a_stray_word_is_named(values):
    rows = frame([*values, "?"])
    with pytest.raises(ValueError, match=r"Column 'c'.*row 60 has '\?'"):
        Schema.of(rows).encode(rows)


AMOUNTS = np.arange(1, 61) * 77.25


@pytest.mark.parametrize(
    "values",
    [
        *(map(style.format, AMOUNTS) for style in ["{:,.2f}", "${:.0f}", "{:.1f}%", "{:,.0f} €"]),
        *map(pd.date_range("2024", periods=60).strftime, ["%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y"]),
        HOURS.strftime("%Y/%m/%d %H:%M"),
    ],
)
def test_formatted_numbers_and_dates_are_refused_unless_few_or_named(values):
    rows = frame(list(values))
    with pytest.raises(ValueError, match=r"Column 'c' of X holds (numbers|times), but row \d+ has"):
        Schema.of(rows).encode(rows)
    assert Schema.of(rows, [0]).kinds == Schema.of(rows[-20:]).kinds == (CATEGORY,)


@pytest.mark.parametrize(
    "style",
    [
        "{:03}-45-6789",
        "12-B-{:02}",
        "20-45-{:02}",
        "3.11.{}",
        "192.168.100.{}",
        "{0}-{0}",
        "{} High St",
    ],
)
def test_codes_with_digits_are_categories(style):
    assert Schema.of(frame(list(map(style.format, range(60))))).kinds == (CATEGORY,)


@pytest.mark.parametrize("values", [["0:30", "14:05:07"], [time(0, 30), time(14, 5, 7)]])
def test_times_of_day_are_seconds(values):
    rows = frame(values)
    assert_array_equal(Schema.of(rows).encode(rows), [[1800], [50_707]])


def test_an_array_may_hold_the_missing_value_of_pandas():
    rows = np.array([[1], [pd.NA]], object)
    assert_array_equal(Schema.of(rows).encode(rows), [[1], [np.nan]])
