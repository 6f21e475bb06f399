"""The orders for the next open."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import feeds
from backtests.core.progress import SILENT, Progress
from backtests.core.records import Forecast
from backtests.core.settings import Settings
from backtests.core.text import stamp
from backtests.engine.engine import Engine, plan_from_holdings
from backtests.engine.pipeline import Run
from backtests.running.measuring import data_of, guarded_run
from backtests.running.orders import orders_of, rule_fired
from backtests.running.origin import origin_of
from backtests.running.preparation import prepare
from feeds.errors import InputError, did_you_mean
from feeds.market import Market
from feeds.wording import some

Holdings = Mapping[str, float] | str | os.PathLike[str]

_HOLIDAY_WEEKDAYS = 1  # this many missing sessions may be a holiday
_DELISTED_AFTER = pd.Timedelta(days=30)
_TICKER_COLUMNS = ("ticker", "symbol", "instrument", "code")
_SHARE_COLUMNS = ("shares", "quantity", "qty", "position", "units")


def forecast(
    strategy: Any,
    data: Any,
    holdings: Holdings | None,
    settings: Settings,
    progress: Progress = SILENT,
) -> Forecast:
    pipeline, market = prepare(strategy, data, settings)
    _refuse_stale(market, settings.end)
    plugin, own = pipeline.plugin, None if holdings is None else _read_holdings(holdings, market)
    if own is not None and not plugin.signals:
        raise InputError(
            f"{plugin.name} places its own orders, so they cannot start from your holdings. "
            "Leave out --holdings, and compare its positions with yours."
        )
    is_new = False
    if pipeline.start is None and plugin.first_unseen_day and len(market) > 1:
        is_new = plugin.first_unseen_day > market.index[-2]
        # A rule that was fixed today has no history yet, and this is how it gets one.
        pipeline = replace(pipeline, start=min(plugin.first_unseen_day, market.index[-2]))
    run = guarded_run(pipeline.fastest(), market, settings, progress)
    _refuse_stale_tickers(run, None if own is None else own[0])
    plan, equity = run.plan(), run.account.balance[-1]
    if is_new and run.targets is not None:
        today = Engine(replace(run.account.window, start=len(market) - 1))
        plan, equity = today.follow(run.targets, plugin.trading).plan(), settings.cash
    if own is not None:
        plan = plan_from_holdings(plan, own[0] * market.last_known(market.unadjusted), own[1])
        equity = plan.equity
    return Forecast(
        strategy=plugin.name,
        params=plugin.record(),
        as_of=stamp(market.index[-1]),
        data=data_of(market),
        equity=equity,
        own_holdings=own is not None,
        orders=orders_of(plan, run.targets),
        weights=dict(zip(market.tickers, plan.weights_after.tolist(), strict=True)),
        rule=rule_fired(run.targets, 0, market) if len(market.tickers) == 1 else None,
        origin=origin_of(plugin, data, settings),
    )


def _refuse_stale(market: Market, end: Any) -> None:
    last, now = market.index[-1], pd.Timestamp.now()
    asked = now if end is None else min(now, feeds.parse_date(end, "--end") + pd.Timedelta(days=1))
    bar = pd.Series(market.index[-50:]).diff().median()
    # A bar longer than a day is dated at its start, and the next one is not finished yet.
    due = last + (2 * bar if bar > pd.Timedelta(days=4) else pd.Timedelta(days=1))
    weekmask = "1111111" if (market.index[-50:].day_of_week == 6).any() else "1111100"
    if np.busday_count(due.date(), asked.date(), weekmask) > _HOLIDAY_WEEKDAYS:
        raise InputError(
            f"The prices end on {stamp(last)}, so orders from them are stale. They come from: "
            f"{market.source}. Update them, or ask for that day with --end {last:%Y-%m-%d}."
        )


def _refuse_stale_tickers(run: Run, owned: np.ndarray | None) -> None:
    """One ticker may lag the others. Long after its last price, it matters only if owned."""
    market = run.account.window.market
    matters = run.account.weights[-1] != 0
    if run.targets is not None:
        matters |= np.nan_to_num(run.targets.values[-1]) != 0
    dates = market.index[market.last_rows].normalize()
    matters &= dates > market.index[-1] - _DELISTED_AFTER
    if owned is not None:
        matters |= owned != 0
    sessions = market.index[market.last_rows.min() :].normalize().unique()
    missed = len(sessions) - sessions.searchsorted(dates, side="right")
    if len(stale := np.flatnonzero(matters & (missed > _HOLIDAY_WEEKDAYS))):
        named = some(f"{market.tickers[column]} ({dates[column]:%Y-%m-%d})" for column in stale)
        raise InputError(
            f"Some prices end before the others, so orders from them are stale: {named}. "
            "Update them, wait for their market to reopen, or leave them out with --exclude."
        )


def _read_holdings(holdings: Holdings, market: Market) -> tuple[np.ndarray, float]:
    rows = holdings.items() if isinstance(holdings, Mapping) else _rows_in(holdings)
    columns = {ticker.upper(): column for column, ticker in enumerate(market.tickers)}
    shares, cash = np.zeros(len(columns)), None
    for ticker, amount in rows:
        name = str(ticker).strip().upper()
        if name == "TOTAL" and name not in columns:
            continue
        if not (isinstance(amount, int | float | np.number) and np.isfinite(amount)):
            raise InputError(f"The holdings give '{amount}' for {ticker}. Write a number.")
        if name in columns:
            shares[columns[name]] += amount
        elif name == "CASH":
            cash = (cash or 0.0) + float(amount)
        else:
            raise InputError(
                f"The holdings have {ticker}, which is not among this run's tickers."
                f"{did_you_mean(name, market.tickers)} Add it to --ticker, or leave it out."
            )
    if cash is None:
        raise InputError(
            "The holdings do not say how much cash there is. Add a row such as CASH,0."
        )
    return shares, cash


def _rows_in(path: str | os.PathLike[str]) -> list[tuple[Any, Any]]:
    table = feeds.read_table(path).frame
    named = {str(column).strip().lower(): column for column in table.columns}
    found = [
        next((named[name] for name in names if name in named), None)
        for names in (_TICKER_COLUMNS, _SHARE_COLUMNS)
    ]
    if None in found:
        raise InputError(
            f"{path} needs a header `ticker,shares`, a row for each holding, and one for CASH."
        )
    return list(zip(table[found[0]], table[found[1]], strict=True))
