"""
Columns of any ordinary type, from any data frame, as floats.

Missing values become NaN, times days since 1970 on the wall clock, and durations seconds. Text
becomes a hash, so that batches and partitions agree on a level without a list of all the levels.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from hashlib import blake2b
from numbers import Integral, Real
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np

NUMBER, CATEGORY, TIME, DURATION = "numbers", "categories", "times", "durations"

_DAY, _SECOND, _EPOCH = np.timedelta64(1, "D"), np.timedelta64(1, "s"), np.datetime64(0, "D")
_ISO_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])(-\d\d([T ]\d\d:\d\d.*)?)?")
_CLOCK = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_DIGITS = r"\d+([.,]\d+)?|\d{1,3}([, '\xa0]\d{3})+(\.\d+)?|\d{1,3}([. \xa0]\d{3})+,\d+"
_DAY_OR_MONTH = r"([0-2]?\d|3[01]|[A-Za-z]{3})"
_FORMATTED = {
    NUMBER: re.compile(rf"[-+(]?[$€£¥]? ?-?({_DIGITS}) ?[%$€£¥)]?"),
    TIME: re.compile(
        rf"(\d{{4}}[/.]{_DAY_OR_MONTH}[/.]\d\d?|{_DAY_OR_MONTH}[-/.]{_DAY_OR_MONTH}[-/.]\d{{4}}"
        rf"|{_DAY_OR_MONTH}/{_DAY_OR_MONTH}/\d\d|\d\d?-[A-Za-z]{{3}}-\d\d)( \d+:.*)?"
    ),
}
"""Text such as "$1,200" and "3/4/2024", whose meaning depends on the country."""

_FEW_LEVELS = 30
"""So few values serve as categories, whatever they are."""

_BOOLEANS = {"True": True, "False": False}
_INTEGER, _NUMERAL = (
    re.compile(r"0|-?[1-9]\d{0,14}"),
    re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?"),
)


def is_frame(X: Any) -> bool:
    """Whether X is a data frame in memory, of pandas, Polars, Arrow or their like."""
    return nw.dependencies.is_into_dataframe(X)


def column_names(X: Any) -> list[Hashable]:
    return list(getattr(X, "column_names", None) or X.columns) if is_frame(X) else []


class Schema(NamedTuple):
    """What each column holds, and the time zone of each that has one."""

    kinds: tuple[str, ...]
    zones: tuple[str | None, ...]

    @classmethod
    def of(cls, X: Any, categories: Sequence[int] = ()) -> Self:
        """That of a data frame or a matrix, in which the columns `categories` are known to be."""
        columns = _columns(X[:10_000] if isinstance(X, np.ndarray) else X)
        kinds = [
            CATEGORY if position in categories else _kind(name, column)
            for position, (name, column) in enumerate(columns)
        ]
        zones = [
            _zone(*pair) if k == TIME else None for pair, k in zip(columns, kinds, strict=True)
        ]
        return cls(tuple(kinds), tuple(zones))

    @classmethod
    def of_numbers(cls, width: int) -> Self:
        return cls((NUMBER,) * width, (None,) * width)

    def encode(self, X: Any) -> np.ndarray:
        """The floats [N, D] of a data frame or a matrix. One of numbers is returned as it is."""
        if isinstance(X, np.ndarray) and (
            X.dtype.kind in "biufc" or X.shape[1:] != (len(self.kinds),)
        ):
            return X
        values = np.empty(X.shape, order="F")
        for position, (name, column) in enumerate(_columns(X)):
            values[:, position] = _encode(name, column, self.kinds[position], self.zones[position])
            if np.isinf(values[:, position]).any():
                row = np.argmax(np.isinf(values[:, position]))
                raise ValueError(f"X contains infinity at row {row}, column {name!r}.")
        return values

    def labels(self, X: Any, position: int) -> dict[float, str]:
        """The text of each level that a column of categories has in X."""
        levels = _levels(*_columns(X)[position])[0]
        return {
            _level_key(level): str(level).strip().removesuffix(".0")
            for level in levels
            if level is not None
        }


def as_times(days: np.ndarray) -> np.ndarray:
    """The inverse of a time's encoding, to the millisecond."""
    return (np.asarray(days) * (_DAY / np.timedelta64(1, "ms"))).round().astype("datetime64[ms]")


