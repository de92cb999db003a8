"""
Read arrays in pieces, so that a mapped file never becomes resident.

Every page of a mapping that a process has touched counts towards its memory until it hands the
page back, and job schedulers end processes by that count.
"""

import mmap

import numpy as np

_SCATTERED_ROWS = 16
"""Rows to fetch between releases. Touching one value can map megabytes around it."""


def rows_per_block(matrix: np.ndarray, num_values: int = 2**18) -> int:
    return max(num_values // max(matrix.shape[1], 1), 1)


def read(array: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """`array[rows]`: a copy if the array is mapped, whose pages are then handed back."""
    mapping = releasable_mapping(array)
    if mapping is None:
        return array[rows]
    block = np.array(array[rows])
    mapping.madvise(mmap.MADV_DONTNEED)
    return block


def gather(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, for rows from all over the array."""
    if releasable_mapping(array) is None:
        return array[rows]
    order = np.argsort(rows)
    pieces = np.array_split(rows[order], len(rows) // _SCATTERED_ROWS + 1)
    return np.concatenate([read(array, piece) for piece in pieces])[np.argsort(order)]


def releasable_mapping(array: np.ndarray) -> mmap.mmap | None:
    """The mapped file behind `array`, if there is one whose pages can be dropped without loss."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    # A copy-on-write mapping keeps its changes only in those pages. Windows has no madvise.
    if isinstance(array, np.memmap) and array.mode != "c" and hasattr(array.base, "madvise"):
        return array.base
    return None
