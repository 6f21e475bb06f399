"""One account that follows a different combination in each stretch, and pays for each switch."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from backtests.engine.engine import Engine
from backtests.engine.pipeline import Run
from backtests.engine.plan import Plan, PlannedOrder
from backtests.engine.window import Window
from signals.targets import Targets
from strategies.core.trading.book import CLOSE, LIMIT, OPEN, SIGNAL
from strategies.core.trading.pricing import whole_lots
from strategies.core.trading.rules import DUST
from strategies.core.trading.settings import MAINTENANCE, Trading


class Leg(NamedTuple):
    """Combination `number` decides from the close of row `first` to that of the next leg's."""

    first: int
    number: int


def spliced(legs: Sequence[Leg], targets_of: Callable[[int], Targets]) -> Targets:
    """A ticker for which the new combination is still warming up is sold, not kept."""
    whole = targets_of(legs[0].number)
    values, *parts = tables = np.full((len(whole.tables()), *whole.values.shape), np.nan)
    for leg, stop in zip(legs, [*(leg.first for leg in legs[1:]), None], strict=True):
        for table, own in zip(tables, targets_of(leg.number).tables().values(), strict=True):
            table[leg.first : stop] = own[leg.first : stop]
    unknown = np.isnan(values)
    values[unknown & ~np.logical_and.accumulate(unknown, axis=0)] = 0.0
    return replace(whole, values=values, walks={}, parts=dict(zip(whole.parts, parts, strict=True)))


def trade_in_turn(window: Window, targets: Targets, rules: Sequence[tuple[int, Trading]]) -> Run:
    """`rules` are the trading rules in force from the close of each market row on."""
    engine = Engine(window)
    for trading, turns in groupby(rules, key=lambda turn: turn[1]):
        engine.advance(next(turns)[0] - window.start).follow(targets, trading)
    return Run(engine.advance().account(), targets, engine.plan)


def copy_in_turn(window: Window, legs: Sequence[Leg], run_of: Callable[[int], Run]) -> Run:
    """For strategies that place their own orders: copy each one's fills, in proportion to equity.

    At the first open of a leg the account trades to the holdings of the combination's own run.
    """
    lead = run_of(legs[0].number).account  # for the terms that the strategy sets itself
    window = replace(window, terms=lead.window.terms)
    engine, tape = Engine(window, max(lead.trading.leverage, 1 / MAINTENANCE)), window.tape
    paid_in = (tape.flow_bars[:-1] + window.start - 1).tolist()  # which changes the proportion
    firsts = [leg.first for leg in legs]
    legs = [
        Leg(row, legs[bisect_right(firsts, row) - 1].number) for row in sorted({*firsts, *paid_in})
    ]
    starts = [leg.first - window.start for leg in legs]
    for leg, first, last in zip(legs, starts, [*starts[1:], len(window) - 1], strict=True):
        run = run_of(leg.number)
        fills, shift = run.account.fills.copy(), run.account.window.start - window.start
        fills["bar"] += shift
        earlier = fills[fills["bar"] <= first]
        theirs = np.bincount(earlier["ticker"], earlier["shares"], tape.mark.shape[1]) * 1.0
        scale = _proportion(engine, first, run.account.balance[first - shift], theirs)
        behind = np.ones(len(theirs), bool)
        for bar in range(first + 1, last + 1):
            today = fills[slice(*fills["bar"].searchsorted([bar, bar + 1]))]
            # Their fills at a switch's open are netted with it: nothing is bought only to be sold.
            quotes = np.where(bar >= tape.delisted_at, tape.mark[bar], tape.open[bar])
            switching, tickers = behind & (quotes > 0), today["ticker"]
            netted = switching[tickers] & np.isclose(today["quote"], quotes[tickers], 1e-12, 0)
            np.add.at(theirs, tickers[netted], today["shares"][netted])
            behind &= ~switching
            switches = [
                (bar, at, OPEN, SIGNAL, 0, np.nan, quotes[at], 0, 0)
                for at in np.flatnonzero(switching)
            ]
            for _, at, kind, reason, shares, price, quote, *_ in switches + today[~netted].tolist():
                theirs[at] += shares
                for step in _steps(engine.advance(bar), bar, at, theirs[at] * scale, run):
                    engine.execute(
                        bar,
                        at,
                        LIMIT if price == quote else kind if kind == CLOSE else OPEN,
                        reason,
                        step,
                        quote,
                    )
        engine.advance(last)
    account = engine.account()
    account = replace(
        account, trading=account.trading.model_copy(update={"leverage": lead.trading.leverage})
    )
    return Run(account, None, partial(_copied_plan, engine, run, scale), run.log)


def _copied_plan(engine: Engine, run: Run, scale: float) -> Plan:
    plan, held, last = run.plan(), engine.book.shares, len(engine.window) - 1
    reasons = {order.ticker: order.reason for order in plan.orders}
    orders = []
    for at, wanted in enumerate(plan.shares_after("market") * scale):
        before = held[at]
        for step in _steps(engine, last, at, wanted, run):
            orders.append(PlannedOrder(at, before, step, reasons.get(at, SIGNAL)))
            before += step
    orders += (
        order._replace(before=order.before * scale, shares=order.shares * scale)
        for order in plan.orders
        if order.kind != "market"
    )
    return replace(
        plan, window=engine.window, held=held, orders=orders, equity=engine.balance(last)
    )


def _proportion(engine: Engine, bar: int, their_equity: float, theirs: np.ndarray) -> float:
    """Our equity at the next open, less the cost of the switch, over theirs."""
    window, shares, mark = engine.window, engine.book.shares, engine.window.tape.mark[bar]
    gaps = np.nan_to_num(window.tape.open[bar + 1] - mark) if bar + 1 < len(window) else 0 * mark
    paid = window.tape.flow * (bar + 1 in window.tape.flow_bars)
    ours, other = engine.balance(bar) + paid + shares @ gaps, their_equity + paid + theirs @ gaps
    if min(ours, other) <= 0:
        return 0.0
    turnover = np.abs(theirs * ours / other - shares) @ (mark + gaps)
    return float((ours - turnover * (window.costs.commission + window.costs.slippage)) / other)


def _steps(engine: Engine, bar: int, ticker: int, wanted: float, run: Run) -> Iterator[float]:
    """The orders that take a holding to `wanted`. A flip is two, and only an exit has odd lots."""
    window, held = engine.window, engine.book.shares[ticker]
    dust = DUST * window.terms.cash / (window.tape.mark[bar, ticker] or np.nan)
    if held and (abs(wanted) <= dust or held * wanted < 0):
        yield -held
        held = 0.0
    size = abs(wanted - held)
    if run.targets is not None and window.costs.lot:  # a backtrader class sizes its own orders
        size = whole_lots(window.costs, size * (1 + DUST), window.tape.unadjusted[bar, ticker])
    if size > dust:
        yield float(np.copysign(size, wanted - held))
