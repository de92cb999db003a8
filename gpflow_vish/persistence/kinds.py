"""The vocabulary of the schema: how one class is taken apart into fields, and built again."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Fields = dict[str, Any]


class Kind(NamedTuple):
    """A class, which covers none of its subclasses, and the way to and from its fields."""

    cls: type
    describe: Callable[[Any], Fields]
    build: Callable[[Fields], Any]


def kind(
    cls: type,
    arguments: str = "",
    attributes: str = "",
    derived: Mapping[str, Callable[[Any], Any]] | None = None,
) -> Kind:
    """
    The kind of a class that its constructor and a few assignments rebuild.

    :param arguments: constructor arguments that the object keeps under the same names.
    :param attributes: what is assigned afterwards, such as parameters, which a constructor copies.
    :param derived: other constructor arguments, and how to read each from the object.
    """
    readers = dict(derived or {})

    def describe(value: Any) -> Fields:
        stored = {name: getattr(value, name) for name in f"{arguments} {attributes}".split()}
        return stored | {name: read(value) for name, read in readers.items()}

    def build(fields: Fields) -> Any:
        # An argument that came with a later format keeps its default.
        value = cls(
            **{name: fields[name] for name in [*arguments.split(), *readers] if name in fields}
        )
        for name in attributes.split():
            setattr(value, name, fields[name])
        return value

    return Kind(cls, describe, build)


def named(prefix: str, *kinds: Kind) -> dict[str, Kind]:
    """Kinds under the names that files use for them."""
    return {f"{prefix}.{kind.cls.__name__}": kind for kind in kinds}
