"""The compiled broker, for baselines, reruns and sweeps. The rules are the strategy's own."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from signals.compiled import compiled_in_place, inlined
from strategies.core.trading.book import LIMIT, STOP, Book, Changes, Rules, Tape, record_type
from strategies.core.trading.pricing import CostModel, carry, fee, fill_price
from strategies.core.trading.rules import has_stops, next_look, plan_open, take_fill

FILL = record_type("bar ticker reason", "shares price quote fee")  # `quote` is before slippage
NO_FILLS = np.empty(0, FILL)
MOST_FILLS_A_BAR = 3  # of one ticker: a flip, and a stop


class Rates(NamedTuple):
    """For each bar: what idle cash earns, and the calendar years since the bar before."""

    cash_return: np.ndarray
    elapsed_years: np.ndarray


@partial(compiled_in_place, forceinline=True)
def open_account(book: Book, cash: float, equity: np.ndarray) -> None:
    status = book.status[0]
    status.bar, status.next_change, status.ruined = 1, 0, 0
    status.cash = equity[0] = cash
    for ticker in range(len(book.shares)):
        position = book.positions[ticker]
        position.target = position.acted_on = position.side = position.stopped_side = 0.0
        book.shares[ticker] = book.resting[2 * ticker].price = 0.0
        position.free_at = book.look_at[ticker] = book.resting[2 * ticker + 1].price = 0


@compiled_in_place
def advance(
    tape: Tape, rates: Rates, changes: Changes, rules: Rules, costs: CostModel, book: Book,
    equity: np.ndarray, fills: np.ndarray,
) -> int:  # fmt: skip
    """Carry the book on to the end of `equity`, writing each close's. Returns the fills' number.

    It stops early if `fills` runs short. An empty one keeps no fills, and never does.
    """
    shares, status, cash_return = book.shares, book.status[0], rates.cash_return
    bar, cash, count = status.bar, status.cash, status.bar - status.bar
    owed = _values(shares, tape.mark[bar - 1])[1]
    while bar < len(equity) and not 0 < len(fills) < count + MOST_FILLS_A_BAR * len(shares):
        interest = carry(costs, cash, owed, cash_return[bar], rates.elapsed_years[bar])
        for number in range(plan_open(bar, cash, tape, changes, rules, costs, book)):
            order = book.orders[number]
            cash -= execute(bar, order, order.price, tape, rules, costs, book, fills, count)
            count += 1
        # A ticker's stop comes before its limit, and so wins if the bar touched both.
        for number in range(len(book.resting) if has_stops(rules) else 0):
            order = book.resting[number]
            quote = _touched(bar, order, tape)
            if quote > 0:
                cash -= execute(bar, order, quote, tape, rules, costs, book, fills, count)
                count += 1
        value, owed = _values(shares, tape.mark[bar])
        cash += interest
        equity[bar] = cash + value
        # The rules look at every bar while there is a short or a stop, so these bars have neither.
        wake = min(next_look(bar, changes, rules, book), len(equity))
        cash = _coast(bar + 1, wake, cash, shares, tape.mark, cash_return, equity)
        bar = wake
    status.bar, status.cash = bar, cash
    return count


@partial(compiled_in_place, forceinline=True)
def execute(
    bar: int, order: Any, quote: float, tape: Tape, rules: Rules, costs: CostModel, book: Book,
    fills: np.ndarray, number: int,
) -> float:  # fmt: skip
    """Fill an order, record that as `fills[number]`, and return the cash that it takes."""
    ticker, shares, reason = order.ticker, order.shares, order.reason
    price = quote if order.kind == LIMIT else fill_price(costs, quote, shares)
    charge = fee(costs, price, shares)
    if len(fills):
        fill = fills[number]
        fill.bar, fill.ticker, fill.shares, fill.reason = bar, ticker, shares, reason
        fill.price, fill.quote, fill.fee = price, quote, charge
    take_fill(bar, ticker, shares, price, reason, tape, rules, book)
    return shares * price + charge


@inlined
def _touched(bar: int, order: Any, tape: Tape) -> float:
    """The quote at which a resting order fills on this bar, or 0."""
    if not order.price > 0:
        return 0.0
    opened = tape.open[bar, order.ticker]
    if (order.shares > 0) == (order.kind == STOP):
        return max(order.price, opened) if tape.high[bar, order.ticker] >= order.price else 0.0
    return min(order.price, opened) if tape.low[bar, order.ticker] <= order.price else 0.0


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
    start: int, stop: int, cash: float, shares: np.ndarray, mark: np.ndarray,
    cash_return: np.ndarray, equity: np.ndarray,
) -> float:  # fmt: skip
    """Value the bars on which nothing is traded. Returns the cash, with its interest."""
    days = range(np.uint64(start), np.uint64(stop))  # unsigned, so no index is checked for sign
    first = shares[0]
    for day in days:
        if cash_return[day]:
            cash += max(cash, 0.0) * cash_return[day]
        equity[day] = cash + first * mark[day, 0]
    for ticker in range(1, len(shares) if stop > start else 0):
        held = shares[ticker]
        if held:
            for day in days:
                equity[day] += held * mark[day, ticker]
    return cash