def as_length(period: Any, kind: str) -> float:
    """A number as it is, or a duration in the units of a column of this kind."""
    if isinstance(period, timedelta | np.timedelta64) and kind in (TIME, DURATION):
        return float(np.timedelta64(period, "us") / (_DAY if kind == TIME else _SECOND))
    if isinstance(period, np.timedelta64) or not isinstance(period, Real):
        raise TypeError(f"{period!r} cannot be the period of a column of {kind}.")
    return float(period)


def _columns(X: Any) -> list[tuple[Hashable, Any]]:
    """The name and the values of each column: a narwhals series, or an array."""
    if isinstance(X, np.ndarray):
        return list(enumerate(X.T))
    return [(series.name, series) for series in nw.from_native(X, eager_only=True).iter_columns()]


def _native_kind(column: Any) -> str | None:
    """The kind that a column's type settles, without a look at its values."""
    dtype = column.dtype
    if isinstance(column, np.ndarray):
        return {"M": TIME, "m": DURATION, **dict.fromkeys("biuf", NUMBER)}.get(dtype.kind)
    if dtype in (nw.Datetime, nw.Date):
        return TIME
    if dtype == nw.Duration:
        return DURATION
    return NUMBER if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean else None


def _kind(name: Hashable, column: Any) -> str:
    if native := _native_kind(column):
        return native
    if isinstance(column, np.ndarray):  # An array has no types of its own to go by.
        return NUMBER
    if column.dtype in (nw.Categorical, nw.Enum):
        return CATEGORY
    levels = [level for level in _levels(name, column)[0] if level is not None]
    if not levels:
        is_untyped = str(getattr(column.to_native(), "dtype", "")) == "object"
        return CATEGORY if column.dtype == nw.String and not is_untyped else NUMBER
    numerals = [level for level in levels if _is_numeral(level)]
    kinds = Counter(NUMBER if _is_numeral(level) else _kind_of_value(level) for level in levels)
    kind, count = max(kinds.items(), key=lambda pair: pair[1])
    # Digits alone are codes, unless a word or two, such as "?", has turned numbers into text.
    are_digits = numerals and all(text.strip().lstrip("-").isdigit() for text in numerals)
    # Among true numbers, a few digits are cells that a spreadsheet has stored as text.
    is_text = len(numerals) == count
    are_codes = kind == NUMBER and are_digits and is_text and len(levels) - count not in (1, 2)
    # A few opening hours and "closed" are categories. So are race times, which only look alike.
    has_words = kind == DURATION and count < len(levels)
    if are_codes or (has_words and any(type(level) is str and ":" in level for level in levels)):
        return CATEGORY
    return kind if kind != CATEGORY and count >= 0.9 * len(levels) else _kind_of_text(levels)


def _kind_of_text(levels: list[Any]) -> str:
    """Formatted numbers and dates are no categories. Encoding refuses them, and names the first."""
    for kind, pattern in _FORMATTED.items():
        count = sum(bool(pattern.fullmatch(str(level).strip())) for level in levels)
        if count > max(0.9 * len(levels), _FEW_LEVELS):
            return kind
    return CATEGORY


def _is_numeral(value: Any) -> bool:
    return isinstance(value, str) and bool(_NUMERAL.fullmatch(value.strip()))


def _kind_of_value(value: Any) -> str:
    if isinstance(value, timedelta | np.timedelta64) or _CLOCK.fullmatch(str(value).strip()):
        return DURATION
    if isinstance(value, date | np.datetime64) or _ISO_DATE.fullmatch(str(value).strip()):
        return TIME
    return NUMBER if isinstance(value, Real | Decimal | np.bool_) else CATEGORY


