import doctest
import enum
import importlib
import inspect
import re

import pytest

from .examples import ROOT

MODULES = re.findall(r"automodule:: (\S+)", (ROOT / "docs/api.md").read_text(encoding="utf-8"))


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("gpflow_vish")


def public_callables():
    for module in map(importlib.import_module, MODULES):
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        for name in getattr(module, "__all__", own):
            value = getattr(module, name)
            if name.startswith("_") or not callable(value) or isinstance(value, enum.EnumType):
                continue
            yield name, value
            yield from methods_of(value) if inspect.isclass(value) else ()


def methods_of(cls):
    """Those that keep to the interface of a base class leave their documentation to it."""
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        is_override = any(hasattr(base, name) for base in cls.__mro__[1:])
        is_plumbing = name.startswith("_") or name.endswith(("_state", "_request"))
        if is_ours(method) and not is_plumbing and (method.__doc__ or not is_override):
            yield f"{cls.__name__}.{name}", method


def undocumented(function):
    parameters = set(inspect.signature(function).parameters) - {"self"}
    return parameters - set(re.findall(r":param (\w+):", function.__doc__ or ""))


PUBLIC = dict(public_callables())


def test_every_public_parameter_is_documented():
    assert len(PUBLIC) > 150
    assert {name: undocumented(f) for name, f in PUBLIC.items() if undocumented(f)} == {}
    assert [name for name, function in PUBLIC.items() if not function.__doc__] == []


def test_a_parameter_that_is_left_out_is_noticed():
    def area(width, height):
        """:param width: in metres."""

    assert undocumented(area) == {"height"}


@pytest.mark.parametrize("name", [n for n, f in PUBLIC.items() if ">>>" in (f.__doc__ or "")])
def test_the_example_gives_what_it_shows(name):
    scope = dict(vars(inspect.getmodule(PUBLIC[name])))
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, scope, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
