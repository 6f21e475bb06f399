"""Each ticker's own bars, moved to the top of its column, so that a window counts only those."""

import numpy as np


class OwnBars:
    def __init__(self, has_bar: np.ndarray) -> None:
        self._has_bar, self._is_complete = has_bar, bool(has_bar.all())
        if not self._is_complete:
            self._order = np.argsort(~has_bar, axis=0, kind="stable")
            self._latest = np.cumsum(has_bar, axis=0) - 1

    def packed(self, table: np.ndarray) -> np.ndarray:
        return table if self._is_complete else np.take_along_axis(table, self._order, 0)

    def unpacked(
        self, packed: np.ndarray, rows: np.ndarray | slice = slice(None), carried: bool = False
    ) -> np.ndarray:
        """On these of the market's rows. Without a bar it is NaN, unless the last is `carried`."""
        if self._is_complete:
            return packed[rows]
        latest = self._latest[rows]
        values = np.take_along_axis(packed, np.maximum(latest, 0), 0)
        return np.where(latest >= 0 if carried else self._has_bar[rows], values, np.nan)
