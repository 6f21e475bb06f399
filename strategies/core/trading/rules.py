"""The trading rules: when to trade, how much, and where the stops lie.

They are written once. On a bar that needs a look, a broker calls `plan_open`, reports each fill to
`take_fill`, and asks `next_look` when to come back.
"""

from functools import partial
from typing import Any

import numpy as np

from signals.compiled import compiled_in_place, inlined
from strategies.core.trading.book import (
    CLOSE,
    DELISTED,
    LIMIT,
    NEVER,
    NOT_MEMBER,
    OPEN,
    RUIN,
    SIGNAL,
    STOP,
    STOP_LOSS,
    TAKE_PROFIT,
    TRAILING_STOP,
    Book,
    Changes,
    Rules,
    Tape,
)  # fmt: skip
from strategies.core.trading.pricing import CostModel, affordable, fee, fill_price, whole_lots

DUST = 1e-9  # an order below this part of equity is rounding error, not a trade
_SHAVE = 1 - 1e-12  # without it, rounding gets an all-in order rejected


@partial(compiled_in_place, forceinline=True)
def plan_open(
    bar: int, cash: float, tape: Tape, changes: Changes, rules: Rules, costs: CostModel, book: Book
) -> int:
    """Write this bar's orders to `book.orders`, and count them. Of the bar it reads the open."""
    shares, status, look_at = book.shares, book.status[0], book.look_at
    while status.next_change < len(changes.bar) and changes.bar[status.next_change] < bar:
        ticker = changes.ticker[status.next_change]
        book.positions[ticker].target, look_at[ticker] = changes.weight[status.next_change], bar
        status.next_change += 1
    rebalancing = rules.rebalance_bars > 0 and (bar - 1) % int(rules.rebalance_bars) == 0
    at_open, at_last_close = _worth(shares, tape.open[bar], tape.mark[bar - 1])
    equity = cash + at_open
    if min(equity, cash + at_last_close) <= 0:
        status.ruined = 1

    # Reductions come first: they pay for the increases.
    count = increases = bar - bar  # for a literal 0, numba would compile each callee twice
    short_value, equity_after, sale_waits = 0.0, equity, count > 0
    stake, everything = rules.fixed_stake or equity, rebalancing or status.ruined > 0
    for ticker in range(len(shares)):
        if look_at[ticker] > bar and not everything:  # never so for a short
            continue
        position, held = book.positions[ticker], shares[ticker]
        is_shut = np.isnan(tape.open[bar, ticker])
        quote = tape.mark[bar - 1, ticker] if is_shut else tape.open[bar, ticker]
        _take_in_last_bar(bar, ticker, tape, rules, book)
        if rebalancing and bar >= position.free_at:
            position.acted_on = np.nan
        order, reason = _reduction(bar, ticker, stake, tape, changes, costs, book)
        if order:
            kind = CLOSE if reason == DELISTED else OPEN
            _write(book.orders[count], ticker, kind, reason, order, quote)
            count += 1
            price = fill_price(costs, quote, order)
            paid = order * price + fee(costs, price, order)
            cash -= paid
            equity_after += order * quote - paid
        else:
            _schedule(bar, ticker, tape, rules, book)
            if held and is_shut and bar >= position.free_at:
                keeps_all = abs(position.target) >= abs(position.acted_on)
                sale_waits |= not (keeps_all and position.target * held > 0)
        short_value += max(-(held + order), 0.0) * quote
        if position.wanted:
            book.increases[increases] = ticker
            increases += 1
    if increases:
        room, stake = cash - 2 * short_value, rules.fixed_stake or equity_after
        count = _increase(bar, count, increases, stake, room, sale_waits, tape, costs, book)
    return count


