"""Keeps a backtrader strategy from reading bars that have not happened."""

import math
import sys
from traceback import walk_stack
from typing import Any

from backtrader.linebuffer import LineBuffer

from backtests.core.errors import LookAheadError


class _PastOnlyLine(LineBuffer):
    def __getitem__(self, ago: int) -> float:
        if ago > 0:
            raise _read_ahead(ago)
        # Before the first bar, backtrader would wrap round to the last one.
        return self.array[self._idx + ago] if self._idx + ago >= 0 else math.nan


def hide_the_future(feed: Any) -> None:
    """Dates stay as they are: backtrader reads the next one itself."""
    for line in feed.lines.lines:
        if line is not feed.lines.datetime:
            line.__class__ = _PastOnlyLine


def _read_ahead(ago: int) -> LookAheadError:
    frame, line = next(
        (frame, line)
        for frame, line in walk_stack(sys._getframe(2))
        if not frame.f_globals.get("__name__", "").startswith("backtrader")
    )
    return LookAheadError(
        f"line {line} of {frame.f_code.co_filename} reads index [{ago}], a bar that has not "
        "happened. In backtrader [0] is now and [-1] is the bar before."
    )
