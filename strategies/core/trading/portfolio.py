"""The rules that look at all the positions at once: baskets, slots, and the size of the book."""

import numpy as np

from signals.compiled import inlined
from strategies.core.trading.book import (
    DELISTED,
    IDLE,
    MARGIN_CALL,
    NOT_MEMBER,
    OPEN,
    REBALANCE,
    SIGNAL,
    TIME_LIMIT,
    Book,
    Overlay,
    Tape,
)
from strategies.core.trading.decisions import aim, first_barred, leave, quote_at
from strategies.core.trading.pricing import CostModel, fillable, selling_rate
from strategies.core.trading.stops import basket_stop, first_stop

VOLATILITY_BARS = 60


@inlined
def basket_is_shut(bar: int, moment: int, tape: Tape, overlay: Overlay, book: Book) -> bool:
    """Whatever ends one leg ends them all. They wait for each other's holidays."""
    is_shut = is_stopped = is_released = False
    reason = basket_stop(bar, tape, overlay, book) if moment == OPEN else SIGNAL
    for ticker in range(len(book.shares)):
        position, held = book.positions[ticker], book.shares[ticker]
        if bar >= tape.delisted_at[ticker]:
            reason = DELISTED if held else reason
        elif held or position.target or position.offer:
            is_shut |= np.isnan(tape.open[bar, ticker])
        if held and first_barred(tape, bar, ticker) == bar:
            reason = NOT_MEMBER
        if held and reason == SIGNAL and moment == overlay.acts_at and bar >= position.ends_at:
            reason = TIME_LIMIT
        is_stopped |= position.stopped_side != 0
        is_released |= position.stopped_side != 0 and position.target * position.stopped_side <= 0
    for ticker in range(len(book.shares)):
        position, held = book.positions[ticker], book.shares[ticker]
        is_ending = bar >= position.free_at and position.target * held <= 0
        if is_released or is_stopped:
            position.stopped_side = 0.0 if is_released else np.sign(position.target)
            book.look_at[ticker] = min(book.look_at[ticker], bar)
        if held and reason != SIGNAL and not (is_ending and moment == overlay.acts_at):
            leave(position, reason, moment, overlay)
            book.look_at[ticker] = bar
    return is_shut


@inlined
def fill_slots(
    bar: int, moment: int, tape: Tape, overlay: Overlay, costs: CostModel, book: Book
) -> int:
    """Exits free their slots first, and entries take them by priority. Counts those left out."""
    free, count = overlay.slots, 0
    for ticker in range(len(book.shares)):
        held = book.shares[ticker]
        if not held and book.look_at[ticker] > bar + moment:
            continue
        position = book.positions[ticker]
        trades = position.works_at == moment and not np.isnan(tape.open[bar, ticker])
        if held:
            is_sold = trades and not position.wanted
            free -= not (is_sold and fillable(costs, held, tape, bar, ticker) == held)
        elif trades and position.wanted:
            book.chosen[count] = ticker
            count += 1
    if count <= free:
        return 0
    for _ in range(free):
        best, highest = -count, -np.inf
        for number in range(count):
            ticker = book.chosen[number]
            if ticker >= 0:
                row = book.positions[ticker].offered_on if overlay.on_entries else bar - 1
                priority = overlay.priority[row, ticker] if len(overlay.priority) else 0.0
                if best < 0 or priority > highest:
                    best, highest = number, -np.inf if np.isnan(priority) else priority
        book.chosen[best] = -1
    for number in range(count):
        if book.chosen[number] >= 0:
            position = book.positions[book.chosen[number]]
            position.works_at, position.acted_on = IDLE, 0.0
    return count - max(free, 0)


@inlined
def scale_book(
    bar: int, moment: int, leverage: float, tape: Tape, overlay: Overlay, book: Book
) -> None:
    """Resize all the positions alike, to the book's volatility or to the basket's risk."""
    count, gross, at_risk = 0, 0.0, 0.0
    for ticker in range(len(book.shares)):
        position = book.positions[ticker]
        if position.wanted if position.works_at != IDLE else book.shares[ticker]:
            book.chosen[count] = ticker
            count += 1
            gross += abs(position.weight)
            price = quote_at(bar, moment, ticker, tape)
            at_risk += abs(position.weight) * first_stop(overlay, price, position.atr)
    if not gross:
        return
    factor = leverage / gross
    if overlay.basket and overlay.risk:
        factor = min(factor, overlay.risk / at_risk)
    if overlay.volatility:
        factor = min(factor, overlay.volatility / _volatility(bar, count, tape, overlay, book))
    for number in range(count):
        ticker = book.chosen[number]
        position = book.positions[ticker]
        reason = REBALANCE if position.works_at == IDLE else position.reason
        aim(position, position.weight * factor, reason, moment)
        book.look_at[ticker] = bar


@inlined
def _volatility(bar: int, count: int, tape: Tape, overlay: Overlay, book: Book) -> float:
    """Of the chosen positions' weights, had they been held over the bars before this one."""
    stop = len(overlay.returns) - len(tape.mark) + bar
    first, total, squares = max(1, stop - VOLATILITY_BARS), 0.0, 0.0
    for row in range(first, stop):
        move = 0.0
        for number in range(count):
            ticker = book.chosen[number]
            move += book.positions[ticker].weight * overlay.returns[row, ticker]
        total, squares = total + move, squares + move * move
    return np.sqrt(max(squares - total * total / (stop - first), 0.0) / (stop - first - 1))


@inlined
def resize(
    bar: int, gearing: float, gross: float, equity: float, stake: float, reason: int, tape: Tape,
    costs: CostModel, book: Book,
) -> None:  # fmt: skip
    """Bring gross exposure to `gearing` times the equity that is left after the costs."""
    factor = gearing * equity / gross
    if factor < 1:
        rate = selling_rate(costs)
        factor = max(gearing * (equity - rate * gross) / (gross * (1 - gearing * rate)), 0.0)
    for ticker in range(len(book.shares)):
        position, held = book.positions[ticker], book.shares[ticker]
        is_free = position.works_at == IDLE or (reason == MARGIN_CALL and position.wanted != 0)
        if held and is_free:
            aim(position, held * quote_at(bar, OPEN, ticker, tape) * factor / stake, reason, OPEN)
            book.look_at[ticker] = bar
