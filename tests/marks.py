import pytest


def slow(*values):
    """A case of a parametrised test that only `-m slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)
