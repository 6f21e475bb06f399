"""Where a position's stops lie, and when a bar reaches them."""

from typing import Any

import numpy as np

from signals.compiled import compiled_in_place, inlined
from strategies.core.trading.book import (
    CLOSE,
    ENTRY_ORDER,
    IDLE,
    LIMIT,
    PROFIT_ORDER,
    SIGNAL,
    STOP,
    STOP_LOSS,
    STOP_ORDER,
    TAKE_PROFIT,
    TRAILING_STOP,
    Book,
    Overlay,
    Tape,
)
from strategies.core.trading.pricing import CostModel, fillable


@inlined
def write(order: Any, ticker: int, kind: int, reason: int, shares: float, price: float) -> None:
    order.ticker, order.kind, order.reason = ticker, kind, reason
    order.shares, order.price, order.stop = shares, price, price if kind == STOP else np.nan


@inlined
def _nearest(fraction: float, atrs: float, price: float, atr: float) -> float:
    """The distance to the nearer of two stops; infinite if there is neither."""
    return min(fraction * price if fraction else np.inf, atrs * atr if atrs else np.inf)


@inlined
def first_stop(overlay: Overlay, price: float, atr: float) -> float:
    """How far it lies from an entry at this price, as a part of that."""
    fixed = _nearest(overlay.stop_loss, overlay.stop_atr, price, atr)
    return min(fixed, _nearest(overlay.trailing_stop, overlay.trailing_atr, price, atr)) / price


@inlined
def follow_best_price(bar: int, ticker: int, tape: Tape, position: Any) -> None:
    """Take in the bar before. Its extreme may have come before a limit or close order filled."""
    best = tape.high[bar - 1, ticker] if position.side > 0 else tape.low[bar - 1, ticker]
    if position.entered_on == bar - 1 and CLOSE <= position.entered_by <= LIMIT:
        best = tape.mark[bar - 1, ticker]
    if position.side * best > position.side * position.best_price:
        position.best_price = best


@inlined
def rest_exits(
    bar: int, ticker: int, tape: Tape, overlay: Overlay, costs: CostModel, book: Book
) -> None:
    position, stop, limit, reason = book.positions[ticker], np.nan, np.nan, STOP_LOSS
    side, entry, best = position.side, position.entry_price, position.best_price
    is_leaving = position.works_at != IDLE and not position.wanted and position.reason != SIGNAL
    if side and not overlay.basket and not is_leaving:
        stop = entry - side * _nearest(overlay.stop_loss, overlay.stop_atr, entry, position.atr)
        room = _nearest(overlay.trailing_stop, overlay.trailing_atr, best, position.atr)
        if side * (best - side * room) > side * stop:
            stop, reason = best - side * room, TRAILING_STOP
        if np.isinf(stop):
            stop = np.nan
        if overlay.take_profit:
            limit = entry * (1 + side * overlay.take_profit)
    shares = fillable(costs, -book.shares[ticker], tape, bar, ticker)
    write(book.resting[ticker, STOP_ORDER], ticker, STOP, reason, shares, stop)
    write(book.resting[ticker, PROFIT_ORDER], ticker, LIMIT, TAKE_PROFIT, shares, limit)
    book.resting[ticker, PROFIT_ORDER].stop = stop


@inlined
def gapped_past(quote: float, ticker: int, book: Book) -> int:
    """The reason of the resting exit that the open has passed, or SIGNAL if it has passed none."""
    side = book.positions[ticker].side
    stop, limit = book.resting[ticker, STOP_ORDER], book.resting[ticker, PROFIT_ORDER]
    if stop.price > 0 and side * quote <= side * stop.price:
        return stop.reason
    return limit.reason if limit.price > 0 and side * quote >= side * limit.price else SIGNAL


@compiled_in_place
def touched(bar: int, ticker: int, which: int, tape: Tape, book: Book) -> float:
    """The quote at which one of a ticker's resting orders fills on this bar, or 0.

    A bar does not tell the order of its high and low, so after an entry inside it the worse holds.
    """
    order, position = book.resting[ticker, which], book.positions[ticker]
    if not (order.price > 0 and order.shares):
        return 0.0
    opened, high, low = tape.open[bar, ticker], tape.high[bar, ticker], tape.low[bar, ticker]
    if which != ENTRY_ORDER and position.entered_on == bar and position.entered_by >= LIMIT:
        opened = order.price
        if which == PROFIT_ORDER and position.entered_by == LIMIT:
            high = low = tape.mark[bar, ticker]
    if (order.shares > 0) == (order.kind == STOP):
        return max(order.price, opened) if high >= order.price else 0.0
    return min(order.price, opened) if low <= order.price else 0.0


@inlined
def enter_in_basket(ticker: int, shares: float, price: float, is_sized: bool, book: Book) -> None:
    """Before the fill is in the book. `is_sized` is false for one that only keeps a weight."""
    status, position, held = book.status[0], book.positions[ticker], book.shares[ticker]
    legs = 0
    for other in range(len(book.shares)):
        legs += book.shares[other] != 0
    if not legs:
        status.basket_paid, status.basket_best = 0.0, 1.0
    status.basket_paid += shares * price
    if not held:
        position.cost = abs(shares) * price
    elif is_sized:
        position.cost *= 1 + shares / held


@inlined
def basket_stop(bar: int, tape: Tape, overlay: Overlay, book: Book) -> int:
    """The stop that the legs together had reached at the last close, or SIGNAL for none.

    Their highs and lows come at different times, so only closes tell what the whole was worth.
    """
    gross, ranges, gain = 0.0, 0.0, -book.status[0].basket_paid
    for ticker in range(len(book.shares)):
        held, position = book.shares[ticker], book.positions[ticker]
        if held and position.side:
            gross += position.cost
            gain += held * tape.mark[bar - 1, ticker]
            ranges += position.cost * position.atr / position.entry_price
    if not gross:
        return SIGNAL
    status, worth, atr = book.status[0], 1 + gain / gross, ranges / gross
    status.basket_best = best = max(status.basket_best, worth)
    stop = 1 - _nearest(overlay.stop_loss, overlay.stop_atr, 1.0, atr)
    trailing = best - _nearest(overlay.trailing_stop, overlay.trailing_atr, best, atr)
    if worth <= max(stop, trailing):
        return TRAILING_STOP if trailing > stop else STOP_LOSS
    return TAKE_PROFIT if overlay.take_profit and worth >= 1 + overlay.take_profit else SIGNAL
