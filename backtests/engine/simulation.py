"""The compiled broker, for baselines, reruns and sweeps. The rules are the strategy's own."""

from functools import partial
from typing import Any

import numpy as np

from signals.compiled import compiled_in_place, inlined
from strategies.core.trading.book import (
    CLOSE,
    IDLE,
    LIMIT,
    OPEN,
    Book,
    Changes,
    Overlay,
    Rules,
    Tape,
    record_type,
)
from strategies.core.trading.pricing import CostModel, Rates, carry, fee, fill_price, impact_at
from strategies.core.trading.rules import next_look, pay_in, plan, take_fill, trades_at_close
from strategies.core.trading.stops import touched

# `quote` is before slippage, and `stop` is where the position's stop stood.
FILL = record_type("bar ticker kind reason", "shares price quote fee stop")
NO_FILLS = np.empty(0, FILL)
MOST_FILLS_A_BAR = 6  # of one ticker: a flip at the open and one at the close, and two stops


@partial(compiled_in_place, forceinline=True)
def open_account(book: Book, cash: float, equity: np.ndarray) -> None:
    status = book.status[0]
    status.bar, status.units = 1, 1.0
    status.next_change = status.next_flow = status.ruined = status.cut_short = 0
    status.cash = equity[0] = cash
    for ticker in range(len(book.shares)):
        position = book.positions[ticker]
        position.target = position.acted_on = position.side = position.stopped_side = 0.0
        position.offer = book.shares[ticker] = 0.0
        position.free_at, position.works_at, book.look_at[ticker] = 0, IDLE, 0
        for order in book.resting[ticker]:
            order.price = np.nan


@compiled_in_place
def advance(
    tape: Tape, rates: Rates, changes: Changes, rules: Rules, overlay: Overlay | None,
    costs: CostModel, book: Book, equity: np.ndarray, fills: np.ndarray,
) -> int:  # fmt: skip
    """Carry the book on to the end of `equity`, writing each close's. Returns the fills' number.

    It stops early if `fills` runs short. An empty one keeps no fills, and never does.
    """
    shares, status = book.shares, book.status[0]
    bar, cash, count = status.bar, status.cash, status.bar - status.bar
    value, owed = _values(shares, tape.mark[bar - 1])
    while bar < len(equity) and not 0 < len(fills) < count + MOST_FILLS_A_BAR * len(shares):
        interest = carry(costs, rates, bar, cash, owed) if cash + value > 0 else 0.0
        if bar >= tape.flow_bars[status.next_flow]:
            cash += pay_in(bar, cash, tape, costs, book)
        for moment in range(OPEN, CLOSE + trades_at_close(overlay)):
            for number in range(
                plan(bar, moment, cash, tape, changes, rules, overlay, costs, book)
            ):
                order = book.orders[number]
                cash -= execute(
                    bar, order, order.price, tape, rules, overlay, costs, book, fills, count
                )
                count += 1
            if overlay is not None:
                for ticker in range(len(shares) if moment == OPEN else 0):
                    for which in range(3 if book.look_at[ticker] <= bar + 1 else 0):
                        quote = touched(bar, ticker, which, tape, book)
                        if quote:
                            order = book.resting[ticker, which]
                            cash -= execute(
                                bar, order, quote, tape, rules, overlay, costs, book, fills, count
                            )
                            count += 1
        value, owed = _values(shares, tape.mark[bar])
        cash += interest
        equity[bar] = (cash + value) / status.units
        # The rules look at every bar while anything is owed, so on these bars nothing is.
        wake = min(next_look(tape, changes, book), len(equity)) if cash >= 0 else bar + 1
        cash = _coast(bar + 1, wake, cash, 1 / status.units, shares, tape.mark, rates, equity)
        bar = wake
    status.bar, status.cash = bar, cash
    return count


@partial(compiled_in_place, forceinline=True)
def execute(
    bar: int, order: Any, quote: float, tape: Tape, rules: Rules, overlay: Overlay | None,
    costs: CostModel, book: Book, fills: np.ndarray, number: int,
) -> float:  # fmt: skip
    """Fill an order, record that as `fills[number]`, and return the cash that it takes."""
    shares, price = order.shares, quote
    if order.kind != LIMIT:
        price = fill_price(costs, quote, shares, impact_at(tape, bar, order.ticker))
    charge = fee(costs, price, shares)
    if len(fills):
        fill = fills[number]
        fill.bar, fill.ticker, fill.kind, fill.reason = bar, order.ticker, order.kind, order.reason
        fill.shares, fill.price, fill.quote, fill.fee = shares, price, quote, charge
        fill.stop = order.stop
    take_fill(bar, order, price, tape, rules, overlay, costs, book)
    return shares * price + charge


@partial(inlined, fastmath={"reassoc"})  # summing in any order allows vector code
def _values(shares: np.ndarray, marks: np.ndarray) -> tuple[float, float]:
    """What all the positions are worth, and what the shorts owe."""
    value = owed = 0.0
    for ticker in range(len(shares)):
        held = shares[ticker] * marks[ticker]
        value += held
        owed -= held if held < 0 else 0.0
    return value, owed


@inlined
def _coast(
    start: int, stop: int, cash: float, per_unit: float, shares: np.ndarray, mark: np.ndarray,
    rates: Rates, equity: np.ndarray,
) -> float:  # fmt: skip
    """Value the bars on which nothing is traded. Returns the cash, with its interest."""
    days = range(np.uint64(start), np.uint64(stop))  # unsigned, so no index is checked for sign
    first = shares[0] * per_unit
    for day in days:
        if rates.cash_return[day]:
            cash += cash * rates.cash_return[day]
        equity[day] = cash * per_unit + first * mark[day, 0]
    for ticker in range(1, len(shares) if stop > start else 0):
        held = shares[ticker] * per_unit
        if held:
            for day in days:
                equity[day] += held * mark[day, ticker]
    return cash
