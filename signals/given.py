"""Scores and weights that were made elsewhere."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from feeds.errors import InputError
from feeds.intervals import Interval
from feeds.labels import spelled_as
from feeds.market import Panel
from feeds.tables.by_ticker import read_by_ticker
from feeds.wording import some
from feeds.zones import Clock, stamps_on
from signals.base import UniverseSignal
from signals.outputs import blank_rows, on_bars
from signals.ranking import Ranking


class Scores(Ranking):
    """A `Ranking` of a `table` or file: dates x tickers, or rows of date, ticker and score.

    Example:
        from backtests import backtest
        from feeds import load_market
        from signals import Scores
        market = load_market(["AAPL", "IBM", "MSFT"])
        backtest(Scores(market.panel().close.pct_change(120), top=1), market, quick=True)
    """

    table: pd.DataFrame = Field(description="each row is known at the end of its date", repr=False)

    was_given: ClassVar[str | None] = "scores"

    def __init__(self, table: Any, **fields: Any) -> None:
        super().__init__(table=read_by_ticker(table), **fields)

    def score(self, panel: Panel) -> pd.DataFrame:
        table = _for(self.table, panel)
        return table.loc[:, table.columns.isin(panel.close.columns)]


class Weights(UniverseSignal):
    """Holds the weights of a table, where a blank is 0."""

    table: pd.DataFrame = Field(description="each row is known at the end of its date", repr=False)

    was_given: ClassVar[str | None] = "weights"

    def generate(self, panel: Panel) -> pd.DataFrame:
        table = _for(self.table, panel, blank=0.0)
        is_cash = table.columns.str.upper() == "CASH"
        return table.loc[:, table.columns.isin(panel.close.columns) | (table.any() & ~is_cash)]


def _for(table: pd.DataFrame, panel: Panel, blank: float = np.nan) -> pd.DataFrame:
    """Under the panel's own spelling, and on its bars."""
    tickers, index = panel.close.columns, panel.close.index
    table = table.set_axis(spelled_as(table.columns, tickers), axis=1)
    if not table.columns.isin(tickers).any():
        raise InputError(
            f"The table is for {some(table.columns, 4)}, but the prices are of {some(tickers, 4)}. "
            "Give the prices of its tickers."
        )
    table = table[table.notna().any(axis=1) | blank_rows(table, index)].fillna(blank)
    return given_on_bars(table, index, panel.timezone, "The table", panel.next_stamp)


def given_on_bars(
    table: pd.DataFrame,
    index: pd.DatetimeIndex,
    timezone: str | None,
    what: str,
    following: pd.Timestamp | None = None,
) -> pd.DataFrame:
    """A row is known at its instant, or at the end of its date if it has no time."""
    wall = table.index.tz_localize(None)
    if wall.is_normalized and not index.is_normalized:
        table = table.set_axis(wall.to_period("D"))
    elif table.index.tz and Interval.of(index).is_intraday:
        offsets = (wall - table.index.tz_convert(None)).total_seconds().to_numpy()
        clocks = Clock(what, wall, offsets=offsets), Clock("the prices", index, timezone)
        table = table.set_axis(stamps_on(*clocks))
    return on_bars(table, index, what, following, latest=True)
