import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_vish.blas import product, row_products

LAYOUTS = {
    "rows": lambda A: A,
    "columns": np.asfortranarray,
    "block": lambda A: np.pad(A, 3)[3:-3, 3:-3],
    "block of columns": lambda A: np.asfortranarray(np.pad(A, 3))[3:-3, 3:-3],
    "strided": lambda A: np.repeat(A, 2, axis=1)[:, ::2],
    "reversed": lambda A: A[::-1].copy()[::-1],
    "broadcast": lambda A: np.broadcast_to(A[0], A.shape),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(120, 130, 90), (1100, 1, 1000), (9, 20_000, 7)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_products_of_whole_numbers_are_exact_in_any_layout(layout, shape, dtype):
    rng = np.random.default_rng(0)
    A = LAYOUTS[layout](rng.integers(-3, 4, shape[:2]).astype(dtype))
    assert_array_equal(row_products(A), np.einsum("ik,jk->ij", A, A))
    for arranged in LAYOUTS.values():
        B = arranged(rng.integers(-3, 4, shape[1:]).astype(dtype))
        assert_array_equal(product(A, B), np.einsum("ik,kj->ij", A, B), strict=True)


def test_tensors_mixed_types_and_wrong_shapes_are_left_to_the_operator():
    A = np.random.default_rng(0).normal(size=(120, 130))
    assert_allclose(row_products(tf.constant(A)), A @ A.T, atol=1e-12)
    assert_allclose(product(A, A.T.astype(np.float32)), A @ A.T, atol=1e-4)
    with pytest.raises(ValueError, match="mismatch"):
        product(A, A)
