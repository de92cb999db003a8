"""A quick slice of `benchmarks.synthetic`: every kind of function, design and noise."""

import numpy as np
import pytest

from benchmarks.synthetic import run


@pytest.mark.slow
def test_small_problems_are_covered_and_near_the_better_peer():
    outcomes = [run(seed, max_rows=400) for seed in range(20_000, 20_020)]
    assert sum(outcome.is_good for outcome in outcomes) >= 17
    assert np.median([outcome.ratio for outcome in outcomes]) < 1.05
    assert 0.93 < np.median([outcome.coverage for outcome in outcomes]) < 0.985


def test_a_problem_whose_float32_products_are_indefinite():
    assert run(10_180).coverage > 0.88
