"""Threads keep the order, and leave BLAS as they found it."""

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpflow_vish.data import as_rows
from gpflow_vish.parallel import parallel_map
from tests.models.cases import table


def test_nested_maps_keep_their_order():
    def inner(n):
        return list(parallel_map(abs, range(-n, 0)))

    with threadpool_limits(4):
        assert list(parallel_map(inner, range(30))) == [list(range(n, 0, -1)) for n in range(30)]


def test_blas_gets_its_threads_back_after_an_error():
    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(TypeError) as kept_alive:  # These results cannot be added.
            as_rows(table()).sum(lambda _: [None], 5)
        assert kept_alive.traceback
        assert threadpool_info() == before