@partial(compiled_in_place, forceinline=True)
def take_fill(
    bar: int, ticker: int, shares: float, price: float, reason: int, tape: Tape, rules: Rules,
    book: Book,
) -> None:  # fmt: skip
    """Enter a fill in the book. A flip is two fills."""
    position, held = book.positions[ticker], book.shares[ticker]
    book.shares[ticker] = held + shares
    if held + shares == 0:
        if STOP_LOSS <= reason <= TAKE_PROFIT:
            position.stopped_side, position.acted_on = position.side, 0.0
        position.side, position.free_at = 0.0, 0
    elif held == 0:
        position.side, position.entry_price, position.best_price = np.sign(shares), price, price
        position.free_at = _bars_later(tape, bar, ticker, int(rules.hold_bars))
    _rest_orders(ticker, rules, book)
    _schedule(bar, ticker, tape, rules, book)


@partial(compiled_in_place, forceinline=True)
def next_look(bar: int, changes: Changes, rules: Rules, book: Book) -> int:
    """The next bar on which there may be anything to do."""
    wake, coming = NEVER, book.status[0].next_change
    if coming < len(changes.bar):
        wake = changes.bar[coming] + 1
    if rules.rebalance_bars:
        period = int(rules.rebalance_bars)
        wake = min(wake, bar + period - (bar - 1) % period)
    for ticker in range(len(book.shares)):
        wake = min(wake, book.look_at[ticker])
    return wake


@inlined
def has_stops(rules: Rules) -> bool:
    return rules.stop_loss + rules.take_profit + rules.trailing_stop > 0


@inlined
def first_barred(tape: Tape, bar: int, ticker: int) -> int:
    return tape.barred_at[bar, ticker] if len(tape.barred_at) else NEVER


@partial(inlined, fastmath={"reassoc"})  # summing in any order allows vector code
def _worth(shares: np.ndarray, opens: np.ndarray, marks: np.ndarray) -> tuple[float, float]:
    at_open = at_last_close = 0.0
    for ticker in range(len(shares)):
        quote, mark = opens[ticker], marks[ticker]
        at_open += shares[ticker] * (mark if np.isnan(quote) else quote)
        at_last_close += shares[ticker] * mark
    return at_open, at_last_close


@inlined
def _write(order: Any, ticker: int, kind: int, reason: int, shares: float, price: float) -> None:
    order.ticker, order.kind, order.reason = ticker, kind, reason
    order.shares, order.price = shares, price


@inlined
def _take_in_last_bar(bar: int, ticker: int, tape: Tape, rules: Rules, book: Book) -> None:
    position, held = book.positions[ticker], book.shares[ticker]
    if held and position.side != np.sign(held):  # a position that these rules did not open
        position.side = np.sign(held)
        position.entry_price = position.best_price = tape.mark[bar - 1, ticker]
    elif held > 0 and tape.high[bar - 1, ticker] > position.best_price:
        position.best_price = tape.high[bar - 1, ticker]
    elif held < 0 and tape.low[bar - 1, ticker] < position.best_price:
        position.best_price = tape.low[bar - 1, ticker]
    if position.target * position.stopped_side <= 0:
        position.stopped_side = 0.0
    _rest_orders(ticker, rules, book)


@inlined
def _rest_orders(ticker: int, rules: Rules, book: Book) -> None:
    if not has_stops(rules):
        return
    position, side = book.positions[ticker], book.positions[ticker].side
    stop, limit, reason = np.nan, np.nan, STOP_LOSS
    if side and rules.stop_loss:
        stop = position.entry_price * (1 - side * rules.stop_loss)
    if side and rules.trailing_stop:
        trailing = position.best_price * (1 - side * rules.trailing_stop)
        if not side * trailing <= side * stop:
            stop, reason = trailing, TRAILING_STOP
    if side and rules.take_profit:
        limit = position.entry_price * (1 + side * rules.take_profit)
    _write(book.resting[2 * ticker], ticker, STOP, reason, -book.shares[ticker], stop)
    _write(book.resting[2 * ticker + 1], ticker, LIMIT, TAKE_PROFIT, -book.shares[ticker], limit)


