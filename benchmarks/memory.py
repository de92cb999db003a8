"""The peak resident memory of a block of code."""

from threading import Event, Thread
from typing import Self

import psutil


def resident_mb() -> float:
    return psutil.Process().memory_info().rss / 1e6


class PeakMemory:
    """Samples this process every 10 ms. The system's own peak would include all earlier work."""

    def __enter__(self) -> Self:
        self.start_mb = self.peak_mb = resident_mb()
        self._done, self._watcher = Event(), Thread(target=self._watch)
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._watcher.join()

    def _watch(self) -> None:
        while not self._done.wait(0.01):
            self.peak_mb = max(self.peak_mb, resident_mb())
