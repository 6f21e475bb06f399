"""Keeps a backtrader strategy from reading what has not happened."""

import math
import sys
from collections.abc import Iterable
from traceback import walk_stack
from typing import Any

from backtrader.linebuffer import LineBuffer

from backtests.core.errors import LookAheadError

_PRICES = ("high", "low", "close")


class _PastOnlyLine(LineBuffer):
    def __getitem__(self, ago: int) -> float:
        if ago > 0:
            raise _read_ahead(ago)
        # Before the first bar, backtrader would wrap round to the last one.
        return self.array[self._idx + ago] if self._idx + ago >= 0 else math.nan

    def get(self, ago: int = 0, size: int = 1) -> Any:
        if ago > 0:
            raise _read_ahead(ago)
        return super().get(ago, size)


class _RevealedLine(_PastOnlyLine):
    """At an open, it shows the strategy the whole bar, and backtrader's sizing what is `known`."""

    known: float

    def __getitem__(self, ago: int) -> float:
        is_backtraders = _is_backtraders(sys._getframe(1)) and not _is_the_strategys_read()
        return self.known if ago == 0 and is_backtraders else super().__getitem__(ago)


def hide_the_future(feed: Any) -> None:
    """Dates stay as they are: backtrader reads the next one itself."""
    for line in feed.lines.lines:
        if line is not feed.lines.datetime:
            line.__class__ = _PastOnlyLine


class Opening:
    """Makes the latest bars look as they do at their open: at that price, with nothing traded.

    Other lines show their last value. The guard has them `revealed`, to see if that matters.
    """

    def __init__(self, feeds: Iterable[Any], revealed: bool) -> None:
        self._whole = []
        for feed in feeds:
            for name, line in zip(feed.getlinealiases(), feed.lines, strict=False):
                if name not in ("open", "datetime"):
                    known = (
                        feed.open[0] if name in _PRICES else 0.0 if name == "volume" else line[-1]
                    )
                    self._whole.append((line, type(line), line[0]))
                    if revealed:
                        line.__class__, line.known = _RevealedLine, known
                    else:
                        line.array[line.idx] = known

    def end(self) -> None:
        for line, kind, value in self._whole:
            line.__class__, line.array[line.idx] = kind, value


def _is_backtraders(frame: Any) -> bool:
    return frame.f_globals.get("__name__", "").startswith(("backtrader", "backtests.engine"))


def _is_the_strategys_read() -> bool:
    """`self.data[0]` and `line > 1` pass through backtrader's own operators."""
    frames = (frame for frame, _ in walk_stack(sys._getframe(2)))
    readers = (
        f for f in frames if not f.f_globals.get("__name__", "").startswith("backtrader.line")
    )
    return not _is_backtraders(next(readers))


def _read_ahead(ago: int) -> LookAheadError:
    frames = walk_stack(sys._getframe(2))
    frame, line = next((frame, line) for frame, line in frames if not _is_backtraders(frame))
    return LookAheadError(
        f"line {line} of {frame.f_code.co_filename} reads index [{ago}], a bar that has not "
        "happened. In backtrader [0] is now and [-1] is the bar before."
    )
