"""Which rows each row is conditioned on."""

import numpy as np

from gpflow_vish.engine.compiler import plain
from gpflow_vish.engine.neighbours import NeighbourIndex
from gpflow_vish.parallel import in_blocks


def scaled_columns(X: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """X times `rates`, less the columns whose rate is zero."""
    used = np.flatnonzero(rates) if rates.any() else np.zeros(1, int)
    points = plain(X.take(used, axis=1))
    points *= rates[used]
    return points


class Neighbourhoods:
    """
    The nearest of the rows X [N, D] to any point, with column d scaled by `rates[d]`.

    Results are [n, count], nearest first, and -1 fills what is missing. Those for X's own rows are
    remembered, since a fit asks for them again and again.
    """

    def __init__(self, X: np.ndarray, rates: np.ndarray) -> None:
        self._X, self.rates = X, rates
        self._index = NeighbourIndex(X, rates)
        self._tables: dict[tuple[str, int], tuple[np.ndarray, np.ndarray]] = {}

    @property
    def order(self) -> np.ndarray:
        """All rows, in the order in which work on them is quickest."""
        return self._index.order

    def around(self, X: np.ndarray, count: int) -> np.ndarray:
        return self._index.nearest(X, count)

    def earlier(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Among the rows that come before each of `rows`."""
        return self._remembered("before", rows, count)

    def others(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Among all the rows but each of `rows` itself."""
        return self._remembered("other_than", rows, count)

    def chain(self, X: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """
        An order [n] for new rows, and in that order their neighbours [n, 2 count].

        Half are old rows. Half are earlier new ones, which are numbered from N.
        """
        order = np.random.default_rng(0).permutation(len(X))
        new = Neighbourhoods(X[order], self.rates).earlier(np.arange(len(X)), count)
        new = np.where(new < 0, new, new + len(self._X))
        return order, np.hstack([self.around(X[order], count), new])

    def forget(self) -> None:
        self._tables = {}

    def _remembered(self, rule: str, rows: np.ndarray, count: int) -> np.ndarray:
        def search(rows: np.ndarray) -> np.ndarray:
            return self._index.nearest(self._X[rows], count, **{rule: rows})

        if (rule, count) not in self._tables:
            N = len(self._X)
            self._tables.setdefault(
                (rule, count), (np.empty((N, count), np.int32), np.zeros(N, bool))
            )
        table, is_known = self._tables[rule, count]
        missing = rows[~is_known[rows]]
        table[missing] = in_blocks(search, missing, 1024)
        is_known[missing] = True
        return table[rows]
