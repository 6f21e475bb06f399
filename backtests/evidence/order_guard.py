"""The guard for a backtrader class: give it another future, and its past orders must not change.

The dates stay, as a calendar is no secret, and so does the number of bars.
"""

from dataclasses import replace
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from backtests.core.errors import LookAheadError
from backtests.core.text import stamp
from backtests.engine.broker import Placed
from backtests.engine.cerebro import BacktraderRun
from backtests.evidence.cuts import Cut, Depth, compare_at, likeliest_cuts, require_repeatable
from feeds.extra import Extra
from feeds.market import BAR_COLUMNS, Market
from signals.outputs import carry_forward

_POWERS = (-0.3, -3.0)  # moves turn round, and shrink or grow
_HOLIDAY_BARS = 5


def guard_orders(log: BacktraderRun, depth: Depth) -> int:
    job, market, start = log.job, log.job.window.market, log.account.window.start
    name, placed, final = job.plugin.name, _own(log.placed), len(market) - 1
    acts_at_open = any(order.at_open for order in placed)

    @cache
    def is_repeatable() -> bool:
        return not _first_change(placed, job.orders(market, final))

    def require_same(wanted: list[Placed], got: list[Placed], cause: str) -> None:
        if order := _first_change(wanted, got):
            require_repeatable(name, is_repeatable())
            day = stamp(market.index[order.bar])
            raise LookAheadError(f"{name} looks ahead: its orders on {day} {cause}")

    def compare(cut: Cut) -> None:
        last, power = cut[1], _POWERS[cut[1] % 2]
        cause = (
            f"change when what was not yet known on {stamp(market.index[last])} is different. Look "
            "for a line shifted ahead, an indicator's [1], the feed's whole array, the end of one "
            "ticker's bars, or this bar's close in `next_open`."
        )
        wanted = [order for order in placed if order.bar <= last]
        require_same(wanted, job.orders(_otherwise(market, last, power), last), cause)
        if acts_at_open:
            turned = job.orders(_otherwise(market, last - 1, power, keeps_open=True), last)
            wanted, turned = (
                [order for order in orders if order.bar < last or order.at_open]
                for orders in (wanted, turned)
            )
            require_same(wanted, turned, cause)

    if log.sees_opens:
        cause = (
            "depend on that bar's close, range or volume, which it reads at the open. Only "
            "`open[0]` is known there: use [-1] for the rest."
        )
        require_same(placed, job.orders(market, final, revealed=True), cause)
    sent = np.zeros(market.close.shape)
    for order in placed:
        sent[max(order.bar, 0), order.ticker] += np.sign(order.shares)
    endings = [(0, int(row) - back) for row in set(market.last_rows) for back in (1, 2)]
    endings = [cut for cut in endings if cut[1] < final - _HOLIDAY_BARS and sent[cut[1]].any()]
    cuts = [*endings[:2], *likeliest_cuts(market, np.cumsum(sent, axis=0), start + 1, depth)]
    return compare_at(name, compare, [cut for cut in cuts if cut[1] > start], depth, market.index)


def _own(orders: list[Placed]) -> list[Placed]:
    return [order for order in orders if order.kind != "Historical"]


def _first_change(wanted: list[Placed], got: list[Placed]) -> Placed | None:
    for one, other in zip_longest(wanted, _own(got)):
        if not (one and other and one[:4] == other[:4]):
            return min(filter(None, (one, other)))
        if one != other and not np.allclose(one[4:], other[4:], 1e-7, 0, True):
            return one
    return None


def _otherwise(market: Market, last: int, power: float, keeps_open: bool = False) -> Market:
    """After row `last` the prices go another way, and no ticker that is listed then ends early."""
    rows, ends = np.arange(len(market))[:, None], market.last_rows
    goes_on = (rows > ends) & (ends >= last) & (ends < len(market) - _HOLIDAY_BARS)
    pivot = carry_forward(market.close)[last]
    if keeps_open:
        opens = np.where(market.true_open[last + 1], market.open[last + 1], market.close[last + 1])
        pivot = np.where(np.isnan(opens), pivot, opens)
    pivot = np.where(np.isnan(pivot), market.last_known(market.close), pivot)
    sources = dict(zip(BAR_COLUMNS, ("open", "low", "high", "close", "volume"), strict=True))
    arrays: dict[str, Any] = {}
    for name, source in sources.items():
        values = getattr(market, source)
        # The bars that are added repeat earlier ones, since indicators fail on flat prices.
        repeated = np.take_along_axis(values, (2 * ends - rows) % len(market), 0)
        values = np.where(goes_on, repeated, values)
        base = np.nan_to_num(carry_forward(market.volume)[last]) + 1 if name == "volume" else pivot
        with np.errstate(divide="ignore"):
            turned = np.where(values == 0, 0.0, base * (values / base) ** power)
        arrays[name] = np.where(rows > last, turned, getattr(market, name))
    extras = tuple(_other_news(extra, market.index[last], power) for extra in market.extras)
    return replace(market, extras=extras, **arrays)


def _other_news(extra: Extra, last: pd.Timestamp, power: float) -> Extra:
    table, known = extra.table.copy(), int(extra.known_at.searchsorted(last, side="right"))
    pivot = table.ffill().iloc[max(known - 1, 0)].fillna(0.0)
    table.iloc[known:] = pivot + power * (table.iloc[known:] - pivot)
    return replace(extra, table=table)
