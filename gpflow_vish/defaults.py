"""GPflow's default float, which its constructors read from a global setting."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import RLock

import gpflow

_SETTING = RLock()
"""Without it, two threads would each restore the other's value, and lose the user's for good."""


@contextmanager
def default_float(dtype: type) -> Iterator[None]:
    """Build GPflow objects in this type. The setting is touched only if it has another."""
    with _SETTING:
        if gpflow.default_float() == dtype:
            yield
            return
        with gpflow.config.as_context(replace(gpflow.config.config(), float=dtype)):
            yield
