"""Bars as a backtrader feed."""

import re
from array import array
from collections.abc import Sequence
from functools import cache
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.extra import Extra
from feeds.frequency import usual_bars_per_year
from feeds.intervals import DAY, MINUTE, MONTH, WEEK, Interval
from feeds.market import BAR_COLUMNS, Market

_EPOCH_ORDINAL = 719_163  # backtrader counts days from the year 1
_MICROSECONDS_A_DAY = 86_400_000_000
_SESSION_END = 1 - 10 / _MICROSECONDS_A_DAY  # backtrader's own, which rounding keeps in its day
_IN_USE = (*dir(bt.lineseries.Lines), "p", "l", "line", "notifs", "fromdate", "todate")


class BarsFeed(bt.feed.DataBase):
    """`BarsFeed(dataname=bars)`: like `PandasData`, and several times faster.

    Where a `true_open` column is False, orders see only the bar's close. With `closing`, a bar
    of a day or more is stamped at its session's end, as in backtrader's CSV feeds.

    Example:
        import backtrader as bt
        from feeds import BarsFeed, load_market
        bt.Cerebro().adddata(BarsFeed(dataname=load_market("MSFT").bars()))
    """

    params = (("closing", False),)
    rest_of_bar: tuple[float, float, float] | None = None  # as an order sees it: open, high, low

    def __init__(self, **params: object) -> None:  # backtrader's metaclass takes them first
        super().__init__()
        bars: pd.DataFrame = self.p.dataname
        self._buffers = self.lines.lines
        self._lines = {name: bars[name].to_numpy(float) for name in BAR_COLUMNS}
        self._lines["datetime"] = (closing_numbers if self.p.closing else day_numbers)(bars.index)
        self._lines["openinterest"] = np.zeros(len(bars))
        for line, column in _extra_lines(bars).items():
            if hasattr(self.lines, line):
                self._lines[line] = bars[column].to_numpy(float)
        no_open = ~bars["true_open"].to_numpy(bool) if "true_open" in bars else []
        self._close_only = set(np.flatnonzero(no_open).tolist())
        if self.p.timeframe == bt.TimeFrame.Days:
            self.p.timeframe, self.p.compression = _timeframe(bars.index)

    def start(self) -> None:
        super().start()
        self._loaded = 0

    def preload(self) -> None:
        if self._filters or self.p.fromdate or self.p.todate or self.p.tzinput:
            super().preload()
            return
        for name, values in self._lines.items():
            getattr(self.lines, name).array = array("d", values.tobytes())
        self._loaded = len(self.p.dataname)
        self.home()

    def _load(self) -> bool:
        if self._loaded >= len(self.p.dataname):
            return False
        for name, values in self._lines.items():
            getattr(self.lines, name)[0] = values[self._loaded]
        self._loaded += 1
        return True

    def __len__(self) -> int:
        return self._buffers[0].lencount

    # The next two run on every bar, and backtrader's own go through several layers to do this.
    def advance_peek(self) -> float:
        clock = self.lines.datetime
        ahead = clock.lencount < len(clock.array) - clock.extension
        return clock.array[clock._idx + 1] if ahead else float("inf")

    def advance(self, size: int = 1, datamaster: Any = None, ticks: bool = True) -> None:
        if datamaster is not None:
            super().advance(size, datamaster, ticks)
            return
        for line in self._buffers:
            line._idx += size
            line.lencount += size

    # The broker prefers tick prices to the bar's. Copying them on every bar is a third of a run.
    def _tick_nullify(self) -> None:
        pass

    def _tick_fill(self, force: bool = False) -> None:
        pass

    def _tick(self, which: int) -> float | None:
        if self.rest_of_bar:
            return self.rest_of_bar[which]
        return self.lines.close[0] if len(self) - 1 in self._close_only else None

    tick_open = property(lambda self: self._tick(0))
    tick_high = property(lambda self: self._tick(1))
    tick_low = property(lambda self: self._tick(2))
    tick_close = None


def day_numbers(index: pd.DatetimeIndex) -> np.ndarray:
    return index.as_unit("us").asi8 / _MICROSECONDS_A_DAY + _EPOCH_ORDINAL


def closing_numbers(index: pd.DatetimeIndex) -> np.ndarray:
    return day_numbers(index) + _SESSION_END * index.is_normalized


