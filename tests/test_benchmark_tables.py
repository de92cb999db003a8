"""The benchmarks' table reader, on a file as people save it."""

import pytest
from numpy.testing import assert_array_equal

from benchmarks.tables import airline

HEADER = "Month,DayofMonth,DayOfWeek,plane_age,AirTime,Distance,ArrTime,DepTime,ArrDelay\n"
CLEAN = HEADER + "1,3,4,10,116,810,2211,2003,-14\n2,9,6,5,76.5,515,0804,0628,14\n"


def read(text, tmp_path):
    (tmp_path / "flights.csv").write_bytes(text.encode())
    return airline(tmp_path / "flights.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").upper(),
        CLEAN + ",,,,,,,,\n\n",
        CLEAN.replace("14\n", "14,\n"),
        "".join(f"x,{line}\n" for line in CLEAN.splitlines()),
    ],
)
def test_harmless_differences(text, tmp_path):
    X, y = read(text, tmp_path)
    assert_array_equal(X, [[1, 3, 4, 10, 116, 810, 1331, 1203], [2, 9, 6, 5, 76.5, 515, 484, 388]])
    assert_array_equal(y, [-14, 14])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Flights\n" + CLEAN, "first line"),
        (CLEAN.replace("76.5", '"76,5"'), "row 2 has '76,5' in column AirTime"),
        (CLEAN.replace("810", ""), "row 1 .* column Distance"),
        (CLEAN.replace("2211", "1275"), "hhmm"),
        (HEADER, "no rows"),
    ],
)
def test_other_differences_are_named(text, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        read(text, tmp_path)
