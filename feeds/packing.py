"""Each ticker's own bars, moved to the top of its column, so that a window counts only those."""

from collections.abc import Callable

import numpy as np


class OwnBars:
    def __init__(self, has_bar: np.ndarray) -> None:
        self._has_bar, self._is_complete = has_bar, bool(has_bar.all())
        if not self._is_complete:
            self._order = np.argsort(~has_bar, axis=0, kind="stable")

    def packed(self, table: np.ndarray) -> np.ndarray:
        return table if self._is_complete else np.take_along_axis(table, self._order, 0)

    def unpacking(
        self, rows: np.ndarray | slice = slice(None), carried: bool = False
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Back to these of the market's rows: NaN without a bar, unless the last is `carried`."""
        if self._is_complete:
            return lambda packed: packed[rows]
        latest, width = np.cumsum(self._has_bar, axis=0)[rows] - 1, self._has_bar.shape[1]
        cells = np.maximum(latest, 0) * width + np.arange(width)
        holes = np.flatnonzero(latest < 0 if carried else ~self._has_bar[rows])

        def unpacked(packed: np.ndarray) -> np.ndarray:
            values = packed.take(cells)
            values.put(holes, np.nan)
            return values

        return unpacked
