import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError
from numpy.testing import assert_allclose

from gpflow_vish.engine.lanes import (
    WIDTH,
    every,
    floor,
    lanes,
    maximum,
    minimum,
    power_of_two,
    sqrt,
)


def formula(a, b):
    total = every(3) - a * b / (2 + sqrt(b * b)) + maximum(-a, 0.5) * minimum(a, b)
    total *= power_of_two(floor(20 * a))
    return 1 / total


COMPILED_FORMULA = njit(formula)


@njit
def apply(values):
    view = lanes(values)
    for i in range(len(view)):
        view[i, 0] = COMPILED_FORMULA(view[i, 0], view[i, 1])


def test_each_lane_gets_what_numpy_gives_it_at_any_alignment():
    values = np.random.default_rng(0).normal(size=1 + 10 * WIDTH)[1:].reshape(5, 2, WIDTH)
    expected = [formula(a, b) for a, b in values]
    apply(values)
    assert_allclose(values[:, 0], expected, rtol=1e-12)


def test_only_c_arrays_of_float64_have_such_a_view():
    with pytest.raises(TypingError):
        apply(np.zeros((5, 2, WIDTH), np.float32))
