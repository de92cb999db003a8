"""
Between Python values and JSON.

Null, booleans, finite numbers, strings and lists stand for themselves. Every other value is a JSON
object with one key, which names its type. Arrays and instances of the schema's classes are listed
apart and referred to by position, so an object that two others share is shared again when loaded.
"""

from math import isfinite
from typing import Any

import numpy as np
import tensorflow as tf

from gpflow_vish.persistence.archive import FileFormatError
from gpflow_vish.persistence.fit_kinds import FIT_KINDS
from gpflow_vish.persistence.kinds import Kind
from gpflow_vish.persistence.own_kinds import ESTIMATORS, OWN_KINDS, estimator_kind
from gpflow_vish.persistence.stock_kinds import LINKS, STOCK_KINDS

_KINDS = STOCK_KINDS | OWN_KINDS | FIT_KINDS
_NAMES = {kind.cls: name for name, kind in _KINDS.items()}


def _kind_called(name: str) -> Kind | None:
    return estimator_kind(name) if name in ESTIMATORS else _KINDS.get(name)


class Encoder:
    """Turns values into JSON, and collects the objects and arrays that the JSON refers to."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []  # Each comes after all that it refers to.
        self.arrays: list[np.ndarray] = []
        self._seen: dict[int, tuple[Any, int]] = {}  # Holding an object keeps its id unique.

    def encode(self, value: Any, place: str) -> Any:
        """`place` says where the value was found, for error messages."""
        match value:
            case np.generic():
                return {"scalar": self._store(np.asarray(value))}
            case float() if not isfinite(value):
                return {"float": repr(value)}
            case None | int() | float() | str():
                return value
            case list():
                return [self.encode(item, f"{place}[{i}]") for i, item in enumerate(value)]
            case tuple() if type(value) not in _NAMES:
                return {"tuple": self.encode(list(value), place)}
            case slice():
                return {"slice": self.encode([value.start, value.stop, value.step], place)}
            case dict():
                return {"dict": self.encode([list(pair) for pair in value.items()], place)}
            case np.ndarray() if value.dtype == object:
                return {"object_array": self.encode([value.shape, list(value.flat)], place)}
            case np.ndarray():
                return {"array": self._store(value)}
            case tf.Tensor() | tf.Variable() if type(value) not in _NAMES:
                return {"array": self._store(np.asarray(value))}
        links = [name for name, link in LINKS.items() if link is value]
        return {"link": links[0]} if links else {"object": self._describe(value, place)}

    def _store(self, array: np.ndarray) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1

    def _describe(self, value: Any, place: str) -> int:
        if id(value) not in self._seen:
            cls = type(value)
            name = _NAMES.get(cls, f"vish.{cls.__name__}")
            kind = _kind_called(name)
            if kind is None or kind.cls is not cls:
                raise TypeError(
                    f"{place} is a {cls.__module__}.{cls.__qualname__}, which cannot be saved: "
                    "the file holds no code. A tf.train.Checkpoint can keep its parameters."
                )
            described = kind.describe(value).items()
            fields = {key: self.encode(field, f"{place}.{key}") for key, field in described}
            self._seen[id(value)] = value, len(self.objects)
            self.objects.append({"kind": name, "fields": fields})
        return self._seen[id(value)][1]


class Decoder:
    """Builds a file's objects in order, from nothing but the classes of the schema."""

    def __init__(self, objects: list[dict[str, Any]], arrays: list[np.ndarray]) -> None:
        self._arrays = arrays
        self._objects: list[Any] = []
        for entry in objects:
            kind = _kind_called(entry["kind"])
            if kind is None:
                raise FileFormatError(
                    f"The file holds a {entry['kind']}, which this release does not know. "
                    "Upgrade gpflow_vish."
                )
            fields = {key: self.decode(field) for key, field in entry["fields"].items()}
            self._objects.append(kind.build(fields))

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"scalar": position}:
                return self._arrays[position][()]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"slice": limits}:
                return slice(*self.decode(limits))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"object_array": [shape, items]}:
                return np.fromiter(self.decode(items), object).reshape(self.decode(shape))
            case {"array": position}:
                return self._arrays[position]
            case {"link": name}:
                return LINKS[name]
            case {"object": position}:
                return self._objects[position]
            case dict():
                raise ValueError(f"there is no type {list(value)}")
        return value
