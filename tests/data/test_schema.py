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
    ],
)
def test_the_kind_of_a_column_of_objects(values, kind):
    assert Schema.of(frame(values)).kinds == (kind,)


@pytest.mark.parametrize("values", [np.arange(60) / 7, map(str, range(60)), HOURS.astype(str)])
def test_a_stray_word_is_named(values):
    rows = frame([*values, "?"])
    with pytest.raises(ValueError, match=r"Column 'c'.*row 60 has '\?'"):
        Schema.of(rows).encode(rows)


def test_an_array_may_hold_the_missing_value_of_pandas():
    rows = np.array([[1], [pd.NA]], object)
    assert_array_equal(Schema.of(rows).encode(rows), [[1], [np.nan]])
