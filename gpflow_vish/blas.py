"""
Large matrix products, by SciPy's BLAS.

GPflow needs NumPy 1, whose wheels hold an OpenBLAS that does not know newer processors, and is four
times slower on them. SciPy's is current. Its Python wrappers keep the interpreter's lock, so these
call its C interface, as Numba does.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import DTypeLike

from gpflow_vish.arrays import Array, transpose

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}

_WORTH_A_CALL = 1_000_000
"""With fewer multiplications, a product takes less time than passing its arguments does."""


def product(A: Array, B: Array) -> Array:
    """`A @ B` for matrices, which may be tensors."""
    if not (_suits(A, B) and A.shape[1] == len(B)):
        return A @ B
    result = np.empty((len(A), B.shape[1]), A.dtype)
    # BLAS sees each matrix transposed, so it forms B^T A^T.
    (turns_A, *left), (turns_B, *right) = _operand(A), _operand(B)
    sizes = B.shape[1], len(A), len(B)
    _call("gemm", result.dtype, turns_B, turns_A, *sizes, 1.0, *right, *left, 0.0, result, sizes[0])
    return result


def row_products(A: Array) -> Array:
    """`A @ A.T`, in half the work."""
    if not (isinstance(A, np.ndarray) and _suits(A, A.T)):
        return A @ transpose(A)
    half, (turns, *operand) = np.zeros((len(A), len(A)), A.dtype), _operand(A.T)
    _call("syrk", A.dtype, b"U", turns, *A.shape, 1.0, *operand, 0.0, half, len(A))
    result = half + half.T
    np.fill_diagonal(result, half.diagonal())
    return result


def _suits(A: Array, B: Array) -> bool:
    are_arrays = isinstance(A, np.ndarray) and isinstance(B, np.ndarray) and A.ndim == B.ndim == 2
    is_large = are_arrays and A.size * B.shape[1] >= _WORTH_A_CALL
    # With a single row or column, memory sets the pace.
    return is_large and min(len(A), B.shape[1]) > 1 and A.dtype == B.dtype and A.dtype in _PREFIXES


def _operand(matrix: np.ndarray) -> tuple[bytes, np.ndarray, int]:
    """The transpose of a matrix as BLAS takes it: a flag, the memory and the leading dimension."""
    for flag, view in (b"N", matrix), (b"T", matrix.T):
        step, unit = view.strides
        if view.flags.aligned and unit == view.itemsize and step >= unit * view.shape[1]:
            return flag, view, step // unit
    return b"N", matrix.copy("C"), matrix.shape[1]


def _call(name: str, dtype: np.dtype, *arguments: object) -> None:
    """Fortran takes every argument by its address."""
    types: dict[type, DTypeLike] = {bytes: "S1", int: np.intc, float: dtype}
    held = [np.asarray(value, types.get(type(value))) for value in arguments]
    _routine(_PREFIXES[dtype] + name, len(held))(*(array.ctypes.data for array in held))


@cache
def _routine(name: str, num_arguments: int) -> Callable[..., None]:
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * num_arguments)
    return signature(get_cython_function_address("scipy.linalg.cython_blas", name))
