"""Tables of any size, behind one interface."""

from gpflow_vish.data.batch import Batch
from gpflow_vish.data.rows import ArrayRows, Rows
from gpflow_vish.data.sources import as_rows, is_dask, map_rows

__all__ = ["ArrayRows", "Batch", "Rows", "as_rows", "is_dask", "map_rows"]