def feeds_of(market: Market) -> list[BarsFeed]:
    """One named feed for each ticker that has bars. The extra `m2.value` is the line `m2_value`."""
    feeds, index = [], market.index
    kind = _feed_with(tuple(line for line in _extra_lines(market.bars()) if line != "openinterest"))
    for column, ticker in enumerate(market.tickers):
        rows, hours = market.has_bar[:, column], {}
        if rows.any():
            if not index.is_normalized:  # for timers, and for orders at the close
                times = index[rows] - index[rows].normalize()
                first, last = ((pd.Timestamp(0) + one).time() for one in (times.min(), times.max()))
                hours = {"sessionstart": first, "sessionend": last}
            bars = market.bars(ticker).assign(true_open=market.true_open[rows, column])
            feeds.append(kind(dataname=bars, name=ticker, closing=index.is_normalized, **hours))
    return feeds


def _extra_lines(bars: pd.DataFrame) -> dict[str, str]:
    """Each column by its line's name, and by that in small letters; unless a feed uses the name."""
    lines = {}
    for name in bars.select_dtypes(["number", "bool"]).columns.difference(BAR_COLUMNS, sort=False):
        line = re.sub(r"\W", "_", str(name))
        if line.lower().replace("_", "") in ("openinterest", "openint", "oi"):
            lines["openinterest"] = name
        spellings = (line, line.lower())
        lines |= {one: name for one in spellings if one not in (*dir(BarsFeed), *_IN_USE)}
    return lines


@cache
def _feed_with(lines: tuple[str, ...]) -> type[BarsFeed]:
    return type("ExtrasFeed", (BarsFeed,), {"lines": lines}) if lines else BarsFeed


def market_of(feeds: Sequence[bt.feed.AbstractDataBase]) -> Market:
    """The bars that any preloaded backtrader feeds hold, one ticker to a feed."""
    frames: dict[str, pd.DataFrame] = {}
    for number, feed in enumerate(feeds):
        name = feed._name if feed._name and feed._name not in frames else f"data{number}"
        days = np.array(feed.lines.datetime.array[: feed.buflen()]) - _EPOCH_ORDINAL
        index = pd.to_datetime(np.round(days * 86_400_000).astype("int64"), unit="ms")
        columns = {line: getattr(feed.lines, line).array[: len(index)] for line in BAR_COLUMNS}
        frame = pd.DataFrame({line: np.array(values) for line, values in columns.items()}, index)
        prices = frame.iloc[:, :4].to_numpy()
        if not (len(index) and index.is_monotonic_increasing and index.is_unique):
            raise InputError(f"Feed {name} needs bars in date order, each date once. Sort it.")
        if not (prices > 0).all():
            raise InputError(
                f"Feed {name} has missing or non-positive prices. Read it with feeds.load_market."
            )
        if isinstance(feed, BarsFeed) and feed._close_only:
            frame["true_open"] = ~np.isin(np.arange(len(frame)), list(feed._close_only))
        frames[name] = frame.fillna({"volume": 0.0})
    given = feeds[0].p.dataname if isinstance(feeds[0], BarsFeed) else pd.DataFrame()
    extras = (
        Extra(name, given[[column]].set_axis([part], axis=1), given.index)
        for column in given.filter(like=".")
        for name, part in [column.split(".", 1)]
    )
    return Market.from_bars(frames, extras=tuple(extras))


def timeframe_of(interval: Interval) -> dict[str, int]:
    units = {"Months": MONTH, "Weeks": WEEK, "Days": DAY, "Minutes": MINUTE}
    name = next(name for name, unit in units.items() if not interval.length % unit)
    return {"timeframe": getattr(bt.TimeFrame, name), "compression": interval.length // units[name]}


def _timeframe(index: pd.DatetimeIndex) -> tuple[int, int]:
    """backtrader's analyzers and resampling take every feed for daily unless told."""
    per_year = usual_bars_per_year(index[:500])
    if per_year <= 12:
        return bt.TimeFrame.Months, round(12 / per_year)
    if per_year < 250:
        return bt.TimeFrame.Weeks, max(1, round(52 / per_year))
    seconds = pd.Series(index[:500]).diff().median().total_seconds() if len(index) > 1 else 86_400
    if seconds >= 0.8 * 86_400:
        return bt.TimeFrame.Days, 1
    if seconds >= 60:
        return bt.TimeFrame.Minutes, round(seconds / 60)
    return bt.TimeFrame.Seconds, max(1, round(seconds))