def _levels(name: Hashable, column: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct values, with None for a missing one, and each row's place [N] among them."""
    pairs: Iterable[tuple[Any, bool]]
    if isinstance(column, np.ndarray):
        # pandas' NA cannot even be compared.
        pairs = ((value, type(value).__name__ == "NAType") for value in column.tolist())
    else:
        pairs = zip(column.to_list(), column.is_null().to_numpy().tolist(), strict=True)
    values = (None if is_null or value != value else value for value, is_null in pairs)
    places: dict[Any, int] = {}
    try:
        codes = np.array([places.setdefault(value, len(places)) for value in values], int)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"In column {name!r} of X, each argument must be a string, a number or a time: {error}"
        ) from None
    return list(map(_plain, places)), codes


def _plain(level: Any) -> Any:
    """Blank text is missing, and a pandas `Period` is its start. Dask turns booleans into text."""
    if isinstance(level, str):
        return _BOOLEANS.get(level, level) if level.strip() else None
    return level.to_timestamp() if hasattr(level, "to_timestamp") else level


def _zone(name: Hashable, column: Any) -> str | None:
    """Text has only offsets, which name no zone unless they are all zero."""
    if _native_kind(column):
        return getattr(column.dtype, "time_zone", None)
    texts = [str(level).strip() for level in _levels(name, column)[0] if level is not None]
    return "UTC" if all(text.endswith(("Z", "+00:00")) for text in texts) else None


def _encode(name: Hashable, column: Any, kind: str, zone: str | None) -> np.ndarray:
    own_zone = getattr(column.dtype, "time_zone", None)
    if _native_kind(column) == kind:
        if own_zone and not zone:
            raise ValueError(f"Column {name!r} of X has a time zone, but had none in the fit.")
        if own_zone:
            column = column if own_zone == zone else column.dt.convert_time_zone(zone)
            column = column.dt.replace_time_zone(None)
        if not isinstance(column, np.ndarray):
            types = {nw.Date: nw.Datetime("ms")}.get(type(column.dtype), column.dtype)
            column = column.cast(nw.Float64 if kind == NUMBER else types).to_numpy()
        return column if kind == NUMBER else _elapsed(column, kind)
    levels, codes = _levels(name, column)
    keys = np.full(len(levels), np.nan)
    for place, level in enumerate(levels):
        try:
            keys[place] = np.nan if level is None else _encode_value(level, kind, zone)
        except (TypeError, ValueError):
            raise ValueError(
                f"Column {name!r} of X holds {kind}, but row {np.argmax(codes == place)} has "
                f"{level!r}. Convert the column, or name it in categorical_features."
            ) from None
    return keys[codes]


def _encode_value(value: Any, kind: str, zone: str | None) -> float:
    if kind == CATEGORY:
        return _level_key(value)
    if kind == NUMBER:
        return float(value)
    if _kind_of_value(value) != kind:
        raise TypeError
    if clock := _CLOCK.fullmatch(str(value).strip()):
        hours, minutes, seconds = map(float, clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    if kind == DURATION:
        return float(_elapsed(np.timedelta64(value), kind))
    if isinstance(value, str):
        value = datetime.fromisoformat(value.strip() + "-01" * (len(value.strip()) == 7))
    if isinstance(value, datetime):
        value = value.astimezone(_tzinfo(zone)) if zone and value.tzinfo else value
        value = value.replace(tzinfo=None)
    return float(_elapsed(np.datetime64(value), kind))


def _tzinfo(zone: str) -> tzinfo | None:
    """A zone is a name, or a fixed offset such as "+01:00"."""
    return datetime.strptime(zone[-6:], "%z").tzinfo if ":" in zone else ZoneInfo(zone)


def _elapsed(values: Any, kind: str) -> Any:
    """In microseconds first, so that every library's unit rounds alike."""
    if kind == TIME:
        return (values.astype("datetime64[us]") - _EPOCH) / _DAY
    return values.astype("timedelta64[us]") / _SECOND


def _level_key(level: Any) -> float:
    """A number stands for itself, also where one file has it as text. The rest are hashed."""
    if isinstance(level, Real | Decimal | np.bool_) and not (
        isinstance(level, Integral) and abs(int(level)) > 1e15
    ):
        return float(level)
    text = str(level).strip()
    is_float = _NUMERAL.fullmatch(text) and "," not in text and repr(float(text)) == text
    if is_float or _INTEGER.fullmatch(text):
        return float(text)
    return (
        int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest()) + 0.5
    )