@inlined
def _reduction(
    bar: int, ticker: int, stake: float, tape: Tape, changes: Changes, costs: CostModel, book: Book
) -> tuple[float, int]:
    """The shares to shed and why. A due increase is left in the position's `wanted`."""
    position, held = book.positions[ticker], book.shares[ticker]
    quote, side, is_gone = tape.open[bar, ticker], position.side, bar >= tape.delisted_at[ticker]
    if np.isnan(quote) and not is_gone:
        return 0.0, SIGNAL
    if is_gone or book.status[0].ruined:
        position.target = position.acted_on = 0.0
        return -held, DELISTED if is_gone else RUIN
    if first_barred(tape, bar, ticker) == bar:
        position.acted_on = position.target
        return -held, NOT_MEMBER

    weight = 0.0 if position.stopped_side else position.target
    due = bar >= position.free_at and weight != position.acted_on
    if held and not (due and weight * held <= 0):  # the open may have gapped past a resting order
        stop, limit = book.resting[2 * ticker], book.resting[2 * ticker + 1]
        if stop.price > 0 and side * quote <= side * stop.price:
            return -held, stop.reason
        if limit.price > 0 and side * quote >= side * limit.price:
            return -held, limit.reason
    if not due:
        return 0.0, SIGNAL

    position.acted_on = weight
    if weight and len(changes.scale):
        weight *= changes.scale[bar - 1, ticker]
    excess = abs(held) * quote - abs(weight) * stake
    if weight * held <= 0 or excess <= DUST * stake:
        position.wanted = weight
        return -held if weight * held <= 0 else 0.0, SIGNAL
    order = -side * whole_lots(costs, excess / quote, tape.unadjusted[bar, ticker])
    return (order if abs(order) < abs(held) else 0.0), SIGNAL


@inlined
def _increase(
    bar: int, count: int, increases: int, stake: float, room: float, sale_waits: bool, tape: Tape,
    costs: CostModel, book: Book,
) -> int:  # fmt: skip
    """Size every due increase net of its costs, all scaled alike to fit what equity has room for.

    One that is cut short stays due while a sale that would pay for it waits out a holiday.
    """
    asked = 0.0
    for number in range(increases):
        asked += _shortfall(bar, book.increases[number], stake, tape, book)
    fit = min(1.0, room / asked) * _SHAVE if asked > 0 else 0.0
    for number in range(increases):
        ticker = book.increases[number]
        position = book.positions[ticker]
        side, quote = np.sign(position.wanted), tape.open[bar, ticker]
        size = affordable(costs, _shortfall(bar, ticker, stake, tape, book) * fit, quote, side)
        size, position.wanted = whole_lots(costs, size, tape.unadjusted[bar, ticker]), 0.0
        if sale_waits and room < asked:
            position.acted_on, book.look_at[ticker] = np.nan, bar + 1
        if size * quote > DUST * abs(stake):
            _write(book.orders[count], ticker, OPEN, SIGNAL, side * size, quote)
            count += 1
    return count


@inlined
def _shortfall(bar: int, ticker: int, stake: float, tape: Tape, book: Book) -> float:
    wanted = book.positions[ticker].wanted
    kept = max(np.sign(wanted) * book.shares[ticker], 0.0)
    return max(abs(wanted) * stake - kept * tape.open[bar, ticker], 0.0)


@inlined
def _bars_later(tape: Tape, bar: int, ticker: int, count: int) -> int:
    """Holding periods count the ticker's own bars, not another market's."""
    while count > 0 and bar < len(tape.open):
        bar += 1
        count -= bar == len(tape.open) or not np.isnan(tape.open[bar, ticker])
    return bar + count


@inlined
def _schedule(bar: int, ticker: int, tape: Tape, rules: Rules, book: Book) -> None:
    position, wake = book.positions[ticker], NEVER
    is_free = position.target * position.stopped_side <= 0
    if position.side < 0 or (position.side and (has_stops(rules) or book.status[0].ruined)):
        wake = bar + 1
    elif position.side:
        wake = min(tape.delisted_at[ticker], max(first_barred(tape, bar, ticker), bar + 1))
    if is_free and (position.target != position.acted_on or position.stopped_side):
        wake = min(wake, max(bar + 1, position.free_at))
    book.look_at[ticker] = wake
